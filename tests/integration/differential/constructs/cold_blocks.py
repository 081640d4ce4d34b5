"""Cold blocks, and the ways in which they depend on the variables of the enclosing function."""

from tests.integration.differential.templates import ConstructFamily

COLD_BLOCK_SLOTS = {
    "header": """
        $declarations
        $inline long @adjust(int key, $scalar amount) {
          $before
          $if_cold {
            $report
            $block
          }
          $after
          return key + (long)amount;
        }
    """,
    "caller": "return @adjust(key, key + $number) + $number;",
}

variables = ConstructFamily("variables", **COLD_BLOCK_SLOTS)
variables.add_safe("read", block='$trace("amount", amount * $number);')
variables.add_safe("local_copy", block='$scalar copy = amount;\ncopy += $number;\n$trace("copy", copy);')
variables.add_safe("closing_return", block='$trace("amount", amount);\nreturn -$number;')
variables.add_safe("noreturn", block='$trace("amount", amount);\n$fail(key);')
variables.add_safe(
    "write_through_pointer",
    declarations="extern long @totals[2];",
    definitions="long @totals[2];",
    before="long *total = @totals + (key & 1);",
    block="*total += amount;",
    after='$trace("total", *total);',
)
variables.add_hazardous("assignment", block="amount += key * $number;")
variables.add_hazardous("parenthesized_increment", block='$trace("previous", (amount)++);')
variables.add_hazardous(
    "pointer_alias", before="$scalar *alias = &amount;", block='*alias += $number;\n$trace("amount", amount);'
)
variables.add_hazardous(
    "address_through_macro",
    declarations="#define @ERASE_TYPE(object) ((void *)&(object))",
    before="void *context = @ERASE_TYPE(amount);",
    block='*($scalar *)context = $number;\n$trace("amount", amount);',
)
WATCH_SLOTS = {
    "declarations": "void @watch($scalar *target);\nvoid @notify(void);",
    "definitions": """
        static $scalar *@watched;
        $opaque void @watch($scalar *target) { @watched = target; }
        $opaque void @notify(void) { if (@watched) *@watched += $number; }
    """,
    "block": '@notify();\n$trace("amount", amount);',
    "after": "@watch(0);",
}
variables.add_hazardous("escaped_address", before="@watch(&amount);", **WATCH_SLOTS)
variables.add_hazardous(
    "address_in_inactive_code", before="$if_configuration\n@watch(&amount);\n#endif", **WATCH_SLOTS
)
variables.add_hazardous(
    "array",
    before="int digits[3] = {key, $number, $number};",
    block='$trace("size", sizeof digits);\n$trace("digit", digits[key & 1]);',
)
variables.add_hazardous(
    "struct_member",
    declarations="struct @Range { int low, high; };",
    before="struct @Range range = {key, $number};",
    block="range.high -= range.low;",
    after="amount += range.high;",
)
variables.add_hazardous(
    "static_counter", before="static int miss_count = $number;", block='$trace("misses", ++miss_count);'
)
variables.add_hazardous(
    "local_enumerator", before="enum { LIMIT = $number };", block='$trace("limit", LIMIT);'
)
variables.add_hazardous(
    "shadowed_global",
    declarations="extern int @limit;",
    definitions="int @limit = 1000;",
    before="const int @limit = $number;",
    block='$trace("limit", @limit);',
    after="amount += @limit;",
)
variables.add_hazardous(
    "assigned_only_in_block",
    before="long detail;",
    block='detail = key * $number;\n$trace("detail", detail);',
)
variables.add_hazardous(
    "alloca_outlives_block",
    before="long fallback = $number;\nlong *scratch = &fallback;",
    block="scratch = (long *)__builtin_alloca(sizeof(long) * (1 + (key & 1)));\n*scratch = key;",
    after='$trace("scratch", key);\namount += *scratch;',
)

