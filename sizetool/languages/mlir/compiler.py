"""Runs mlir-opt, mlir-translate and clang to build an object, and formats the equivalent shell command."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from sizetool.build.execution.cache import compute_digest
from sizetool.build.execution.context import BuildContext
from sizetool.errors import BuildError, InputError
from sizetool.languages.mlir.generic_form import GENERIC_PRINT_FLAGS
from sizetool.languages.mlir.pipeline import Pipeline
from sizetool.languages.mlir.tools import MlirToolchain

_TRANSLATE_FLAG = "--mlir-to-llvmir"
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPELINE_SYNTAX_ERROR = re.compile(
    "Unknown command line argument|MLIR Textual PassPipeline Parser|<Pass-Options-Parser>"
)
# The C front end puts these on every function. Without them, -Os and -Oz compile IR almost as -O2 does.
_SIZE_ATTRIBUTES = {"Os": ("optsize",), "Oz": ("optsize", "minsize")}


class MlirCompiler:
    """Only clang's output is cached on disk: a downstream mlir-opt may change with any shared library."""

    def __init__(self, file_name: str, tools: MlirToolchain, build_context: BuildContext) -> None:
        """`file_name` is the path as the user gave it."""
        self.file_name = file_name
        self.build_context = build_context
        self._tools = tools
        self.lower_to_llvm_ir = lru_cache(32)(self._lower_to_llvm_ir)

    def run_mlir_opt(self, arguments: Sequence[str], text: bytes) -> bytes:
        try:
            return self.build_context.runner.run_tool([*self._tools.opt.command, *arguments], ".", text)
        except BuildError as error:
            # A diagnostic quotes its whole line, which may be a megabyte of weights, or not text at all.
            lines = _CONTROL_CHARACTER.sub("?", error.message).replace("<stdin>", self.file_name).split("\n")
            message = "\n".join(line[:400] for line in lines[:12])
            if _PIPELINE_SYNTAX_ERROR.search(lines[0]):
                raise InputError(
                    f"{message}\nCorrect --pipeline, or name its tool with --mlir-opt."
                ) from None
            raise BuildError(message, command=f"{error.command} < {shlex.quote(self.file_name)}") from None

    def _lower_to_llvm_ir(self, pipeline: Pipeline, text: bytes) -> bytes:
        return self._run_mlir_translate(self.run_mlir_opt(pipeline, text))

    def lower_with_debug_info(
        self, pipeline: Pipeline, text: bytes, rewrite: Callable[[bytes], bytes]
    ) -> bytes:
        """Return LLVM IR for `text`. `rewrite` transforms the lowered IR, printed with its locations."""
        return self._run_mlir_translate(
            rewrite(self.run_mlir_opt([*pipeline, "--mlir-print-debuginfo"], text))
        )

    def _run_mlir_translate(self, lowered: bytes) -> bytes:
        try:
            return self.build_context.runner.run_tool(
                [*self._tools.translate.command, _TRANSLATE_FLAG], ".", lowered
            )
        except BuildError as error:
            cause = error.summary.rpartition("error: ")[2].partition(" ; Available")[0]
            raise BuildError(
                f"error: the pipeline does not take all of {self.file_name} to the LLVM dialect: {cause}\n"
                "Give the passes that lower it with --pipeline."
            ) from None

    def compile_object(self, llvm_ir: bytes, level: str, noinline_functions: Sequence[str]) -> bytes:
        command = [*self._build_clang_command(level, noinline_functions), "-o", "-"]
        stat = self._tools.clang.path.stat()
        key = compute_digest("mlir object", self._tools.clang.version, stat.st_mtime_ns, command, llvm_ir)
        if (object_data := self.build_context.cache.read_blob(key)) is None:
            object_data = self.build_context.runner.run_tool(command, ".", llvm_ir)
            self.build_context.cache.write_blob(key, object_data)
        return object_data

    def dump_after_inlining(self, pipeline: Pipeline, text: bytes) -> bytes:
        """Return the generic form after the last inliner pass of `pipeline`, even if a later pass fails."""
        with self.build_context.create_temporary_directory() as directory:
            dump_flags = [
                "--mlir-print-ir-after=inline",
                "--mlir-print-ir-module-scope",
                "--mlir-disable-threading",
            ]
            failure = None
            try:
                self.run_mlir_opt(
                    [*pipeline, *GENERIC_PRINT_FLAGS, *dump_flags, f"--mlir-print-ir-tree-dir={directory}"],
                    text,
                )
            except BuildError as error:
                failure = error
            if dumps := sorted(
                directory.rglob("*.mlir"), key=lambda dump: list(map(int, dump.name.split("_")[:-1]))
            ):
                return dumps[-1].read_bytes()
        raise failure or InputError("the pipeline never runs MLIR's inliner; add --inline to --pipeline")

    def format_command(self, pipeline: Pipeline, level: str, noinline_functions: Sequence[str]) -> str:
        """Return a shell command for the current directory. It also reads stdin, so no pass sees the path."""
        output = os.path.join(".", Path(self.file_name).stem + ".o")
        stages = [
            self.format_opt_command(pipeline),
            shlex.join([*self._tools.translate.command, _TRANSLATE_FLAG]),
            shlex.join([*self._build_clang_command(level, noinline_functions), "-o", output]),
        ]
        return f"{' | '.join(stages)} && {shlex.join(['size', output])}"

    def format_opt_command(self, pipeline: Pipeline) -> str:
        command = shlex.join([*self._tools.opt.command, *pipeline])
        return f"{command} < {shlex.quote(self.file_name)}"

    def _build_clang_command(self, level: str, noinline_functions: Sequence[str]) -> list[str]:
        attributes = [*_SIZE_ATTRIBUTES.get(level, ()), *(f"{name}:noinline" for name in noinline_functions)]
        attribute_flags = [word for each in attributes for word in ("-mllvm", f"-force-attribute={each}")]
        return [
            *self._tools.clang.command,
            f"-{level}",
            *attribute_flags,
            "-Wno-override-module",
            "-c",
            "-x",
            "ir",
            "-",
        ]
