#!/usr/bin/env python3
"""Write the reference workload: a CMake project that registers many MLIR operations.

It builds against a private copy of Debian's MLIR 16 headers, which predate LLVM review
D145762; --review-patch adds the noinline attributes of that review.
Needs: clang-19 lld-19 llvm-16-dev libmlir-16-dev mlir-16-tools cmake ninja-build, and lld for g++.

    mlir_dialects.py DIR [--review-patch]
    cmake -S DIR -B DIR/build -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS=-O2
    ninja -C DIR/build
    DIR/build/dialects 200    # parses, verifies, rewrites and prints; the output is a checksum
"""

import argparse
import random
import shutil
import subprocess
from pathlib import Path

LLVM = Path(subprocess.check_output(["llvm-config-16", "--prefix"], text=True).strip())
HEADER_DIRECTORIES = ["mlir/IR", "mlir/Support", "mlir/Interfaces", "llvm/ADT", "llvm/Support"]
OPERAND_TYPES = {"I32": "i32", "F32": "f32", "AnyInteger": "i32", "Index": "index"}
ATTRIBUTES = {
    "": "",
    ", I64Attr:$axis": "{axis = 1}",
    ", StrAttr:$label": '{label = "x"}',
    ", OptionalAttr<F32Attr>:$scale": "",
}
TRAITS = ["", "Pure", "Pure, Commutative"]
TABLEGEN_OUTPUTS = {
    "gen-dialect-decls": "dialect.h.inc",
    "gen-dialect-defs": "dialect.cpp.inc",
    "gen-op-decls": "ops.h.inc",
    "gen-op-defs": "ops.cpp.inc",
}

# The functions that D145762 makes noinline, each as the text before which the attribute is inserted.
NOINLINE = "LLVM_ATTRIBUTE_NOINLINE "
REVIEW_NOINLINE_FUNCTIONS = {
    "llvm/Support/TypeName.h": ["inline StringRef getTypeName"],
    "mlir/IR/Builders.h": ["RegisteredOperationName getCheckRegisteredInfo"],
    "mlir/IR/Diagnostics.h": [
        "std::enable_if_t<!std::is_convertible<Arg, StringRef>",
        "Diagnostic &operator<<(const char *val)",
        "Diagnostic &append(Arg1",
    ],
    "mlir/IR/OperationSupport.h": [
        "Impl(StringAttr name, Dialect *dialect",
        "LogicalResult foldHook(Operation *op, ArrayRef<Attribute> attrs,\n"
        "                           SmallVectorImpl<OpFoldResult> &results) final {",
        "bool hasTrait(TypeID id) final {",
        "void printAssembly(Operation *op, OpAsmPrinter &printer,\n"
        "                       StringRef name) final {",
        "LogicalResult verifyInvariants(Operation *op) final {",
        "LogicalResult verifyRegionInvariants(Operation *op) final {",
    ],
    "mlir/IR/PatternMatch.h": ["std::enable_if_t<std::is_base_of<RewritePattern, T>::value>\n  addImpl"],
    "mlir/Support/TypeID.h": ["static TypeID resolveTypeID() {\n    static_assert"],
}
# The destructors that it declares in OperationSupport.h, keyed by the text that follows them.
# Its `OperationState() = default` is left out: that constructor is deleted and has no code.
REVIEW_DESTRUCTORS = {
    "bool isRegistered() const { return typeID": NOINLINE + "~Impl() = default;\n",
    "void getCanonicalizationPatterns(RewritePatternSet &set,\n"
    "                                     MLIRContext *context) final {": NOINLINE + "~Model() = default;\n",
    "OperationState(Location location, StringRef name);": NOINLINE + "~OperationState() = default;\n"
    "OperationState(OperationState &&) = default;\n",
}

DIALECT_SOURCE = """\
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "{d}.dialect.h.inc"
#define GET_OP_CLASSES
#include "{d}.ops.h.inc"
#include "{d}.dialect.cpp.inc"
#define GET_OP_CLASSES
#include "{d}.ops.cpp.inc"
using namespace mlir;

void {d}::D::initialize() {{
  addOperations<
#define GET_OP_LIST
#include "{d}.ops.cpp.inc"
      >();
}}
void register_{d}(DialectRegistry &registry) {{ registry.insert<{d}::D>(); }}
"""
OP_SOURCE = """
LogicalResult {d}::Op{i}::verify() {{
  if (getA0().getType().isBF16())
    return emitOpError() << "operand " << {i} << " has type " << getA0().getType()
                         << ", expected " << getR().getType();
  return success();
}}
namespace {{
struct Fuse{i} : OpRewritePattern<{d}::Op{i}> {{
  using OpRewritePattern::OpRewritePattern;
  LogicalResult matchAndRewrite({d}::Op{i} op, PatternRewriter &rewriter) const override {{
    auto producer = op.getA0().getDefiningOp<{d}::Op{j}>();
    if (!producer)
      return failure();
    rewriter.replaceOpWithNewOp<{d}::Op{j}>(op, op->getResultTypes(), producer->getOperands(),
                                            producer->getAttrs());
    return success();
  }}
}};
}} // namespace
void {d}::Op{i}::getCanonicalizationPatterns(RewritePatternSet &set, MLIRContext *context) {{
  set.add<Fuse{i}>(context);
}}
"""
MAIN_SOURCE = """\
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/Support/xxhash.h"
using namespace mlir;
{declarations}
static const char *program = R"mlir(module {{
{program}}})mlir";

int main(int argc, char **argv) {{
  DialectRegistry registry;
{registrations}
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  context.allowUnregisteredDialects();
  RewritePatternSet set(&context);
  for (RegisteredOperationName op : context.getRegisteredOperations())
    op.getCanonicalizationPatterns(set, &context);
  FrozenRewritePatternSet patterns(std::move(set));
  uint64_t checksum = 0;
  for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; --round) {{
    OwningOpRef<Operation *> module = parseSourceString(program, &context);
    if (!module || failed(applyPatternsAndFoldGreedily(*module, patterns)) || failed(verify(*module)))
      return 1;
    std::string text;
    llvm::raw_string_ostream stream(text);
    module.get()->print(stream);
    checksum += llvm::xxHash64(text);
  }}
  llvm::outs() << checksum << "\\n";
}}
"""
CMAKE_SOURCE = """\
cmake_minimum_required(VERSION 3.20)
project(dialects CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_executable(dialects main.cpp {sources})
target_include_directories(dialects PRIVATE include)
target_include_directories(dialects SYSTEM PRIVATE {llvm}/include)
target_compile_definitions(dialects PRIVATE NDEBUG)
target_compile_options(dialects PRIVATE -w -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
target_link_options(dialects PRIVATE -fuse-ld=lld -Wl,--gc-sections)
target_link_libraries(dialects PRIVATE {llvm}/lib/libMLIR.so {llvm}/lib/libLLVM.so)
"""


