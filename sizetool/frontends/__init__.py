"""Chooses between C or C++ and MLIR. No other package tests which language an input is in."""

import os
from typing import Any

from sizetool.build.options import PathLike
from sizetool.frontends.frontend import Frontend
from sizetool.frontends.mlir import MlirFrontend
from sizetool.frontends.native import NativeFrontend
lazy from sizetool.protocols.program import Program


def select_frontend(*paths: PathLike) -> Frontend[Program]:
    """Its methods must be given only the programs that it has opened."""
    is_mlir = any(os.fspath(path).lower().endswith(".mlir") for path in paths)
    frontend: Frontend[Any] = MlirFrontend() if is_mlir else NativeFrontend()
    return frontend
