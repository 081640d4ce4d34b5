"""The mlir-opt arguments that lower the user's dialects to the LLVM dialect."""

import re

from sizetool.errors import InputError
from sizetool.languages.mlir.tools import split_shell_words

Pipeline = tuple[str, ...]

_BUFFERIZE_PASS = "--one-shot-bufferize=bufferize-function-boundaries"
_LOWERING_PASSES = (
    "--convert-linalg-to-loops",
    "--lower-vector-multi-reduction",
    "--lower-vector-mask",
    "--convert-vector-to-scf",
    "--expand-realloc",
    "--memref-expand",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-math-to-funcs",
    "--convert-scf-to-cf",
    "--convert-vector-to-llvm",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
_TEXTUAL_PIPELINE = re.compile(r"(--?(?:pass-pipeline|p)=\s*[\w.]+\s*\()")


def choose_pipeline(user_pipeline: str | None, source: bytes) -> Pipeline:
    """`user_pipeline` holds flags, bare pass names, or MLIR's textual pipeline syntax."""
    if user_pipeline is None:
        bufferization = (_BUFFERIZE_PASS,) if b"tensor<" in source else ()
        return ("--inline", *bufferization, *_LOWERING_PASSES)
    user_pipeline = user_pipeline.replace("\\\n", " ").strip()
    if re.match(r"[\w.]+\s*\(", user_pipeline):
        return (f"--pass-pipeline={' '.join(user_pipeline.split())}",)
    if user_pipeline and not user_pipeline.startswith("-"):
        return (f"--pass-pipeline=builtin.module({user_pipeline})",)
    words = split_shell_words(user_pipeline, "--pipeline")
    if not words:
        raise InputError("--pipeline is empty; leave it out, or write it like '--inline --convert-to-llvm'")
    if any(re.fullmatch(r"--?o(=.*)?", word) for word in words):
        raise InputError("sizetool reads mlir-opt's output itself; take -o out of --pipeline")
    for index, word in enumerate(words[:-1]):
        if re.fullmatch(r"--?(pass-pipeline|p)", word):
            return (*words[:index], f"{word}={words[index + 1]}", *words[index + 2 :])
    return tuple(words)


def prepend_lower_affine(pipeline: Pipeline) -> Pipeline:
    if any(map(_TEXTUAL_PIPELINE.match, pipeline)):
        return tuple(_TEXTUAL_PIPELINE.sub(r"\1lower-affine,", word, count=1) for word in pipeline)
    return ("--lower-affine", *pipeline)


def disable_inliner_simplification(pipeline: Pipeline) -> Pipeline:
    """The inliner canonicalises first, which removes a plain `scf.execute_region` of one block."""

    def rewrite_argument(word: str) -> str:
        if _TEXTUAL_PIPELINE.match(word):
            return re.sub(r"(?<=[(,\s])inline(?=\s*[,)])", "inline{default-pipeline=}", word)
        return "--inline=default-pipeline=" if word in ("--inline", "-inline") else word

    return tuple(map(rewrite_argument, pipeline))
