#!/usr/bin/env python3
"""Write a CMake project that builds the operations of four upstream MLIR 16 dialects as a shared library.

The operation definitions are those that libmlir-16-dev installs. The dialects' other methods stay undefined,
so the library is for size measurements only. The packages needed are those of mlir_dialects.py.

    mlir_upstream_dialects.py DIR [--review-patch]
    cmake -S DIR -B DIR/build -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS=-O2
    ninja -C DIR/build    # DIR/build/libdialects.so
"""

import argparse
import re
import shutil
from pathlib import Path

from mlir_dialects import HEADER_DIRECTORIES, LLVM, apply_review_patch

DIALECT_HEADERS = {"Complex": "Complex.h", "Index": "IndexOps.h", "Math": "Math.h", "Tosa": "TosaOps.h"}
DIALECT_SOURCE = """\
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Index/IR/IndexAttrs.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/{name}/IR/{header}"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Dialect/Quant/QuantTypes.h"
using namespace mlir;
using namespace mlir::{namespace};
{declarations}
#define GET_OP_CLASSES
#include "mlir/Dialect/{name}/IR/{name}Ops.cpp.inc"

void mlir::{namespace}::{name}Dialect::initialize() {{
  addOperations<
#define GET_OP_LIST
#include "mlir/Dialect/{name}/IR/{name}Ops.cpp.inc"
      >();
}}
"""
CMAKE_SOURCE = """\
cmake_minimum_required(VERSION 3.20)
project(dialects CXX)
set(CMAKE_CXX_STANDARD 17)
add_library(dialects SHARED {sources})
target_include_directories(dialects PRIVATE include)
target_include_directories(dialects SYSTEM PRIVATE {llvm}/include)
target_compile_definitions(dialects PRIVATE NDEBUG)
target_compile_options(dialects PRIVATE -w -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections
  -fvisibility-inlines-hidden -fno-semantic-interposition)
target_link_options(dialects PRIVATE -fuse-ld=lld -Wl,--gc-sections)
"""


def write_dialect(root: Path, name: str, header: str) -> None:
    definitions = (LLVM / f"include/mlir/Dialect/{name}/IR/{name}Ops.cpp.inc").read_text()
    builder_names = sorted(set(re.findall(r"\bbuild\w+WithQuantInfo\b", definitions)))
    declarations = "\n".join(
        f"template <typename... Args> void {builder}(Args &&...);" for builder in builder_names
    )
    source = DIALECT_SOURCE.format(
        name=name, namespace=name.lower(), header=header, declarations=declarations
    )
    (root / f"{name}.cpp").write_text(source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--review-patch", action="store_true", help="apply D145762's edits")
    arguments = parser.parse_args()

    root: Path = arguments.output_directory
    for directory in HEADER_DIRECTORIES:
        shutil.copytree(LLVM / "include" / directory, root / "include" / directory, dirs_exist_ok=True)
    if arguments.review_patch:
        apply_review_patch(root / "include")
    for name, header in DIALECT_HEADERS.items():
        write_dialect(root, name, header)
    sources = " ".join(f"{name}.cpp" for name in DIALECT_HEADERS)
    (root / "CMakeLists.txt").write_text(CMAKE_SOURCE.format(sources=sources, llvm=LLVM))


if __name__ == "__main__":
    main()
