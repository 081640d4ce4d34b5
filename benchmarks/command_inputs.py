"""The inputs of the `commands` benchmark. Each kind has three sizes, and each size has its own directory."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import SIZETOOL, run_command
from benchmarks.projects import (
    DEMO_DIRECTORY,
    apply_patch,
    build_project,
    configure_project,
    create_mlir_project,
)

BUILD_COMMAND = "cc -g app.c -o app"


def build_with_debug_info(root: Path, build_directory: str = "build") -> None:
    configure_project(root, "-O2 -g", build_directory=build_directory)
    build_project(root, build_directory)


def create_binaries(root: Path, operation_count: int) -> None:
    """Build the MLIR workload as `new`, and with the patch of D145762 as `old`. Save a snapshot of each."""
    size_options = ("--dialects", max(operation_count // 40, 1), "--ops", min(operation_count, 40))
    for name, options in (("old", ["--review-patch"]), ("new", [])):
        create_mlir_project(root / "tree", *size_options, *options)
        build_with_debug_info(root / "tree")
        shutil.copy(root / "tree/build/dialects", root / name)
        run_command(*SIZETOOL, "scan", name, "--save", f"{name}.size", cwd=root)


def create_demo_project(root: Path, unit_count: int) -> None:
    """Build the demo with `unit_count` copies of ops.cpp. Write fix.patch, and its snapshot patched.size."""
    shutil.copytree(DEMO_DIRECTORY, root, dirs_exist_ok=True)
    template, indexes = (root / "src/ops.cpp").read_text(), range(unit_count)
    for index in indexes:
        source = template.replace("struct Op ", f"struct Op{index} ").replace("Op<", f"Op{index}<")
        source = source.replace("registerOps", f"registerOps{index}").replace("<int, 24>", "<int, 8>")
        (root / f"src/ops{index}.cpp").write_text(source)
    declarations = "".join(f"void registerOps{index}();\n" for index in indexes)
    calls = "".join(f"registerOps{index}();\n" for index in indexes)
    (root / "src/ops.cpp").write_text(
        f"namespace shapes {{\n{declarations}void registerOps() {{\n{calls}}}\n}}\n"
    )
    sources = " ".join(f"src/ops{index}.cpp" for index in indexes)
    with (root / "CMakeLists.txt").open("a") as cmake_file:
        cmake_file.write(f"target_sources(shapes PRIVATE {sources})\n")
    build_with_debug_info(root)
    build_with_debug_info(root, "record-build")
    options = ("-p", "build", "--opt", "O2", "--cache-dir", "cache", "-o", "fix.patch")
    run_command(*SIZETOOL, "suggest", "build/shapes", *options, cwd=root)
    apply_patch(root / "fix.patch", root)
    build_project(root)
    run_command(*SIZETOOL, "scan", "build/shapes", "--save", "patched.size", cwd=root)
    apply_patch(root / "fix.patch", root, "--reverse")
    build_project(root)


def create_mlir_module(root: Path, caller_count: int) -> None:
    """Write model.mlir, in which each exported function calls four of eight private functions."""
    lines = []
    for helper in range(8):
        lines.append(f"func.func private @helper{helper}(%r0: i32) -> i32 {{")
        for index in range(6):
            lines += [
                f"  %k{index} = arith.constant {1_000_003 * (7 * helper + index + 1)} : i32",
                f"  %m{index} = arith.muli %r{index}, %k{index} : i32",
                f"  %s{index} = arith.shrui %m{index}, %r{index} : i32",
                f"  %r{index + 1} = arith.xori %m{index}, %s{index} : i32",
            ]
        lines += ["  return %r6 : i32", "}"]
    for caller in range(caller_count):
        lines += [f"func.func @caller{caller}(%x: i32) -> i32 {{", f"  %k = arith.constant {caller} : i32"]
        lines.append("  %r0 = arith.addi %x, %k : i32")
        lines += [
            f"  %r{index + 1} = call @helper{(caller + index) % 8}(%r{index}) : (i32) -> i32"
            for index in range(4)
        ]
        lines += ["  return %r4 : i32", "}"]
    (root / "model.mlir").write_text("\n".join(lines) + "\n")


def create_repository(root: Path, commit_count: int) -> None:
    """Create commits that each change a small program, and record their sizes in sizes.sqlite."""
    run_command("git", "init", "-b", "main", cwd=root)
    stream = ""
    for index in range(commit_count):
        source = f"int table[{index + 1}] = {{1}};\nint main(void) {{ return table[0]; }}\n"
        stream += "commit refs/heads/main\n"
        stream += f"committer Example <example@example.com> {1_700_000_000 + 3600 * index} +0000\n"
        stream += f"data 4\nGrow\nM 644 inline app.c\ndata {len(source)}\n{source}\n"
        if index == 0:
            stream += "reset refs/tags/first\nfrom refs/heads/main\n\n"
    run_command("git", "fast-import", stdin=stream.encode(), cwd=root)
    run_command("git", "reset", "--hard", cwd=root)
    run_command("sh", "-c", BUILD_COMMAND, cwd=root)
    options = ("--build", BUILD_COMMAND, "--db", "sizes.sqlite")
    run_command(*SIZETOOL, "history", "backfill", "first..HEAD", "app", *options, cwd=root)


@dataclass(frozen=True)
class InputKind:
    name: str
    create_input: Callable[[Path, int], None]
    typical_size: int
    unit: str

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.typical_size // 10, self.typical_size, self.typical_size * 10

    def prepare_directory(self, work_directory: Path, size: int) -> Path:
        """Return the directory of the input of `size`. Create the input unless it is complete."""
        root = work_directory / f"{self.name}-{size}"
        stamp_file = root / ".complete"
        if not stamp_file.exists():
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir(parents=True)
            self.create_input(root, size)
            stamp_file.touch()
        return root


BINARIES = InputKind("binaries", create_binaries, 80, "operations of the MLIR workload")
PROJECT = InputKind("project", create_demo_project, 10, "units")
MODULE = InputKind("module", create_mlir_module, 200, "MLIR functions")
REPOSITORY = InputKind("repository", create_repository, 30, "commits")
