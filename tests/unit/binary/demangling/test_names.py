"""Demangling and template families, on names emitted by real compilers."""

import cxxfilt
import pytest

from sizetool.binary.demangling.names import compute_family, demangle_symbol
from tests.support.commands import run_command, write_files
from tests.support.scan_assertions import (
    CXX,
    build_binary,
    get_rows_by_name,
    read_symbol_sizes,
    scan_and_assert_sums,
)

SOURCE = """
#include <compare>
template <bool, class T = void> struct If { using type = T; };
namespace n {
template <class T> struct V {};
template <class T> struct S {
  template <class U> bool operator<(U) { return 0; }
  template <class U> S& operator<<(U) { return *this; }
  S& operator<<=(int) { return *this; }
  template <class U> int operator>>(U) { return 0; }
  template <class U> std::strong_ordering operator<=>(U) const { return std::strong_ordering::less; }
  S* operator->() { return this; }
  template <class U> V<U> operator()(U) const& { return {}; }
  int operator[](int) { return 0; }
  operator V<T>() { return {}; }
  template <class U> operator U*() { return 0; }
  static void* operator new[](unsigned long) { return (void*)8; }
  [[gnu::abi_tag("tag")]] static int tagged() { return 0; }
};
template <class T> int (*pointer(T))(int) { return 0; }
template <class T> int (&array(T))[3] { static int a[3]; return a; }
template <class T> auto deduced(T t) -> decltype(t + t) { return t; }
template <int N> typename If<(N < 3), unsigned long>::type less() { return 0; }
template <int N> typename If<(N > 3) && (N >= 4) && (N << 1)>::type greater() {}
template <auto F> void member() {}
template <class T> int closures(T t) { return [](auto x) { return x; }(t) + [&] { return t; }(); }
struct A { virtual void a() {} }; struct B { virtual void b() {} };
template <class T> struct D : A, virtual B { void b() override {} };
struct O { bool operator<(int) { return 0; } };
namespace { template <class T> void hidden(T) {} }
}
template <class T> void use(T t) {
  using namespace n;
  S<T> s;
  s < t; s << t; s <<= 1; s >> t; s.operator<=>(t); s.operator->(); s(t); s[0]; s.tagged();
  V<T> v = s; T* p = s; new S<T>[1];
  pointer(t); array(t); deduced(t); less<sizeof t>(); greater<sizeof t + 4>(); closures(t); hidden(t);
  new D<T>;
}
void all() { use('c'); use(1); n::member<&n::O::operator< >(); n::member<1>(); }
"""
FAMILIES_WITH_TWO_INSTANCES = [
    *(
        f"n::S::operator{sign}"
        for sign in ("<", "<<", "<<=", ">>", "<=>", "->", "()", "[]", " n::V", " T", " new[]")
    ),
    *(
        f"n::{name}"
        for name in ("S::tagged", "pointer", "array", "deduced", "less", "greater", "member", "closures")
    ),
    *("n::D", "n::D::D", "n::D::b", "n::(anonymous namespace)::hidden", "use"),
]


@pytest.mark.parametrize("compiler", [CXX, "g++"])
def test_each_kind_of_name_maps_to_its_template_family(tmp_path, compiler):
    path = build_binary(tmp_path, {"a.cpp": SOURCE}, compiler, "-std=c++20", "-w", "-c")
    template_rows = get_rows_by_name(scan_and_assert_sums(path), "template", "symbol")
    assert {
        name: template_rows[name].count for name in template_rows if name in FAMILIES_WITH_TWO_INSTANCES
    } == dict.fromkeys(FAMILIES_WITH_TWO_INSTANCES, 2)
    assert template_rows["n::closures::{lambda}::operator()"].count == 4
    assert "virtual thunk to n::D<int>::b()" in {row.name for row in template_rows["n::D::b"].children}
    # cxxfilt formats names differently, but must give the same family.
    for symbol in read_symbol_sizes(path):
        if symbol.startswith("_Z") and "Tn" not in symbol:
            assert compute_family(symbol, cxxfilt.demangle(symbol)) == compute_family(symbol)


def test_lambda_numbers_are_removed_from_the_family():
    symbols = ["_ZZ1fvENKUlvE_clEv", "_ZZ1fvENKUliE3_clEi", "_ZZ1fvENK3$_0clEv", "_ZZ1fvENK4$_12clEv"]
    assert set(map(compute_family, symbols)) == {"f::{lambda}::operator()"}


@pytest.mark.parametrize(
    ("symbol", "name", "template"),
    [
        ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.77", *["core::ptr::drop_in_place"] * 2),
        (
            "_ZN60_$LT$alloc..vec..Vec$LT$T$GT$$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE",
            "<alloc::vec::Vec<T> as core::ops::Drop>::drop",
            "<alloc::vec::Vec as core::ops::Drop>::drop",
        ),
        (
            "_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
            "app::main::{{closure}}",
            "app::main::{closure}",
        ),
        ("_RINvCs1234_3app4showlEB2_", "app::show::<i32>", "app::show"),
        ("_RNCNvCs1234_3app4mains_0B3_", "app::main::{closure#1}", "app::main::{closure}"),
    ],
)
def test_rust_names_are_demangled(symbol, name, template):
    assert (demangle_symbol(symbol), compute_family(symbol)) == (name, template)


def test_rust_instantiations_that_differ_only_in_their_hash_are_copies(tmp_path):
    symbols = [f"_ZN3app4show17h{digit * 16}E" for digit in "123"]
    source = "".join(f".type {s}, @function\n{s}: .zero 10\n.size {s}, 10\n" for s in symbols)
    show = get_rows_by_name(scan_and_assert_sums(build_binary(tmp_path, {"a.s": source}, "as")), "template")[
        "app::show"
    ]
    assert (show.size, show.count) == (30, 3)


@pytest.mark.parametrize("name", ["_Znot_a_name", "_R", "_Z", "plain.name", "naïve", "_ZN" + "9" * 50])
def test_invalid_mangled_name_is_unchanged(name):
    assert demangle_symbol(name) == compute_family(name) == name


def test_long_name_is_demangled_and_an_exponential_one_is_not(tmp_path):
    """T60 is 600 characters mangled, and exabytes demangled."""
    alias_chain = "".join(f"using T{n + 1} = P<T{n}, T{n}>;" for n in range(60))
    long_name = "x" * 20_000
    source = f"""
    template <class, class> struct P; using T0 = int; {alias_chain}
    template <class T> void f() {{}}
    template void f<T8>(); template void f<T60>();
    struct {long_name}; template void f<{long_name}>();
    """
    write_files(tmp_path, {"a.cpp": source})
    run_command(CXX, "-c", "a.cpp", cwd=tmp_path)
    result = scan_and_assert_sums(tmp_path / "a.o")
    assert f"void f<{long_name}>()" in get_rows_by_name(result, "symbol")
    assert get_rows_by_name(result, "template")["f"].count == 2
    assert len(get_rows_by_name(result, "symbol", filter="^_Z1f")) == 1


@pytest.mark.parametrize("depth", [3_000, 16_000, 500_000])
def test_a_deeply_nested_name_does_not_overflow_the_stack(depth):
    symbol = "_Z1f" + "1aI" * depth + "i" + "E" * depth
    assert demangle_symbol(symbol) in ("f(" + "a<" * depth + "int" + ">" * depth + ")", symbol)
