"""Cold blocks whose meaning depends on the configuration, or on the name of the enclosing function."""

from tests.integration.differential.constructs.cold_blocks import COLD_BLOCK_SLOTS
from tests.integration.differential.templates import ConstructFamily

VOID_FUNCTION_SLOTS = {
    "header": """
        $declarations
        $inline void @accumulate(long *total, int key) {
          for (int attempt = 0; attempt < (key & 3) + 1; attempt++) {
            $if_cold {
              @CHECK(key + attempt);
              $report
            }
            *total += $number;
          }
        }
    """,
    "caller": "long total = $number;\n@accumulate(&total, key);\nreturn total;",
}

conditional_macros = ConstructFamily(
    "macros",
    declarations="""
        $if_configuration
        #define @CHECK(value) $expansion
        #else
        #define @CHECK(value) $alternative
        #endif
    """,
    alternative="((void)(value))",
    block='@CHECK(key);\n$trace("checked", key);',
    **COLD_BLOCK_SLOTS,
)
conditional_macros.add_safe("unconditional", declarations='#define @CHECK(value) $trace("check", (value))')
conditional_macros.add_safe("call", expansion='$trace("check", (value))')
conditional_macros.add_safe(
    "own_break",
    declarations='#define @CHECK(value) do { if ((value) < -3) break; $trace("check", value); } while (0)',
)
conditional_macros.add_hazardous(
    "return_value", expansion="do { if ((value) < -3) return $number; } while (0)"
)
conditional_macros.add_hazardous(
    "return", expansion="do { if ((value) < -3) return; } while (0)", **VOID_FUNCTION_SLOTS
)
conditional_macros.add_hazardous("break", expansion="if ((value) < -3) break", **VOID_FUNCTION_SLOTS)
conditional_macros.add_hazardous("continue", expansion="if ((value) & 1) continue", **VOID_FUNCTION_SLOTS)
conditional_macros.add_hazardous(
    "nested_return",
    declarations="""
        #define @CHECK(value) do { if ((value) < -3) { @ON_FAILURE; } } while (0)
        $if_configuration
        #define @ON_FAILURE return
        #else
        #define @ON_FAILURE $trace("ignored", 0)
        #endif
    """,
    **VOID_FUNCTION_SLOTS,
)
conditional_macros.add_hazardous("reads_variable", expansion='$trace("context", amount + (value))')
conditional_macros.add_hazardous(
    "writes_variable", expansion="(amount -= (value))", block='@CHECK(key);\n$trace("amount", amount);'
)
conditional_macros.add_hazardous("function_name", expansion="$trace(__func__, (value))")
conditional_macros.add_hazardous(
    "noreturn", expansion="$fail(value)", alternative='$trace("recovered", (value))', block="@CHECK(key);"
)
conditional_macros.add_hazardous(
    "noreturn_attribute",
    declarations="""
        $if_configuration
        __attribute__((__noreturn__))
        #endif
        void @reject(int key);
    """,
    definitions="""
        $opaque void @reject(int key) {
          $trace("rejected", key);
        $if_configuration
          $fail(key);
        #endif
        }
    """,
    block="@reject(key);",
)
conditional_macros.add_hazardous(
    "directive_in_block",
    declarations="",
    block='$if_configuration\nif (key < -3)\n  return $number;\n#endif\n$trace("checked", key);',
)

function_names = ConstructFamily("function_names", **COLD_BLOCK_SLOTS)
function_names.add_safe("literal", block='$trace("__func__", key);')
function_names.add_safe(
    "read_outside_block", before="const char *name = __func__;", block="$trace(name, key);"
)
function_names.add_hazardous("func", block="$trace(__func__, key);")
function_names.add_hazardous("pretty_function", block="$trace(__PRETTY_FUNCTION__, key);")
function_names.add_hazardous(
    "token_pasting", declarations="#define @BUILTIN(name) __##name##__", block="$trace(@BUILTIN(func), key);"
)
function_names.add_hazardous(
    "default_argument",
    11,
    declarations="inline void @note(int key, const char *name = __builtin_FUNCTION()) { $trace(name, key); }",
    block="@note(key);",
)
function_names.add_hazardous(
    "nested_default_argument",
    11,
    declarations="""
        struct @Origin {
          const char *name;
          @Origin(const char *function = __builtin_FUNCTION()) : name(function) {}
        };
        inline void @note(int key, @Origin origin = {}) { $trace(origin.name, key); }
    """,
    block="@note(key);",
)
