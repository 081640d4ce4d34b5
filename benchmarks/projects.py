"""Creates, builds and patches the CMake projects that the benchmarks measure."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import BenchmarkError, measure_binutils_size, run_command

WORKLOAD_DIRECTORY = Path(__file__).resolve().parent / "workloads"
DEMO_DIRECTORY = Path(__file__).resolve().parents[1] / "fixtures/demo"
GOOGLETEST_DIRECTORY = Path("/usr/src/googletest/googletest")
CMAKE_TEMPLATE = """\
cmake_minimum_required(VERSION 3.16)
project(app {language})
set(CMAKE_CXX_STANDARD 17)
file(GLOB sources {sources})
add_executable(app ${{sources}})
target_include_directories(app PRIVATE . include)
target_compile_options(app PRIVATE -ffunction-sections -fdata-sections)
target_link_options(app PRIVATE -fuse-ld=lld -Wl,--gc-sections)
target_link_libraries(app PRIVATE m)
"""


@dataclass(frozen=True)
class Program:
    """An executable named `app`, built from private copies of Debian's library sources."""

    packages: dict[str, str]  # Debian package name to the directory that is copied from it
    drivers: str | None = None  # a glob pattern in WORKLOAD_DIRECTORY; None if the package has its own main()
    sources: tuple[str, ...] = ("*.c", "*.cpp")  # glob patterns in the project
    compiler: str = "clang++-19"
    language: str = "CXX"


GOOGLETEST = Program(
    {"googletest": str(GOOGLETEST_DIRECTORY)},
    sources=("src/gtest-all.cc", "src/gtest_main.cc", "samples/sample[1-8][._]*cc"),
)
JSON_PACKAGES = {"nlohmann-json3-dev": "/usr/include/nlohmann"}


def require_path(path: str | Path, package: str) -> None:
    if not Path(path).exists():
        raise BenchmarkError(f"{path} does not exist; install the Debian package {package}")


def create_program_project(root: Path, program: Program) -> None:
    """Replace `root` with the sources and the CMakeLists.txt of `program`."""
    shutil.rmtree(root, ignore_errors=True)
    for package, directory in program.packages.items():
        require_path(directory, package)
        shutil.copytree(directory, root / "include" / Path(directory).name if program.drivers else root)
    if program.drivers:
        for driver in WORKLOAD_DIRECTORY.glob(program.drivers):
            shutil.copy(driver, root)
    (root / "CMakeLists.txt").write_text(
        CMAKE_TEMPLATE.format(language=program.language, sources=" ".join(program.sources))
    )


def create_mlir_project(root: Path, *options: object) -> None:
    """Replace `root` with the output of mlir_dialects.py, which gets `options`."""
    shutil.rmtree(root, ignore_errors=True)
    run_command(sys.executable, WORKLOAD_DIRECTORY / "mlir_dialects.py", root, *options)


def configure_project(
    root: Path,
    flags: str,
    *definitions: str,
    compiler: str = "clang++-19",
    language: str = "CXX",
    build_directory: str = "build",
) -> None:
    settings = (f"-DCMAKE_{language}_COMPILER={compiler}", f"-DCMAKE_{language}_FLAGS={flags}")
    run_command("cmake", "-B", build_directory, "-G", "Ninja", *settings, *definitions, cwd=root)


def build_project(root: Path, build_directory: str = "build") -> float:
    """Return the wall time of the build, in seconds."""
    return run_command("ninja", "-C", root / build_directory).cost.wall_seconds


def apply_patch(patch_path: Path, root: Path, *options: str) -> None:
    run_command("patch", "-p1", "--binary", "--force", "--fuzz=0", *options, "-i", patch_path, cwd=root)


def verify_reported_size(binary: Path, result: dict) -> None:
    """Raise BenchmarkError unless the patched `binary` has the size in `result`, the JSON of `suggest`."""
    actual_size, reported_size = measure_binutils_size(binary), result["configs"][0]["after"]
    if actual_size != reported_size:
        raise BenchmarkError(
            f"the patched {binary} has {actual_size:,} bytes, but suggest reported {reported_size:,}"
        )
