"""Seeds for the readers of ELF, DWARF, archives and unwind tables."""

import lzma
import re
import shutil
from functools import partial

from elftools.elf.elffile import ELFFile

import sizetool
from sizetool.snapshot.file_format import load_snapshot
from tests.fuzz.engine import FuzzSeed
from tests.fuzz.mutations import mutate_fields, mutate_text
from tests.fuzz.oracle import ALL_KEYS, assert_debug_info_consistent, assert_diff_sums, assert_view_sums
from tests.support.commands import run_command
from tests.support.dwarf_samples import CLANG, GCC, SOURCES, build_sample, read_sample_debug_info

EXTENDED_SOURCES = SOURCES | {
    "c.cc": """
    struct Guard { virtual ~Guard(); virtual int get(); };
    extern "C" int puts(const char *);
    asm(".comm shared, 36, 4");
    extern int shared[];
    thread_local int own = 3;
    static int spare = 4;
    const char *words[] = {"first word", "second word", (const char *)&spare};
    Guard::~Guard() { puts("a guard has gone"); }
    int Guard::get() { try { Guard inner; return puts(words[shared[0]]); } catch (...) { return 1; } }
    int twin(int x) { return puts("twin") + x; }
    int alias(int) __attribute__((alias("_Z4twini")));
    """
}
_UNRESOLVED_FLAGS = "-fexceptions -Wl,--unresolved-symbols=ignore-all,--eh-frame-hdr,--build-id"
_LLD_FLAGS = "-fuse-ld=lld -Wl,-z,max-page-size=4096"
_CREL_FLAGS = "-c -g -fexceptions -Wa,--crel,--allow-experimental-crel"
_ARM_FLAGS = f"{_LLD_FLAGS} --target=thumbv7m-none-eabi"


def _build_in_subdirectory(directory, compiler, flags, sources=SOURCES):
    """Build in a new subdirectory of `directory`. `-shared` and `-r` in `flags` override `-static`."""
    directory = directory / str(len(list(directory.iterdir())))
    return build_sample(directory, compiler, *flags.split(), sources=sources)


def _build_shared_library(directory, flags):
    objects = _build_in_subdirectory(directory, CLANG, f"-r -fPIC -fexceptions {flags}", EXTENDED_SOURCES)
    options = f"-shared -nostdlib {flags} {_UNRESOLVED_FLAGS} -Wl,--pack-dyn-relocs=relr,--hash-style=both"
    run_command(CLANG, *options.split(), objects, "-o", objects.with_name("lib.so"))
    return objects.with_name("lib.so")


