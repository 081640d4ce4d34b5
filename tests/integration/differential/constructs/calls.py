"""Log functions with an early level check, and functions that are marked whole or at their call sites."""

from tests.integration.differential.templates import ConstructFamily

level_checks = ConstructFamily(
    "level_checks",
    header="""
        extern int @log_level;
        $declarations
        $inline $result_type @log_warning(int key, $scalar amount) {
          $before
          if ($is_disabled)
            $early_return
          $report
          $trace("amount", amount);
          $block
        }
    """,
    definitions="int @log_level = -1;",
    result_type="void",
    is_disabled="key > @log_level",
    early_return="return;",
    statement="@log_warning(key + index, total);",
    caller="""
        long total = $number;
        for (int index = 0; index < (key & 3); index++) {
          $statement
          total += index;
        }
        return total;
    """,
)
VALUE_SLOTS = {
    "result_type": "long",
    "early_return": "return 0;",
    "statement": "total += @log_warning(key + index, total);",
}
level_checks.add_safe("void")
level_checks.add_safe("outside_loop", caller="@log_warning(key, $number);\nreturn key;")
level_checks.add_safe("value", block="return key * $number;", **VALUE_SLOTS)
level_checks.add_hazardous("nested_return", block='if (key & 1)\n  return;\n$trace("even", key);')
level_checks.add_hazardous(
    "nested_returns_of_different_types",
    block="if (key & 1)\n  return (char)key;\nreturn amount + 0.5;",
    **VALUE_SLOTS,
)
level_checks.add_hazardous("side_effect_in_check", is_disabled="(amount += $number, key++ > @log_level)")
level_checks.add_hazardous(
    "static_before_check",
    before="static int call_count;\ncall_count++;",
    block='$trace("calls", call_count);',
)
level_checks.add_hazardous("function_name", block="$trace(__func__, key);")
level_checks.add_hazardous("goto", early_return="goto done;", block='done:\n$trace("done", key);')
level_checks.add_hazardous(
    "returns_reference",
    11,
    result_type="const int &",
    early_return="return @log_level;",
    block="return @log_level;",
    statement="total += &@log_warning(key + index, total) == &@log_level;",
)
level_checks.add_hazardous(
    "converting_return",
    11,
    declarations="struct @Status { long code; @Status(long value) : code(value) {} };",
    result_type="@Status",
    early_return="return 0;",
    block="if (key & 1)\n  return {$number};\nreturn key;",
    statement="total += @log_warning(key + index, total).code;",
)
level_checks.add_hazardous(
    "scope_guard",
    11,
    declarations='struct @Scope { const $scalar &amount; ~@Scope() { $trace("leave", amount); } };',
    before="@Scope scope = {amount};",
    block="amount = $number;",
)
level_checks.add_safe(
    "member_function",
    11,
    header="""
        extern int @log_level;
        struct @Logger {
          long line_count;
          template <class T> void log_warning(int key, const T &amount) {
            if (key > @log_level)
              return;
            $report
            $trace("amount", amount + line_count++);
          }
        };
    """,
    statement="@Logger logger = {index};\nlogger.log_warning(key, total);\ntotal += logger.line_count;",
)

whole_functions = ConstructFamily(
    "whole_functions",
    header="""
        $declarations
        $inline long @emit(int key) {
          $report
          $block
          return key * $number;
        }
    """,
    caller="$if_cold\n  return @emit(key) + $number;\nreturn key;",
)
whole_functions.add_safe("cold_callers")
whole_functions.add_safe("declared_twice", declarations="$inline long @emit(int key);")
whole_functions.add_safe("static_counter", block='static int call_count;\n$trace("calls", ++call_count);')
whole_functions.add_safe("function_name", block="$trace(__func__, key);")
whole_functions.add_safe(
    "noreturn",
    header="__attribute__((__noreturn__)) $inline void @panic(int key) {\n  $report\n  $fail(key);\n}",
    caller="if (key < 0)\n  @panic(key - $number);\nreturn key;",
)
whole_functions.add_safe(
    "lambda",
    11,
    header="""
        $inline long @validate(int key) {
          auto report_error = [=](int code) {
            $report
            return code + key;
          };
          $if_cold
            return report_error($number);
          return key;
        }
    """,
    caller="return @validate(key) + $number;",
)
# clang inlines little in an unlikely branch, but does not know that a branch which returns an error is cold.
ERROR_BRANCH = """
    enum { EINVAL = 22 };
    if (key < 0) {
      $statement
      return -EINVAL;
    }
    return @emit(key);
"""
whole_functions.add_safe("call_site", caller=ERROR_BRANCH, statement="@emit(key - $number);")
whole_functions.add_hazardous(
    "call_site_without_braces",
    caller=ERROR_BRANCH,
    statement="if (key & 1)\n  @emit(key - $number);\nelse\n  @emit($number);",
)
whole_functions.add_hazardous(
    "call_site_in_macro",
    declarations="#define @EMIT_TWICE(key) @emit(key); @emit((key) - 1)",
    caller=ERROR_BRANCH,
    statement="@EMIT_TWICE(key);",
)
whole_functions.add_hazardous(
    "call_site_with_frame_address",
    declarations="$always_inline void *@get_frame(void) { return __builtin_frame_address(0); }",
    caller=ERROR_BRANCH,
    statement="@emit(@get_frame() == __builtin_frame_address(0));",
)