def write_dialect(root: Path, name: str, op_count: int, rng: random.Random) -> str:
    """Write one dialect's sources and return IR that uses each of its operations."""
    tablegen = [
        'include "mlir/IR/OpBase.td"',
        'include "mlir/Interfaces/SideEffectInterfaces.td"',
        f'def D : Dialect {{ let name = "{name}"; let cppNamespace = "::{name}";'
        " let useFoldAPI = kEmitFoldAdaptorFolder; }",
    ]
    source = [DIALECT_SOURCE.format(d=name)]
    constraints = [rng.choices(list(OPERAND_TYPES), k=rng.randint(1, 3)) for _ in range(op_count)]
    uses = []
    for i, operands in enumerate(constraints):
        attribute = rng.choice(list(ATTRIBUTES))
        arguments = ", ".join(f"{constraint}:$a{k}" for k, constraint in enumerate(operands))
        tablegen.append(
            f'def Op{i} : Op<D, "op{i}", [{rng.choice(TRAITS)}]> {{'
            f" let arguments = (ins {arguments}{attribute}); let results = (outs AnyType:$r);"
            ' let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";'
            " let hasVerifier = 1; let hasCanonicalizer = 1; }"
        )
        source.append(OP_SOURCE.format(d=name, i=i, j=(i + 1) % op_count))
        types = [OPERAND_TYPES[constraint] for constraint in operands]
        values = [f"%{type_}" for type_ in types]
        if i % 2 == 0 and i + 1 < op_count:  # fed by the next operation, so that Fuse<i> fires
            values[0] = f"%{name}_{i + 1}"
        result = OPERAND_TYPES[constraints[i - 1][0]]
        uses.append(
            f"%{name}_{i} = {name}.op{i} {', '.join(values)} {ATTRIBUTES[attribute]}"
            f' : ({", ".join(types)}) -> {result}\n"x.use"(%{name}_{i}) : ({result}) -> ()\n'
        )
    (root / f"{name}.td").write_text("\n".join(tablegen) + "\n")
    (root / f"{name}.cpp").write_text("".join(source))
    for action, suffix in TABLEGEN_OUTPUTS.items():
        command = [LLVM / "bin/mlir-tblgen", f"-I{LLVM}/include", f"-{action}", f"{name}.td"]
        subprocess.run([*command, "-o", f"{name}.{suffix}"], cwd=root, check=True)
    return "".join(reversed(uses))


def insert_before(header: Path, anchor: str, text: str) -> None:
    before, found, after = header.read_text().partition(anchor)
    if not found:
        raise SystemExit(f"{header}: cannot find {anchor!r}; are these MLIR 16's headers?")
    header.write_text(before + text + anchor + after)


def apply_review_patch(include: Path) -> None:
    for header, anchors in REVIEW_NOINLINE_FUNCTIONS.items():
        for anchor in anchors:
            insert_before(include / header, anchor, NOINLINE)
    for anchor, declaration in REVIEW_DESTRUCTORS.items():
        insert_before(include / "mlir/IR/OperationSupport.h", anchor, declaration)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--dialects", type=int, default=2)
    parser.add_argument("--ops", type=int, default=40, help="operations per dialect")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--review-patch", action="store_true", help="apply D145762's edits")
    arguments = parser.parse_args()

    root: Path = arguments.output_directory
    for directory in HEADER_DIRECTORIES:
        shutil.copytree(LLVM / "include" / directory, root / "include" / directory, dirs_exist_ok=True)
    if arguments.review_patch:
        apply_review_patch(root / "include")
    rng = random.Random(arguments.seed)
    names = [f"d{i}" for i in range(arguments.dialects)]
    program = '%i32, %f32, %index = "x.inputs"() : () -> (i32, f32, index)\n'
    program += "".join(write_dialect(root, name, arguments.ops, rng) for name in names)
    (root / "main.cpp").write_text(
        MAIN_SOURCE.format(
            program=program,
            declarations="\n".join(f"void register_{name}(DialectRegistry &);" for name in names),
            registrations="\n".join(f"  register_{name}(registry);" for name in names),
        )
    )
    sources = " ".join(f"{name}.cpp" for name in names)
    (root / "CMakeLists.txt").write_text(CMAKE_SOURCE.format(sources=sources, llvm=LLVM))


if __name__ == "__main__":
    main()
