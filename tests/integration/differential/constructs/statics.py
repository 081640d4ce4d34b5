"""Local statics with run-time initialisers."""

from tests.integration.differential.templates import ConstructFamily

initializers = ConstructFamily(
    "statics",
    11,
    header="""
        long @load(int index);
        $declarations
        $inline long @look_up(int key) {
          $block
          return key + $result;
        }
    """,
    definitions='$opaque long @load(int index) { $trace("load", index); return index * $number; }',
    caller="return @look_up(key) + $number;",
    initial_value="@load($number) + @load($number) * @load($number)",
    owner_class="""
        struct @Owner {
          long value;
          explicit @Owner(long initial) : value(initial) {}
          @Owner(const @Owner &other) : value(other.value) { $trace("copy", value); }
          ~@Owner() { $trace("destroy", value); value = 0; }
          operator const long *() const { return &value; }
        };
    """,
    result="entry",
)
initializers.add_safe("scalar", block="static const long entry = $initial_value;")
initializers.add_safe("auto", block="static auto entry = $initial_value + key;")
initializers.add_safe(
    "factory",
    declarations="""
        struct @Pair { long first, second; };
        inline @Pair @make_pair(long first) { return @Pair{first, @load($number)}; }
    """,
    block="static const @Pair entry = @make_pair($initial_value);",
    result="entry.first - entry.second",
)
initializers.add_safe(
    "constructor",
    declarations="$owner_class",
    block="static @Owner entry($initial_value);",
    result="entry.value",
)
initializers.add_safe(
    "aggregate_of_values",
    declarations="$owner_class\nstruct @Entry { long rank; @Owner owner; };",
    block="static const @Entry entry{@load($number), @Owner($initial_value)};",
    result="entry.rank + entry.owner.value",
)
for name, initializer in (("direct", "{$arguments}"), ("copy", " = {$arguments}")):
    initializers.add_hazardous(
        f"reference_member_{name}",
        declarations='struct @Entry { const long &weight; long rank; ~@Entry() { $trace("rank", rank); } };',
        arguments="$initial_value, @load($number)",
        block=f"static const @Entry entry{initializer};",
        result="entry.weight + entry.rank",
    )
initializers.add_hazardous(
    "nested_reference_member",
    declarations="""
        $owner_class
        struct @Link { const long &weight; };
        struct @Entry { @Link link; @Owner owner; };
    """,
    block="static const @Entry entry{{$initial_value}, @Owner($number)};",
    result="entry.link.weight",
)
initializers.add_hazardous(
    "initializer_list_member",
    declarations='struct @Entry { std::initializer_list<long> weights; ~@Entry() { $trace("exit", 0); } };',
    block="static const @Entry entry{{@load($number), $initial_value}};",
    result="entry.weights.begin()[key & 1]",
)
initializers.add_hazardous(
    "initializer_list",
    block="static const std::initializer_list<long> entry = {@load($number), $initial_value};",
    result="entry.begin()[key & 1]",
)
initializers.add_hazardous(
    "member_of_temporary",
    declarations="$owner_class",
    block="static const long &entry = @Owner($initial_value).value;",
)
initializers.add_hazardous(
    "conversion_to_pointer",
    declarations="""
        $owner_class
        inline const @Owner &@get_owner(long value) { static @Owner owner(value); return owner; }
    """,
    block="static const long *const entry = @get_owner($initial_value);",
    result="*entry",
)
initializers.add_hazardous(
    "conversion_to_view",
    declarations="""
        struct @View { const long *data; };
        struct @Buffer { long data[2]; operator @View() const { return @View{data}; } };
        inline @Buffer &@get_buffer(long value) {
          static @Buffer buffer;
          buffer.data[0] = value;
          return buffer;
        }
    """,
    block="static const @View entry = @get_buffer($initial_value);",
    result="*entry.data",
)
initializers.add_hazardous(
    "conversion_before_destructor",
    declarations="""
        struct @Lock { long count; ~@Lock() { $trace("unlock", count); } };
        struct @Token { long id; operator long() const { $trace("convert", id); return id; } };
        inline @Token @acquire(const @Lock &lock) { return @Token{lock.count}; }
    """,
    block="static const long entry = @acquire(@Lock{$initial_value});",
)
initializers.add_hazardous(
    "self_pointer",
    declarations="""
        struct @Node {
          const @Node *next;
          long value;
          @Node(long initial) : next(this), value(initial) {}
        };
    """,
    block="static const @Node entry($initial_value);",
    result="(entry.next == &entry) + entry.value",
)
initializers.add_hazardous(
    "writes_parameter", block="static const long entry = @load(key++) + $initial_value;"
)
initializers.add_hazardous(
    "function_name", block="static const long entry = @load(sizeof(__func__)) + $initial_value;"
)
initializers.add_hazardous(
    "retry_after_exception",
    block="static const long entry = (key < 0 ? throw @load(key) : @load(key)) + @load($number);",
)
initializers.add_hazardous("thread_local", block="static thread_local long entry = $initial_value;")
