"""Classes with implicit special members. Each program prints their layout, traits and order of calls."""

from tests.integration.differential.templates import ConstructFamily

implicit_members = ConstructFamily(
    "special_members",
    11,
    header="""
        struct @Handle {
          int id;
          $handle_members
          ~@Handle() $destructor_specifier {
            if (id) {
              $trace("flush", $number);
              $trace("destroy", id);
            }
          }
        };
        $declarations
        void @fill(@Record &record, int key);
        void @print_traits();
    """,
    handle_members="""
        @Handle() noexcept : id(0) {}
        @Handle(const @Handle &other) noexcept : id(other.id) { $trace("copy", id); }
        @Handle(@Handle &&other) noexcept : id(other.id) { other.id = 0; $trace("move", id); }
    """,
    destructor_specifier="",
    definitions="""
        $opaque void @fill(@Record &record, int key) {
          record.first.id = key;
          record.second.id = $number;
          record.third.id = 100;
        }
        struct @Derived : $inspected { char tag; };
        $opaque void @print_traits() {
          typedef $inspected Type;
          extern Type &@get_instance() noexcept;
          static const long traits[] = {
              sizeof(Type), alignof(Type), sizeof(@Derived), __is_aggregate(Type), __is_pod(Type),
              __is_standard_layout(Type), __is_trivially_copyable(Type), __is_trivially_constructible(Type),
              __is_constructible(Type), __is_constructible(Type, const Type &),
              __is_constructible(Type, Type &&),
              __is_nothrow_constructible(Type), __is_nothrow_constructible(Type, Type &&),
              __is_assignable(Type &, const Type &), __is_assignable(Type &, Type &&),
              noexcept(@get_instance().~Type()),
          };
          for (long trait : traits)
            $trace("trait", trait);
          $before
        }
    """,
    inspected="@Record",
    construction="@Record record;",
    move="@Record moved(static_cast<@Record &&>(record));\n@fill(moved, key + 1);",
    caller="""
        if (!key)
          @print_traits();
        $construction
        @fill(record, key);
        $after
        return record.first.id + $number;
    """,
)
CLASS_WITH_CONSTRUCTOR = """
    class @Record {
    public:
      explicit @Record(int key = 0) : flags(key) {}
      @Handle first, second, third;
      char flags;
    };
"""
implicit_members.add_safe("constructor", declarations=CLASS_WITH_CONSTRUCTOR)
implicit_members.add_safe("constructor_and_move", declarations=CLASS_WITH_CONSTRUCTOR, after="$move")
implicit_members.add_safe(
    "constructor_and_copy",
    declarations=CLASS_WITH_CONSTRUCTOR,
    after="@Record copy(record);\n@fill(copy, 1);",
)
implicit_members.add_hazardous("aggregate", declarations="struct @Record { @Handle first, second, third; };")
implicit_members.add_hazardous(
    "aggregate_initialization",
    declarations="struct @Record { long size; @Handle first, second, third; char flags; };",
    before='@Record record = {$number, {}, {}, {}, 1};\n$trace("size", record.size);',
    construction="@Record record{};",
    after="$move",
)
implicit_members.add_hazardous(
    "value_initialization",
    declarations="struct @Record { @Handle first, second, third; long count; };",
    construction='@Record record = @Record();\n$trace("count", record.count);',
)
implicit_members.add_hazardous(
    "tail_padding_of_template",
    declarations="""
        template <class T> struct @Triple { T first, second, third; char flags; };
        typedef @Triple<@Handle> @Record;
    """,
    inspected="@Triple<long>",
    before='@Derived derived;\n$trace("offset", &derived.tag - reinterpret_cast<char *>(&derived));',
)
implicit_members.add_hazardous(
    "trivial_instantiation",
    declarations="""
        template <class T> struct @Triple {
          @Triple() : first(), second(), third() {}
          T first, second, third;
        };
        typedef @Triple<@Handle> @Record;
    """,
    inspected="@Triple<short>",
    after="$move",
)
implicit_members.add_hazardous(
    "tail_padded_base",
    declarations="""
        struct @Base { long size; char flags; };
        struct @Record : @Base { char kind; @Handle first, second, third; };
    """,
    before='@Record record;\n$trace("offset", &record.kind - reinterpret_cast<char *>(&record));',
)
implicit_members.add_hazardous(
    "move_only",
    declarations=CLASS_WITH_CONSTRUCTOR,
    handle_members='@Handle() : id(0) {}\n@Handle(@Handle &&other) : id(other.id) { $trace("move", id); }',
    after="$move",
)
implicit_members.add_hazardous(
    "copy_from_non_const",
    declarations=CLASS_WITH_CONSTRUCTOR,
    handle_members='@Handle() : id(0) {}\n@Handle(@Handle &other) : id(other.id++) { $trace("copy", id); }',
    after="@Record copy(record);\n@fill(copy, 1);",
)
implicit_members.add_hazardous(
    "throwing_destructor", declarations=CLASS_WITH_CONSTRUCTOR, destructor_specifier="noexcept(false)"
)
implicit_members.add_hazardous(
    "const_member",
    declarations="struct @Record { @Handle first, second, third; const int version = $number; };",
    after="$move",
)
implicit_members.add_hazardous(
    "conditional_member",
    declarations="""
        struct @Pin { @Pin() {} @Pin(const @Pin &) = delete; };
        struct @Record {
          @Record() {}
          @Handle first, second, third;
        $if_configuration
          @Pin pin;
        #endif
        };
    """,
)
