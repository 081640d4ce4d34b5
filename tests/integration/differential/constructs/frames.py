"""always_inline functions that observe their caller's frame, section or instrumentation."""

from tests.integration.differential.templates import ConstructFamily

frame_builtins = ConstructFamily(
    "frames",
    header="""
        $declarations
        $always_inline void *@report_origin(int key) {
          $long_report
          return $address;
        }
    """,
    caller="return @report_origin(key) == $builtin ? $number : 0;",
)
for name in ("return_address", "frame_address"):
    builtin = f"__builtin_{name}(0)"
    frame_builtins.add_hazardous(name, builtin=builtin, address="$builtin")
    frame_builtins.add_hazardous(
        f"{name}_in_macro", builtin=builtin, declarations="#define @ORIGIN $builtin", address="@ORIGIN"
    )
    frame_builtins.add_hazardous(
        f"{name}_in_conditional_macro",
        builtin=builtin,
        declarations="$if_configuration\n#define @ORIGIN $builtin\n#else\n#define @ORIGIN 0\n#endif",
        address="@ORIGIN",
    )
    frame_builtins.add_hazardous(
        f"{name}_in_callee",
        builtin=builtin,
        declarations="$always_inline void *@get_origin(void) { return $builtin; }",
        address="@get_origin()",
    )
    frame_builtins.add_hazardous(
        f"{name}_in_cold_block",
        builtin=builtin,
        header="""
            $always_inline void *@get_origin(void) { return $builtin; }
            $always_inline void @check_origin(int key, void *expected) {
              $if_cold {
                $long_report
                $trace("is_same", @get_origin() == expected);
              }
            }
        """,
        caller="@check_origin(key, $builtin);\nreturn $number;",
    )
frame_builtins.add_hazardous(
    "alloca_in_macro",
    header="""
        #define @ALLOCATE(count) ((long *)__builtin_alloca((count) * sizeof(long)))
        $always_inline long @buffer_key(int key) {
          long *scratch = 0;
          $if_cold {
            scratch = @ALLOCATE(1 + (key & 1));
            *scratch = key;
            $long_report
          }
          $trace("key", key);
          return scratch ? *scratch : $number;
        }
    """,
    caller="return @buffer_key(key) + $number;",
)
frame_builtins.add_safe(
    "global_address",
    declarations="extern long @origin;",
    definitions="long @origin;",
    builtin="(void *)&@origin",
    address="$builtin",
)
frame_builtins.add_safe(
    "address_as_argument",
    header="""
        $always_inline void *@report_origin(int key, void *origin) {
          $long_report
          return origin;
        }
    """,
    caller="""
        void *origin = __builtin_return_address(0);
        return (@report_origin(key, origin) == origin) * $number;
    """,
)

# Reading poisoned memory is defined behaviour, but aborts in a function that ASan instruments.
caller_attributes = ConstructFamily(
    "caller_attributes",
    header="""
        const long *@get_guard(void);
        $declarations
        $always_inline long @report_guard(const long *guard, int key) {
          $block
          return key;
        }
    """,
    definitions="""
        $extern_c void __asan_poison_memory_region(const volatile void *, __SIZE_TYPE__)
            __attribute__((weak));
        static long @guard[4] __attribute__((aligned(32))) = {$number, $number};
        $opaque const long *@get_guard(void) {
          if ($is_poisoned && __asan_poison_memory_region)
            __asan_poison_memory_region(@guard, sizeof @guard);
          return @guard;
        }
    """,
    is_poisoned="1",
    block='$long_report\n$trace("guard", guard[key & 1]);',
    cold_block='$if_cold {\n  $long_report\n  $trace("guard", guard[key & 1]);\n}',
    caller="return @report_guard(@get_guard(), key) + $number;",
)
caller_attributes.add_safe("instrumented", is_poisoned="0")
caller_attributes.add_safe("instrumented_cold_block", is_poisoned="0", block="$cold_block")
caller_attributes.add_hazardous("no_sanitize", caller_attributes='__attribute__((no_sanitize("address")))')
caller_attributes.add_hazardous(
    "no_sanitize_cold_block", caller_attributes="__attribute__((no_sanitize_address))", block="$cold_block"
)
caller_attributes.add_hazardous(
    "no_sanitize_macro_and_callee",
    declarations="""
        #define @UNCHECKED __attribute__((__no_sanitize_address__))
        $always_inline void @print_guard(const long *guard, int key) {
          $long_report
          $trace("guard", *guard);
        }
    """,
    block="@print_guard(guard, key);",
    caller_attributes="@UNCHECKED",
)
caller_attributes.add_hazardous(
    "no_sanitize_only_under_asan",
    declarations="""
        #if defined(__SANITIZE_ADDRESS__)
        #define @UNCHECKED __attribute__((no_sanitize_address))
        #elif defined(__has_feature)
        #if __has_feature(address_sanitizer)
        #define @UNCHECKED __attribute__((no_sanitize("address")))
        #endif
        #endif
        #ifndef @UNCHECKED
        #define @UNCHECKED
        #endif
    """,
    caller_attributes="@UNCHECKED",
)
for name, block in (("section", "$check"), ("section_cold_block", "$if_cold {\n  $check\n}")):
    caller_attributes.add_hazardous(
        name,
        header="""
            int @is_called_from_section(void);
            $always_inline void @report_section(int key) {
              $block
            }
        """,
        definitions="""
            extern const char @__start_fast_text[], @__stop_fast_text[];
            $opaque int @is_called_from_section(void) {
              __UINTPTR_TYPE__ address = (__UINTPTR_TYPE__)__builtin_return_address(0);
              $trace("section", 0);
              return address >= (__UINTPTR_TYPE__)@__start_fast_text &&
                     address < (__UINTPTR_TYPE__)@__stop_fast_text;
            }
        """,
        check='$long_report\n$trace("is_in_section", @is_called_from_section());',
        block=block,
        caller_attributes='__attribute__((section("@fast_text")))',
        caller="@report_section(key);\nreturn $number;",
    )
