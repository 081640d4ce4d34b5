"""The stages of clang after its front end, with one unit's flags."""

from dataclasses import dataclass

from sizetool.build.discovery.steps import CompileStep
from sizetool.build.execution.context import BuildContext
from sizetool.build.toolchain import flags


@dataclass(frozen=True)
class ClangBackend:
    step: CompileStep
    build_context: BuildContext

    def run_optimiser(self, ir: bytes) -> bytes:
        return self._run_clang(ir, "-S", "-emit-llvm", "-x", "ir")

    def compile_to_assembly(self, ir: bytes) -> bytes:
        return self._run_clang(ir, "-S", "-fverbose-asm", "-x", "ir")

    def assemble_object(self, assembly: bytes) -> bytes:
        """Runs locally, since assembling is faster than sending `assembly` to a worker."""
        return self._run_clang(assembly, "-c", "-x", "assembler", is_local=True)

    def _run_clang(self, text: bytes, *mode: str, is_local: bool = False) -> bytes:
        arguments = flags.remove_preprocessor_flags(flags.remove_debug_flags(self.step.options))
        return self.build_context.run_job(
            self.step, [*arguments, "-Qunused-arguments", *mode], text, is_local
        )
