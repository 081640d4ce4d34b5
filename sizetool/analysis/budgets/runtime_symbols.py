"""The symbols and source files that the C and C++ runtimes add to a program, mostly without debug info."""

import re

_RUNTIME_NAME = re.compile(
    r"_start|_init|_fini|(?:de)?register_tm_clones|__do_global_[cd]tors_aux\w*|_*frame_dummy\w*|call_weak_fn"
    r"|completed(?:\.\d+)?|_*data_start|__dso_handle|_IO_stdin_used|__TMC_END__|__FRAME_END__|__abi_tag"
    r"|__libc_csu_\w+|_dl_relocate_static_pie|_DYNAMIC|_GLOBAL_OFFSET_TABLE_|__GNU_EH_FRAME_HDR"
    r"|std(?:in|out|err)|std::w?c(?:in|out|err|log)|DW\.ref\..+|__clang_call_terminate"
    r"|(?:typeinfo(?: name)?|vtable|VTT) for (?:std|__cxxabiv1|__gnu_cxx)::.+"
    r"|crtstuff\.c|(?:[Sgr]?crt[01in]|crt(?:begin|end)[ST]?)\.[ocS]"
)


def is_runtime_name(name: str) -> bool:
    return _RUNTIME_NAME.fullmatch(name) is not None
