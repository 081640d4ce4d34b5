"""Seeds for the demanglers, and for the reduction of a demangled name to its template family."""

import string
from functools import partial

from sizetool.binary.demangling.demanglers import MAX_DEMANGLED_LENGTH
from sizetool.binary.demangling.names import compute_family, demangle_symbol
from sizetool.binary.demangling.template_families import get_cpp_family, get_rust_family
from tests.fuzz.engine import FuzzSeed
from tests.fuzz.mutations import mutate_text
from tests.support.commands import run_command, write_files

SOURCE = """
#include <functional>
#include <map>
#include <string>
namespace { struct Hidden { template <class T> operator T *() { return 0; } bool operator<(Hidden) const; }; }
struct A { virtual ~A(); }; struct B { virtual ~B(); }; struct C : A, virtual B { ~C(); }; C::~C() {}
template <class... T> auto pack(T... t) -> decltype((t + ...)) { static std::string s; return (t + ...); }
template <int N> int (*array(int C::*, char (&)[N + 1]))[N] { return 0; }
int use(std::map<std::string, std::function<int *(Hidden)>> &map, char (&text)[3]) {
    map["a"] = [](auto hidden) -> int * { return hidden; };
    return pack(1, 2L) + !array<2>(0, text);
}
auto *kept = use;
"""
EXTRA_NAMES = [
    "_RINvCs1234_3app4showlEB2_",
    "_RINvCs1234_3app4showTRlAhj4_EFG_UKCB2_EuDNtB2_1TEL_EB2_",
    "_RNCNvCs1234_3app4mains_0B3_",
    "_ZN60_$LT$alloc..vec..Vec$LT$T$GT$$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE.llvm.7",
    "parse.part.0.cold@@V2",
]
WORDS = (
    b"S_ S0_ T_ T0_ I E N Z J X L P M F Dp DT Ul cv sr fp_ sZ sp A1_ Dv B_ $ud800$ .1 operator :: < (".split()
)


def _encode_index(number, digits):
    """Encode 0 as `_`, and any other `number` as `number - 1` in `digits`, followed by `_`."""
    high, low = divmod(number - 1, len(digits))
    if number <= 0:
        return "_"
    return (digits[high] if high > 0 else "") + digits[low] + "_"


def _encode_substitution(number):
    return "S" + _encode_index(number, string.digits + string.ascii_uppercase)


def generate_pointer_name(depth, pattern="M{0}{0}", step=1):
    """Each parameter contains the previous one twice. This name and the next three expand exponentially."""
    return "_Z1f1aIiE" + "".join(
        pattern.format(_encode_substitution(1 + step * level)) for level in range(depth)
    )


def generate_template_name(depth):
    return "_Z" + "1fIZ" * depth + "1fIiEvT_" + "E1aEvT_T_T_" * depth


def generate_pack_name(depth):
    return "_Z1fIJ" + "i" * 20 + "EEv" + "DpFvT_" * depth + "E" * depth


def generate_rust_tuple_name(depth):
    name, previous_offset = "IC1fTllE", 4
    for _ in range(depth):
        reference = "B" + _encode_index(previous_offset, string.digits + string.ascii_letters)
        name, previous_offset = f"{name}T{reference}{reference}E", len(name)
    return f"_R{name}E"


def _choose_exponential_name(rng):
    patterns = ("S_I{0}{0}E", "M{0}{0}", "PF{0}{0}{0}E", "Ast{0}_{0}", "U1aI{0}E{0}", "DOst{0}EF{0}E")
    generate_name = partial(generate_pointer_name, pattern=rng.choice(patterns), step=rng.choice((1, 1, 2)))
    return rng.choice(
        (generate_name, generate_name, generate_template_name, generate_pack_name, generate_rust_tuple_name)
    )(rng.randrange(40)).encode()


def iter_name_seeds(directory):
    run_command("clang++-19", "-std=c++17", "-c", "a.cc", cwd=write_files(directory, {"a.cc": SOURCE}))
    mangled = run_command("nm", "-j", directory / "a.o").stdout.split() + EXTRA_NAMES * 30
    path = write_files(directory, {"name": mangled[0]}) / "name"

    def mutate_name(corpus, _, rng):
        name = _choose_exponential_name(rng) if rng.random() < 0.002 else rng.choice(corpus).encode()
        return mutate_text(name, rng, WORDS) if rng.random() < 0.9 else name

    def check_name(_):
        name = path.read_bytes().partition(b"\0")[0].decode(errors="backslashreplace")
        demangled = demangle_symbol(name)
        assert len(demangled) <= MAX_DEMANGLED_LENGTH
        for text in (compute_family(name, demangled), get_cpp_family(name), get_rust_family(name)):
            text.encode(errors="surrogatepass")

    yield FuzzSeed(path, partial(mutate_name, mangled), check_name)
    yield FuzzSeed(path, partial(mutate_name, list(map(demangle_symbol, mangled))), check_name)