references = ConstructFamily("references", 11, **COLD_BLOCK_SLOTS)
references.add_safe(
    "pass_by_value",
    declarations="inline long @scale($scalar factor) { return factor * $number; }",
    block='$trace("scaled", @scale(amount));',
)
references.add_safe(
    "reference_to_temporary",
    declarations="inline long @scale(const long &factor) { return factor * $number; }",
    block='$trace("scaled", @scale(amount + 1));',
)
references.add_safe(
    "lambda_copy",
    before="auto add = [amount](int step) { return amount + step; };",
    block='$trace("sum", add(key));',
)
SELECTION_SLOTS = {
    "before": "const $scalar fallback = $number;\nconst $scalar *selected = &fallback;",
    "after": '$trace("key", key);\n$trace("selected", *selected);',
}
references.add_hazardous(
    "stored_by_method",
    declarations="""
        struct @Cursor {
          const $scalar **slot;
          void bind(const $scalar &source) const { *slot = &source; }
        };
    """,
    block="@Cursor{&selected}.bind(amount);",
    **SELECTION_SLOTS,
)
references.add_hazardous(
    "returned_reference",
    declarations="template <class T> const T &@pick(const T &a, const T &b) { return a != b ? a : b; }",
    block="selected = &@pick(amount, fallback);",
    **SELECTION_SLOTS,
)
references.add_hazardous(
    "aggregate_member",
    declarations="struct @Binding { const $scalar &target; };",
    block="@Binding binding = {amount};\nselected = &binding.target;",
    **SELECTION_SLOTS,
)
references.add_hazardous(
    "local_reference", block="const $scalar &alias = amount;\nselected = &alias;", **SELECTION_SLOTS
)
references.add_hazardous(
    "lambda_in_block",
    block="auto locate = [&]() -> const $scalar & { return amount; };\nselected = &locate();",
    **SELECTION_SLOTS,
)
references.add_hazardous(
    "identity",
    declarations="inline const void *@locate(const $scalar &object) { return &object; }",
    before="const void *original = @locate(amount);",
    block='$trace("is_same", @locate(amount) == original);',
)
references.add_hazardous(
    "const_cast",
    declarations="inline void @bump(const $scalar &counter) { const_cast<$scalar &>(counter) += $number; }",
    block="@bump(amount);",
)
references.add_hazardous(
    "reference_alias", before="$scalar &alias = amount;", block='alias -= $number;\n$trace("amount", amount);'
)
references.add_hazardous(
    "written_by_lambda",
    before="auto add = [&](int step) { amount += step; };",
    block='add($number);\n$trace("amount", amount);',
)
references.add_hazardous(
    "conditional_lvalue",
    before="$scalar other = $number;",
    block="(key < -3 ? amount : other) += $number;",
    after='$trace("other", other);',
)
references.add_hazardous(
    "overload_on_const",
    declarations="""
        inline int @classify($scalar &) { return 1; }
        inline int @classify(const $scalar &) { return 2; }
    """,
    block='$trace("overload", @classify(amount));',
)
references.add_hazardous(
    "structured_binding",
    17,
    declarations="struct @Range { int low, high; };",
    before="auto [low, high] = @Range{key, $number};",
    block='$trace("width", high - low);',
)
references.add_hazardous(
    "destructor_after_return_value",
    declarations="struct @Reset { $scalar &target; ~@Reset() { target = 0; } };",
    block="@Reset reset = {amount};\nreturn amount + $number;",
)

ERROR_CLASS = """
    struct @Error {
      long code;
      explicit @Error(long value) : code(value) {}
      @Error(const @Error &other) : code(other.code) { $trace("copy", code); }
      @Error(@Error &&other) : code(other.code) { $trace("move", code); }
    };
"""
exceptions = ConstructFamily("exceptions", 11, declarations=ERROR_CLASS, **COLD_BLOCK_SLOTS)
exceptions.add_safe("scalar", declarations="", block="throw static_cast<long>(amount * $number);")
exceptions.add_safe("temporary", block="throw @Error(amount);")
exceptions.add_safe(
    "unwinding",
    declarations='struct @Scope { int depth; ~@Scope() { $trace("leave", depth); } };',
    before="@Scope outer = {$number};",
    block="@Scope inner = {key};\nthrow static_cast<long>(inner.depth + outer.depth);",
)
exceptions.add_safe(
    "constructor",
    header="""
        template <class T> struct @Index {
          T value;
          explicit @Index(int key) : value(key) {
            if (key < 0) {
              $report
              throw static_cast<long>(value);
            }
          }
        };
    """,
    caller="return @Index<$scalar>(key).value + $number;",
)
exceptions.add_hazardous("moved_local", before="@Error error(amount);", block="throw error;")
exceptions.add_hazardous("parenthesized_local", before="@Error error(amount);", block="throw (error);")
exceptions.add_hazardous(
    "write_before_throw",
    declarations='struct @Audit { const $scalar &target; ~@Audit() { $trace("final", target); } };',
    before="@Audit audit = {amount};",
    block="amount = $number;\nthrow static_cast<long>(key);",
)
exceptions.add_hazardous("conditional_throw", block="if (key < -3)\n  throw @Error(amount);")
exceptions.add_hazardous(
    "constexpr",
    14,
    header="""
        constexpr long @halve(int key) {
          if (key < 0) {
            $report
            throw static_cast<long>(key);
          }
          return key / 2;
        }
        static_assert(@halve(8) == 4, "halve must be a constant expression");
    """,
    caller="return @halve(key) + $number;",
)
