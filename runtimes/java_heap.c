#include "runtimes/java_heap.h"

#include "base/each.h"

enum { DEEPEST_CLASS = 32, MOST_FIELDS = 1024, LONGEST_TEXT = 256 };
enum { HEADER_WORD = 8, COMPACT_CLASS_SHIFT = 42, ACC_STATIC = 8 };
/* Generational ZGC keeps its own bits below the address, and their number varies. */
enum { LEAST_COLOR_BITS = 13, MOST_COLOR_BITS = 16 };

typedef struct {
    bool is_on;
    uint64_t base;
    unsigned shift;
} Compression;

struct JavaHeap {
    const Hotspot *vm;
    Target *memory;
    Compression objects, classes;
    bool compact_headers, colored_pointers;
    GHashTable *offsets; /* "class name" -> the field's offset, or 0 */
};

JavaHeap *java_heap_open(const Hotspot *vm)
{
    const Compression objects = {
        hotspot_flag(vm, "UseCompressedOops"),
        address_value(hotspot_pointer(
            vm, NULL,
            "CompressedOops::_base CompressedOops::_narrow_oop._base Universe::_narrow_oop._base")),
        hotspot_u32(vm, NULL,
                    "CompressedOops::_shift CompressedOops::_narrow_oop._shift "
                    "Universe::_narrow_oop._shift")};
    Compression classes = {
        hotspot_flag(vm, "UseCompressedClassPointers"),
        address_value(hotspot_pointer(vm, NULL,
                                      "CompressedKlassPointers::_base "
                                      "CompressedKlassPointers::_narrow_klass._base "
                                      "Universe::_narrow_klass._base")),
        hotspot_u32(vm, NULL,
                    "CompressedKlassPointers::_shift CompressedKlassPointers::_narrow_klass._shift "
                    "Universe::_narrow_klass._shift")};
    JavaHeap *heap = g_new(JavaHeap, 1);
    *heap = (JavaHeap){vm,
                       hotspot_memory(vm),
                       objects,
                       classes,
                       hotspot_flag(vm, "UseCompactObjectHeaders"),
                       hotspot_flag(vm, "UseZGC"),
                       g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return heap;
}

void java_heap_free(JavaHeap *heap)
{
    g_hash_table_unref(heap->offsets);
    g_free(heap);
}

static Address past(Address start, uint64_t bytes)
{
    return start ? address_of(address_value(start) + bytes) : NULL;
}

static Address expand(Compression compression, uint64_t narrow)
{
    return narrow ? address_of(compression.base + (narrow << compression.shift % 32)) : NULL;
}

static Address class_of(const JavaHeap *heap, Address object)
{
    if (heap->compact_headers)
        return expand(heap->classes, target_read_u64(heap->memory, object) >> COMPACT_CLASS_SHIFT);
    const Address slot = past(object, HEADER_WORD);
    return heap->classes.is_on ? expand(heap->classes, target_read_u32(heap->memory, slot))
                               : address_of(target_read_u64(heap->memory, slot));
}

static char *symbol_text(const JavaHeap *heap, Address symbol)
{
    char text[LONGEST_TEXT];
    const size_t length = MIN(hotspot_u16(heap->vm, symbol, "Symbol::_length"), sizeof text);
    return length && target_read(heap->memory, hotspot_field(heap->vm, symbol, "Symbol::_body"),
                                 text, length)
               ? g_strndup(text, length)
               : NULL;
}

char *java_class_name(const JavaHeap *heap, Address object)
{
    char *name =
        symbol_text(heap, hotspot_pointer(heap->vm, class_of(heap, object), "Klass::_name"));
    return name ? g_strdelimit(name, "/", '.') : NULL;
}

Address java_root(const JavaHeap *heap, Address slot)
{
    const uint64_t pointer = target_read_u64(heap->memory, slot);
    for (int bits = LEAST_COLOR_BITS; heap->colored_pointers && bits <= MOST_COLOR_BITS; bits++) {
        g_autofree char *name = java_class_name(heap, address_of(pointer >> bits));
        if (name)
            return address_of(pointer >> bits);
    }
    return address_of(pointer);
}

typedef struct {
    uint32_t name; /* an index in the class's constants */
    uint32_t offset, access;
} FieldInfo;

/* Up to JDK 20, a field is six shorts. */
static void read_field_array(const JavaHeap *heap, Address klass, Address array, GArray *fields)
{
    enum { ACCESS, NAME, OFFSET_LOW = 4, OFFSET_HIGH, SHORTS, TAG_BITS = 2 };
    const unsigned count = hotspot_u16(heap->vm, klass, "InstanceKlass::_java_fields_count");
    const Address data = hotspot_field(heap->vm, array, "Array<u2>::_data");
    uint16_t info[SHORTS];
    for (size_t i = 0; i < MIN(count, MOST_FIELDS) &&
                       target_read(heap->memory, past(data, i * sizeof info), info, sizeof info);
         i++) {
        const uint32_t packed = (uint32_t)info[OFFSET_HIGH] << 16 | info[OFFSET_LOW];
        g_array_append_vals(fields, &(FieldInfo){info[NAME], packed >> TAG_BITS, info[ACCESS]}, 1);
    }
}

/* HotSpot's UNSIGNED5: up to five digits of base 64, each stored plus one. */
static uint32_t next_number(const JavaHeap *heap, Address *at)
{
    enum { MOST_BYTES = 5, DIGIT_BITS = 6, FIRST_CONTINUING = 192 };
    uint32_t number = 0;
    uint8_t byte = FIRST_CONTINUING;
    for (int i = 0;
         i < MOST_BYTES && byte >= FIRST_CONTINUING && target_read(heap->memory, *at, &byte, 1);
         i++, *at = past(*at, 1))
        number += (byte - 1U) << DIGIT_BITS * i;
    return number;
}

/* From JDK 21, fields are a stream of such numbers. Some flags each add one to their field. */
static void read_field_stream(const JavaHeap *heap, Address stream, GArray *fields)
{
    enum { INITIALIZED = 1, GENERIC = 4, CONTENDED = 16 };
    Address at = hotspot_field(heap->vm, stream, "Array<u1>::_data");
    const uint32_t count = next_number(heap, &at);
    next_number(heap, &at); /* how many more the JVM has injected */
    for (uint32_t i = 0; i < MIN(count, MOST_FIELDS); i++) {
        FieldInfo field = {.name = next_number(heap, &at)};
        next_number(heap, &at); /* its signature */
        field.offset = next_number(heap, &at);
        field.access = next_number(heap, &at);
        const uint32_t optional = next_number(heap, &at) & (INITIALIZED | GENERIC | CONTENDED);
        for (int left = __builtin_popcount(optional); left > 0; left--)
            next_number(heap, &at);
        g_array_append_val(fields, field);
    }
}

/* 0 unless this very class declares it. */
static uint32_t declared_offset(const JavaHeap *heap, Address klass, const char *name)
{
    const Hotspot *vm = heap->vm;
    g_autoptr(GArray) fields = g_array_new(false, false, sizeof(FieldInfo));
    const Address array = hotspot_pointer(vm, klass, "InstanceKlass::_fields");
    if (array)
        read_field_array(heap, klass, array, fields);
    else
        read_field_stream(heap, hotspot_pointer(vm, klass, "InstanceKlass::_fieldinfo_stream"),
                          fields);
    const Address constants = past(hotspot_pointer(vm, klass, "InstanceKlass::_constants"),
                                   hotspot_type_size(vm, "ConstantPool"));
    EACH (const FieldInfo, field, fields) {
        const Address slot = past(constants, field->name * sizeof(uint64_t));
        g_autofree char *found = symbol_text(heap, address_of(target_read_u64(heap->memory, slot)));
        if (!found)
            break; /* it is no class */
        if (!(field->access & ACC_STATIC) && g_str_equal(found, name))
            return field->offset;
    }
    return 0;
}

static Address field_of(const JavaHeap *heap, Address object, const char *name)
{
    Address klass = class_of(heap, object);
    g_autofree char *key = g_strdup_printf("%p %s", (const void *)klass, name);
    gpointer known;
    uint32_t offset = 0;
    if (g_hash_table_lookup_extended(heap->offsets, key, NULL, &known)) {
        offset = GPOINTER_TO_UINT(known);
    } else {
        for (int depth = 0; klass && depth < DEEPEST_CLASS; depth++) {
            offset = declared_offset(heap, klass, name) ?: offset;
            klass = hotspot_pointer(heap->vm, klass, "Klass::_super");
        }
        g_hash_table_insert(heap->offsets, g_steal_pointer(&key), GUINT_TO_POINTER(offset));
    }
    return offset ? past(object, offset) : NULL;
}

Address java_object_field(const JavaHeap *heap, Address object, const char *name)
{
    const Address slot = field_of(heap, object, name);
    return heap->objects.is_on ? expand(heap->objects, target_read_u32(heap->memory, slot))
                               : java_root(heap, slot);
}

uint32_t java_int_field(const JavaHeap *heap, Address object, const char *name)
{
    return target_read_u32(heap->memory, field_of(heap, object, name));
}

/* Returns how many bytes it has read. */
static size_t read_array(const JavaHeap *heap, Address array, size_t unit, void *to, size_t room)
{
    const size_t class_bytes = heap->compact_headers ? 0 : heap->classes.is_on ? 4 : 8;
    const Address length = past(array, HEADER_WORD + class_bytes);
    const size_t size = MIN(target_read_u32(heap->memory, length) * unit, room);
    /* Before JDK 23, the elements start at a whole word. */
    const bool is_padded =
        class_bytes == 8 && !hotspot_field(heap->vm, NULL, "CompressedOops::_base");
    return target_read(heap->memory, past(length, is_padded ? 8 : 4), to, size) ? size : 0;
}

char *java_string(const JavaHeap *heap, Address string)
{
    const Address coder = field_of(heap, string, "coder"); /* JDK 8 has none, and holds chars */
    uint8_t is_wide = true;
    if (coder && !target_read(heap->memory, coder, &is_wide, sizeof is_wide))
        return NULL;
    gunichar2 units[LONGEST_TEXT];
    const size_t size = read_array(heap, java_object_field(heap, string, "value"),
                                   coder ? 1 : sizeof *units, units, sizeof units);
    if (size == 0)
        return NULL;
    glong items;
    if (is_wide)
        return g_utf16_to_utf8(units, (glong)(size / sizeof *units), &items, NULL, NULL);
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < size; i++)
        g_string_append_unichar(text, ((const uint8_t *)units)[i]);
    return g_string_free(text, false);
}