def find_regions(path, section_pattern, header_weight):
    """Return the ranges of the matching sections and `header_weight` copies of each header's range."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        stored_sections = [each for each in elf.iter_sections() if each["sh_type"] != "SHT_NOBITS"]
        byte_ranges = [
            (each["sh_offset"], each["sh_size"])
            for each in stored_sections
            if re.match(section_pattern, each.name)
        ]
        if not stored_sections:
            byte_ranges = [(each["p_offset"], each["p_filesz"]) for each in elf.iter_segments()]
        tables = [
            (elf[f"e_{kind}off"], elf[f"e_{kind}entsize"] * elf[f"e_{kind}num"]) for kind in ("ph", "sh")
        ]
        byte_ranges += [(0, elf["e_ehsize"]), *tables, *tables[1:] * 2] * header_weight
        return [region for region in byte_ranges if region[1]], "little" if elf.little_endian else "big"


def _create_seed(path, section_pattern, header_weight, reader):
    byte_ranges, byte_order = find_regions(path, section_pattern, header_weight)
    return FuzzSeed(path, partial(mutate_fields, regions=byte_ranges, byte_order=byte_order), reader)


def create_scan_check(path):
    """Return a function that scans `path`, checks random views, and checks that its snapshot loads."""
    original_snapshot = sizetool.scan(path).snapshot

    def check_scan(rng):
        result, keys = sizetool.scan(path), rng.sample(ALL_KEYS, 2)
        is_thin_archive = path.read_bytes().startswith(b"!<thin>")
        assert is_thin_archive or result.file_size == path.stat().st_size
        assert_view_sums(result.snapshot, keys)
        if rng.random() < 0.2:
            assert_diff_sums(original_snapshot, result.snapshot, keys[:1])
        if rng.random() < 0.2:
            result.save(path.with_name("saved"))
            try:
                load_snapshot(path.with_name("saved"))
            except sizetool.InputError as error:
                raise AssertionError("the saved snapshot does not load") from error

    return check_scan


def iter_elf_seeds(directory):
    paths = [
        _build_in_subdirectory(directory, GCC, f"-g {_UNRESOLVED_FLAGS}", EXTENDED_SOURCES),
        _build_in_subdirectory(directory, GCC, "-g -r -fexceptions -ffunction-sections", EXTENDED_SOURCES),
        _build_in_subdirectory(
            directory, CLANG, f"-r {_LLD_FLAGS} --target=i386-linux -fexceptions", EXTENDED_SOURCES
        ),
        _build_in_subdirectory(directory, CLANG, f"{_ARM_FLAGS} {_UNRESOLVED_FLAGS}", EXTENDED_SOURCES),
        _build_in_subdirectory(
            directory, CLANG, f"{_LLD_FLAGS} {_UNRESOLVED_FLAGS} --target=riscv64-linux", EXTENDED_SOURCES
        ),
        _build_in_subdirectory(
            directory,
            CLANG,
            f"{_LLD_FLAGS} --target=powerpc64-linux -mabi=elfv1 -c",
            {"b.cc": "int f() { return 1; }"},
        ),
        _build_in_subdirectory(directory, CLANG, _CREL_FLAGS, {"b.cc": EXTENDED_SOURCES["c.cc"]}),
        _build_shared_library(directory, f"{_LLD_FLAGS} --target=aarch64-linux"),
        library := _build_shared_library(directory, f"-g {_LLD_FLAGS}"),
        sectionless := library.with_name("bare.so"),
    ]
    run_command("llvm-objcopy-19", "--strip-sections", library, sectionless)
    for path in paths:
        yield _create_seed(path, r"(?!\.debug)", 3, create_scan_check(path))
    stripped, debug = library.with_name("stripped.so"), library.with_name("stripped.debug")
    run_command("objcopy", "--only-keep-debug", library, debug)
    run_command("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", library, stripped)
    yield _create_seed(stripped, r"\.(gnu|note|dyn)", 1, create_scan_check(stripped))
    yield _create_seed(debug, r"\.(sym|str|shstr|note)", 1, create_scan_check(stripped))
    compressed, embedded = library.with_name("mini.xz"), library.with_name("mini.so")
    compressed.write_bytes(lzma.compress(debug.read_bytes(), preset=0))
    run_command("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={compressed}", library, embedded)
    yield _create_seed(embedded, r"\.gnu_debugdata", 1, create_scan_check(embedded))


def iter_unwind_seeds(directory):
    for path in (
        _build_in_subdirectory(directory, GCC, _UNRESOLVED_FLAGS, EXTENDED_SOURCES),
        _build_in_subdirectory(directory, GCC, "-r -fexceptions", EXTENDED_SOURCES),
        _build_in_subdirectory(
            directory, CLANG, f"{_LLD_FLAGS} {_UNRESOLVED_FLAGS} --target=powerpc-linux", EXTENDED_SOURCES
        ),
        _build_in_subdirectory(directory, CLANG, f"{_ARM_FLAGS} {_UNRESOLVED_FLAGS}", EXTENDED_SOURCES),
        _build_in_subdirectory(directory, CLANG, f"{_ARM_FLAGS} -r -fexceptions", EXTENDED_SOURCES),
    ):
        yield _create_seed(
            path, r"(\.rela?)?\.(eh_frame|gcc_except_table|ARM\.ex)", 0, create_scan_check(path)
        )


def iter_dwarf_seeds(directory):
    def create_dwarf_seed(app, mutated_name=None):
        check_scan = create_scan_check(app)

        def check_debug_info(rng):
            assert_debug_info_consistent(read_sample_debug_info(app))
            if rng.random() < 0.1:
                check_scan(rng)

        section_pattern = r"(\.rela?)?\.z?debug_(?!loc|aranges|frame|gnu_pub)|\.gnu_debug|\.symtab"
        return _create_seed(app.with_name(mutated_name or app.name), section_pattern, 1, check_debug_info)

    for compiler, flags in (
        (GCC, "-g -flto"),
        (GCC, "-gdwarf-2 -fuse-ld=gold"),
        (GCC, "-gdwarf-4 -gz=zlib-gnu"),
        (CLANG, f"-g -gdwarf64 -ffunction-sections {_LLD_FLAGS}"),
        (CLANG, f"-g {_LLD_FLAGS} -Wl,--compress-debug-sections=zlib"),
        (CLANG, f"-g {_LLD_FLAGS} -r --target=riscv64-linux"),
        (CLANG, "-g -mllvm -minimize-addr-in-v5=Form"),
        (CLANG, "-g -mllvm -minimize-addr-in-v5=Expressions"),
        (CLANG, f"-gdwarf-4 {_LLD_FLAGS} --target=powerpc-linux"),
        (CLANG, f"-g {_ARM_FLAGS} -ffunction-sections -Wl,--gc-sections,-Ttext=0"),
    ):
        yield create_dwarf_seed(_build_in_subdirectory(directory, compiler, flags))
    app = _build_in_subdirectory(directory, GCC, "-g")
    run_command("objcopy", "--compress-debug-sections=zstd", app, app.with_name("zstd"))
    yield create_dwarf_seed(app.with_name("zstd"))
    run_command("dwz", "-m", "common.debug", "app", shutil.copy(app, app.with_name("twin")), cwd=app.parent)
    yield from (create_dwarf_seed(app), create_dwarf_seed(app, "common.debug"))
    app = _build_in_subdirectory(directory, GCC, "-gdwarf-4 -gsplit-dwarf")
    yield from (create_dwarf_seed(app), create_dwarf_seed(app, "app-a.dwo"))
    app = _build_in_subdirectory(directory, CLANG, "-g -gsplit-dwarf")
    run_command("llvm-dwp-19", "-e", "app", "-o", "app.dwp", cwd=app.parent)
    yield create_dwarf_seed(app, "app.dwp")


def iter_archive_seeds(directory):
    member = _build_in_subdirectory(directory, GCC, "-g -r -fexceptions", EXTENDED_SOURCES)
    shutil.copy(member, member.with_name("a member with a long name.o"))
    names = ["app", "a member with a long name.o", "a.cc"]
    words = [b"/0", b"/99", b"//", b"#1/20", b"#1/", b"/SYM64/", b"__.SYMDEF", b"thin.a/", b"/dev/zero/"]
    for name, option in (("gnu.a", "--format=gnu"), ("bsd.a", "--format=bsd"), ("thin.a", "--thin")):
        run_command("llvm-ar-19", option, "rcs", name, *names, cwd=member.parent)
        path = member.with_name(name)
        header_offsets = [match.end() - 60 for match in re.finditer(rb"\d *`\n", path.read_bytes())]

        def mutate_header(data, rng, header_offsets=header_offsets):
            offset = rng.choice(header_offsets)
            if rng.random() < 0.4:  # also covers the name table, or the member's ELF header
                return mutate_fields(data, rng, [(offset, min(160, len(data) - offset))])
            offset, width = rng.choice(((offset, 16), (offset + 48, 10)))
            field = mutate_text(data[offset : offset + width].strip(), rng, words)
            return data[:offset] + field[:width].ljust(width) + data[offset + width :]

        yield FuzzSeed(path, mutate_header, create_scan_check(path))
