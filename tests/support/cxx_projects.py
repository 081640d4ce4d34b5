"""Compiles small projects, and proposes changes for the definitions that their binaries inlined."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from sizetool.analysis.inlining.estimates import SavingEstimator
from sizetool.binary.load import read_inline_tree
from sizetool.config import Config
from sizetool.languages.cxx.language import CxxLanguage
from sizetool.languages.cxx.project import ProjectOptions
from sizetool.languages.cxx.syntax.units import CxxUnit
from sizetool.languages.cxx.transformations.cold import ColdTransformation
from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.protocols.changes import merge_changes
from tests.support.commands import run_command, write_files

WARNING_FLAGS = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


def read_inlined_definitions(binary):
    """Return an InlinedDefinition for each definition with an inlined copy in `binary`."""
    tree = read_inline_tree(binary)
    estimates = SavingEstimator(tree)
    return [
        estimates.describe_definition(each)
        for each in dict.fromkeys(tree.definition[tree.function][tree.parent >= 0].tolist())
    ]


def create_translation_unit(source, *arguments, directory=None):
    directory = directory or source.parent
    make_rule = run_command(*arguments, "-M", source, cwd=directory).stdout.replace("\\\n", " ")
    inputs = [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |\S)+", make_rule)[1:]]
    paths = frozenset(os.path.realpath(directory / path) for path in inputs)
    return CxxUnit(
        str(source), str(directory), tuple(map(str, arguments)), paths, "clang" not in arguments[0]
    )


class CompiledProject:
    """Sources in `directory`/`root`, built once with debug info, and a Proposal per inlined definition."""

    def __init__(self, directory, files, *flags, compiler="clang-19", root="root", generated=(), **options):
        self.work_directory = directory
        self.root = write_files(directory / root, files)
        self.flags = flags
        self.sources = [name for name in files if name.endswith((".c", ".cpp"))]
        self.expected_stdout = self.build_and_run(self.root, compiler)
        self.inlined_definitions = read_inlined_definitions(self.work_directory / "app")
        self.units = [
            create_translation_unit(self.root / name, *self.format_compile_command(compiler, name))
            for name in self.sources
        ]
        config = options.pop("config", Config())
        self.language = CxxLanguage(
            self.root,
            self.units,
            lambda path: path.endswith(generated),
            config,
            1,
            ProjectOptions("app", **options),
        )
        self.proposals = self.language.propose_changes(self.inlined_definitions)

    def format_compile_command(self, compiler, source):
        is_cxx = source.endswith(".cpp")
        driver = compiler.replace("clang", "clang++").replace("gcc", "g++") if is_cxx else compiler
        return [
            driver,
            "-O2",
            *(flag for flag in self.flags if not flag.startswith("-std=") or ("++" in flag) == is_cxx),
        ]

    def build_and_run(self, root, compiler):
        """Compile with -Werror, link and run; return the program's stdout."""
        objects = [self.work_directory / f"{index}.o" for index in range(len(self.sources))]
        for source, output in zip(self.sources, objects, strict=True):
            driver, *flags = self.format_compile_command(compiler, source)
            run_command(driver, *WARNING_FLAGS, *flags, "-g", "-c", source, "-o", output, cwd=root)
        linker = "g++" if any(name.endswith(".cpp") for name in self.sources) else "gcc"
        run_command(linker, "-fuse-ld=lld", *objects, "-o", self.work_directory / "app")
        return run_command(self.work_directory / "app").stdout

    def find_proposals(self, name):
        pairs = zip(self.inlined_definitions, self.proposals, strict=True)
        proposals = [proposal for inlined, proposal in pairs if f"::{inlined.name}".endswith(f"::{name}")]
        assert proposals, (
            f"{name} was not inlined: {sorted(inlined.name for inlined in self.inlined_definitions)}"
        )
        return proposals

    def __getitem__(self, name):
        (proposal,) = self.find_proposals(name)
        return proposal

    def list_changes(self, kind=NoinlineTransformation.kind, names=None):
        proposals = (
            self.proposals
            if names is None
            else [each for name in names for each in self.find_proposals(name)]
        )
        return [change for proposal in proposals for change in proposal.changes if change.kind is kind]

    def render_patched_text(self, changes, name):
        return self.language.render_files(merge_changes(changes))[str(self.root / name)].decode()

    def create_patched_copy(self, changes):
        """Run `git apply` on a copy of the root, assert that it matches `render_files`, and return it."""
        copy = Path(tempfile.mkdtemp(dir=self.work_directory))
        shutil.copytree(self.root, copy, dirs_exist_ok=True)
        (self.work_directory / "fix.patch").write_bytes(self.language.format_diff(merge_changes(changes)))
        run_command("git", "apply", self.work_directory / "fix.patch", cwd=copy)
        for path, contents in self.language.render_files(merge_changes(changes)).items():
            assert (copy / Path(path).relative_to(self.root)).read_bytes() == contents
        return copy

    def verify_changes(self, changes, compilers=("gcc", "clang-19")):
        """Assert that the patched program has the same stdout, no warning and no changed function inlined."""
        copy = self.create_patched_copy(changes)
        changed_names = {
            change.definition.name
            for change in changes
            if change.kind in (NoinlineTransformation.kind, ColdTransformation.kind)
        }
        pairs = zip(self.inlined_definitions, self.proposals, strict=True)
        unchanged_names = {
            inlined.name for inlined, proposal in pairs if not set(proposal.changes) & set(changes)
        }
        for compiler in compilers:
            assert self.build_and_run(copy, compiler) == self.expected_stdout
            inlined_definitions = read_inlined_definitions(self.work_directory / "app")
            # gcc may split a noinline function, and inline the split part back into it.
            inlined_names = {
                each.name
                for each in inlined_definitions
                if any(call.caller != each.name for call in each.calls)
            }
            assert not inlined_names & (changed_names - unchanged_names), (compiler, inlined_names)
        return inlined_definitions
