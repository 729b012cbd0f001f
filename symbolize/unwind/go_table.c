#include "symbolize/unwind/go_table.h"

#include "base/each.h"
#include "base/lower_bound.h"
#include "symbolize/elf/module_private.h"

#include <string.h>

static const uint32_t GO_1_18 = 0xfffffff0, GO_1_20 = 0xfffffff1;

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2, LONGEST_VARINT = 5 };
/* Words of runtime.moduledata. */
enum { DATA_NAMES = 1, DATA_TEXT = 22, DATA_WORDS };

/* runtime.pcHeader. The last five are relative to it. */
typedef struct {
    uint32_t magic;
    uint8_t padding[2], instruction_unit, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions;
} Header;

typedef struct {
    uint32_t entry, record;
} IndexEntry;

/* How runtime._func starts. */
typedef struct {
    uint32_t entry, name, arguments, defer_return, frame_sizes, files, lines, data_count, unit;
} Record;

typedef struct {
    Header header;
    const uint8_t *bytes; /* NULL if the module has no table */
    size_t size;
} Table;

static bool read_at(const Table *table, uint64_t at, void *to, size_t size)
{
    if (at > table->size || size > table->size - at)
        return false;
    memcpy(to, table->bytes + at, size);
    return true;
}

static bool open_table(const uint8_t *bytes, size_t size, Table *table)
{
    const Header *header = &table->header;
    *table = (Table){.bytes = bytes, .size = size};
    return read_at(table, 0, &table->header, sizeof *header) &&
           (header->magic == GO_1_18 || header->magic == GO_1_20) && !header->padding[0] &&
           !header->padding[1] && header->pointer_size == sizeof(uint64_t) &&
           header->names < header->values && header->values < header->functions &&
           header->functions < size &&
           header->function_count < (size - header->functions) / sizeof(IndexEntry);
}

/* From Go 1.26, only the moduledata that points to the header says where the code starts. */
static uint64_t find_text(const Module *module, uint64_t header, uint64_t names)
{
    EACH (const Elf64_Phdr, segment, module->segments) {
        size_t size = 0;
        const uint8_t *bytes = segment->p_type == PT_LOAD && segment->p_flags & PF_W
                                   ? module_bytes(module, segment->p_vaddr, &size)
                                   : NULL;
        const uint64_t start[] = {header, [DATA_NAMES] = header + names};
        const uint8_t *found = bytes ? memmem(bytes, size, start, sizeof start) : NULL;
        uint64_t words[DATA_WORDS];
        if (found && (size_t)(bytes + size - found) >= sizeof words) {
            memcpy(words, found, sizeof words);
            return words[DATA_TEXT];
        }
    }
    return 0;
}

/* A C linker may merge the table into another section. */
static bool search_segment(const Module *module, uint64_t offset, Table *table)
{
    size_t size;
    const uint8_t *bytes = module_bytes(module, offset, &size);
    for (size_t at = -offset % sizeof(uint64_t); at < size; at += sizeof(uint64_t)) {
        if ((bytes[at] & ~1U) != (GO_1_18 & 0xff) || !open_table(bytes + at, size - at, table))
            continue;
        Header *header = &table->header;
        header->text = header->text ?: find_text(module, offset + at, header->names);
        if (module_has_code_at(module, header->text))
            return true;
    }
    return false;
}

static Table find_table(Module *module)
{
    Table table;
    Elf64_Shdr section;
    if (!module_is_native(module) || !module_is_go(module))
        return (Table){0};
    if (module_section(module, SHT_PROGBITS, ".gopclntab", &section))
        return search_segment(module, section.sh_addr, &table) ? table : (Table){0};
    EACH (const Elf64_Phdr, segment, module->segments)
        if (segment->p_type == PT_LOAD && search_segment(module, segment->p_vaddr, &table))
            return table;
    return (Table){0};
}

static GHashTable *tables; /* by Module */

static void forget_table(void *module)
{
    g_hash_table_remove(tables, module);
}

static const Table *table_of(Module *module)
{
    if (!tables)
        tables = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Table *table = g_hash_table_lookup(tables, module);
    if (!table) {
        table = g_new(Table, 1);
        *table = find_table(module);
        g_hash_table_insert(tables, module, table);
        module_on_free(module, forget_table, module);
    }
    return table;
}

static IndexEntry index_entry(const Table *table, size_t number)
{
    IndexEntry entry = {0};
    read_at(table, table->header.functions + number * sizeof entry, &entry, sizeof entry);
    return entry;
}

/* 0 past the table's end, which also ends a list of values. */
static uint32_t read_varint(const Table *table, uint64_t *at)
{
    uint32_t value = 0;
    uint8_t byte = 0x80;
    for (int i = 0; i < LONGEST_VARINT && byte & 0x80 && read_at(table, (*at)++, &byte, 1); i++)
        value |= (uint32_t)(byte & 0x7f) << 7 * i;
    return value;
}

/* A list is of pairs: a change of value in zigzag form, and how much code has the new value. */
static bool value_at(const Table *table, uint32_t list, uint64_t distance, uint32_t *value)
{
    uint64_t at = table->header.values + list, covered = 0;
    *value = UINT32_MAX;
    for (uint32_t change; list && (change = read_varint(table, &at));) {
        *value += change & 1 ? ~(change >> 1) : change >> 1;
        covered += (uint64_t)read_varint(table, &at) * table->header.instruction_unit;
        if (distance < covered)
            return *value <= INT32_MAX;
    }
    return false;
}

static const char *name_at(const Table *table, uint64_t at)
{
    return at < table->size && memchr(table->bytes + at, '\0', table->size - at)
               ? (const char *)table->bytes + at
               : NULL;
}

bool go_function_at(Place place, GoFunction *function)
{
    const Table *table = place.module ? table_of(place.module) : NULL;
    if (!table || !table->bytes)
        return false;
    const Header *header = &table->header;
    const uint64_t pc = place.offset - header->text;
    /* One more entry marks the end of the last function. */
    const size_t next =
        LOWER_BOUND(i, header->function_count + 1, index_entry(table, i).entry <= pc);
    if (next == 0 || next > header->function_count)
        return false;
    const uint64_t at = header->functions + index_entry(table, next - 1).record;
    /* The flags follow the function's id, and from Go 1.20 its first line too. */
    const uint64_t flags_at = at + sizeof(Record) + (header->magic == GO_1_20 ? 4 : 0) + 1;
    Record record;
    uint8_t flags;
    if (!read_at(table, at, &record, sizeof record) || !read_at(table, flags_at, &flags, 1))
        return false;
    function->name = name_at(table, header->names + record.name);
    function->is_outermost = flags & (FLAG_TOP_FRAME | FLAG_WRITES_SP);
    return function->name &&
           value_at(table, record.frame_sizes, pc - record.entry, &function->frame_size);
}

/* The runtime, and the packages that lie between a program's call and the kernel. */
static bool is_library_name(const char *name)
{
    static const char *const prefixes[] = {
        "runtime.", "runtime/", "internal/", "syscall.", "sync.",  "time.", "os.",
        "os/",      "io.",      "io/",       "net.",     "bufio.", "fmt.",  "golang.org/x/sys/"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(name, prefixes[i]))
            return true;
    return false;
}

void go_describe_frame(Place place, Frame *frame)
{
    GoFunction function;
    if (!go_function_at(place, &function))
        return;
    frame->function = frame->function ?: g_intern_string(function.name);
    frame->library = is_library_name(frame->function);
}
