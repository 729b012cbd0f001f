/* A module's ELF symbols, by name and by address. Each index is built on first use, in one pass. */
#include "symbolize/elf/module_private.h"

#include "base/each.h"

#include <gelf.h>
#include <string.h>

enum { VERSION_HIDDEN = 0x8000, GNU_HASH_HEADER_WORDS = 4 };
enum { FIRST_BLOCK_BITS = 11, BITS_A_LEVEL = 4, LEVELS = 8 };

typedef struct {
    const Elf64_Sym *entries;
    size_t count;
    const char *names;
    size_t names_size;
} SymbolTable;

typedef struct {
    const uint32_t *buckets, *chains;
    uint32_t bucket_count, first_symbol;
    size_t chain_count;
} GnuHash;

/* Symbols chained by the block where they start, at the first level whose blocks are as long as
 * they are. Numbers count from 1, through both tables. */
typedef struct {
    uint32_t *chains, *next;
    size_t chain_count;
    int levels;
} AddressIndex;

typedef struct Symbols {
    SymbolTable dynamic, full;
    GnuHash hash;
    const uint16_t *versions; /* of the dynamic symbols; may be NULL */
    uint16_t *initials;       /* of each name in the full table */
    GHashTable *by_initials;  /* an index by name for each, as most are never asked about */
    GHashTable *imports;
    GHashTable *by_prefix; /* see module_functions_starting() */
    AddressIndex by_address;
} Symbols;

/* As many aligned elements as lie between a dynamic entry's address and the end of its segment. */
static const void *dynamic_array(const Module *module, int64_t tag, size_t element, size_t *count)
{
    const uint64_t offset = module_dynamic_value(module, tag);
    size_t size = 0;
    const uint8_t *bytes = offset ? module_bytes(module, offset, &size) : NULL;
    const bool usable = bytes && (uintptr_t)bytes % MIN(element, sizeof(uint64_t)) == 0;
    *count = usable ? size / element : 0;
    return usable ? bytes : NULL;
}

static GnuHash read_gnu_hash(const Module *module)
{
    size_t count;
    const uint32_t *words = dynamic_array(module, DT_GNU_HASH, sizeof *words, &count);
    if (count < GNU_HASH_HEADER_WORDS)
        return (GnuHash){0};
    const size_t buckets = GNU_HASH_HEADER_WORDS + 2 * (size_t)words[2];
    const size_t chains = buckets + words[0];
    if (chains > count)
        return (GnuHash){0};
    return (GnuHash){words + buckets, words + chains, words[0], words[1], count - chains};
}

static bool chain_goes_on(const GnuHash *hash, size_t symbol)
{
    const size_t link = symbol - hash->first_symbol;
    return link < hash->chain_count && !(hash->chains[link] & 1);
}

static size_t count_dynamic_symbols(const Module *module, const GnuHash *hash)
{
    Elf64_Shdr section;
    if (module_section(module, SHT_DYNSYM, NULL, &section))
        return section.sh_size / sizeof(Elf64_Sym);
    size_t count;
    const uint32_t *old_hash = dynamic_array(module, DT_HASH, sizeof *old_hash, &count);
    if (count >= 2)
        return old_hash[1];
    size_t last = 0;
    for (size_t i = 0; i < hash->bucket_count; i++)
        last = MAX(last, hash->buckets[i]);
    while (chain_goes_on(hash, last))
        last++;
    return MAX(last + 1, hash->first_symbol);
}

static SymbolTable checked(SymbolTable table)
{
    const bool sound = table.entries && (uintptr_t)table.entries % _Alignof(Elf64_Sym) == 0 &&
                       table.count < G_MAXINT32 && table.names && table.names_size > 0 &&
                       table.names[table.names_size - 1] == '\0';
    return sound ? table : (SymbolTable){0};
}

static SymbolTable read_dynamic_table(const Module *module, const GnuHash *hash)
{
    SymbolTable table;
    table.entries = dynamic_array(module, DT_SYMTAB, sizeof(Elf64_Sym), &table.count);
    table.names = dynamic_array(module, DT_STRTAB, 1, &table.names_size);
    const size_t count = count_dynamic_symbols(module, hash);
    const size_t names_size = module_dynamic_value(module, DT_STRSZ);
    table.count = MIN(table.count, count);
    table.names_size = MIN(table.names_size, names_size);
    return checked(table);
}

static SymbolTable read_full_table(const Module *module)
{
    Elf64_Shdr entries, names;
    if (!module->native || !module_section(module, SHT_SYMTAB, NULL, &entries) ||
        !gelf_getshdr(elf_getscn(module->elf, entries.sh_link), &names))
        return (SymbolTable){0};
    return checked((SymbolTable){module_file_bytes(module, entries.sh_offset, entries.sh_size),
                                 entries.sh_size / sizeof(Elf64_Sym),
                                 module_file_bytes(module, names.sh_offset, names.sh_size),
                                 names.sh_size});
}

static void free_symbols(void *data)
{
    Symbols *symbols = data;
    g_clear_pointer(&symbols->by_initials, g_hash_table_unref);
    g_clear_pointer(&symbols->imports, g_hash_table_unref);
    g_clear_pointer(&symbols->by_prefix, g_hash_table_unref);
    g_free(symbols->initials);
    g_free(symbols->by_address.chains);
    g_free(symbols->by_address.next);
    g_free(symbols);
}

static Symbols *symbols_of(Module *module)
{
    if (module->symbols)
        return module->symbols;
    Symbols *symbols = module->symbols = g_new0(Symbols, 1);
    module_on_free(module, free_symbols, symbols);
    symbols->hash = read_gnu_hash(module);
    symbols->dynamic = read_dynamic_table(module, &symbols->hash);
    symbols->full = read_full_table(module);
    size_t count;
    const uint16_t *versions = dynamic_array(module, DT_VERSYM, sizeof *versions, &count);
    symbols->versions = count >= symbols->dynamic.count ? versions : NULL;
    return symbols;
}

static const char *name_in(const SymbolTable *table, const Elf64_Sym *symbol)
{
    return symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}

static const char *without_version(const char *name)
{
    const char *version = strchr(name, '@');
    if (!version)
        return name;
    g_autofree char *bare = g_strndup(name, (size_t)(version - name));
    return g_intern_string(bare);
}

static bool is_definition(const Elf64_Sym *symbol)
{
    const int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           (type == STT_FUNC || type == STT_OBJECT || (type == STT_NOTYPE && symbol->st_size));
}

static bool is_local(const Elf64_Sym *symbol)
{
    return ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
}

static bool has_old_version(const Symbols *symbols, size_t dynamic_index)
{
    return symbols->versions && symbols->versions[dynamic_index] & VERSION_HIDDEN;
}

static uint16_t initials_of(const char *name)
{
    return name[0] ? (uint16_t)((uint8_t)name[0] << 8 | (uint8_t)name[1]) : 0;
}

static const Elf64_Sym *find_exported(const Symbols *symbols, const char *name)
{
    const GnuHash *hash = &symbols->hash;
    if (hash->bucket_count == 0)
        return NULL;
    uint32_t code = 5381;
    for (const char *at = name; *at; at++)
        code = code * 33 + (uint8_t)*at;
    for (size_t i = hash->buckets[code % hash->bucket_count]; i && i < symbols->dynamic.count;
         i++) {
        const Elf64_Sym *symbol = &symbols->dynamic.entries[i];
        if (is_definition(symbol) && !has_old_version(symbols, i) &&
            strcmp(name, name_in(&symbols->dynamic, symbol)) == 0)
            return symbol;
        if (!chain_goes_on(hash, i))
            break;
    }
    return NULL;
}

static void index_name(GHashTable *index, const SymbolTable *table, size_t i)
{
    const Elf64_Sym *symbol = &table->entries[i];
    const char *name = name_in(table, symbol);
    const char *version = strchr(name, '@');
    if (is_definition(symbol) && (!version || version[1] == '@'))
        g_hash_table_insert(index, (char *)without_version(name), (Elf64_Sym *)symbol);
}

/* Later entries win, and ELF puts global symbols after local ones. */
static GHashTable *index_names(const Symbols *symbols, uint16_t initials)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < symbols->full.count; i++)
        if (symbols->initials[i] == initials)
            index_name(index, &symbols->full, i);
    const SymbolTable *dynamic = &symbols->dynamic;
    for (size_t i = 0; symbols->hash.bucket_count == 0 && i < dynamic->count; i++)
        if (!has_old_version(symbols, i) &&
            initials_of(name_in(dynamic, &dynamic->entries[i])) == initials)
            index_name(index, dynamic, i);
    return index;
}

static const Elf64_Sym *find_unhashed(Symbols *symbols, const char *name)
{
    if (!symbols->by_initials) {
        symbols->by_initials =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
        symbols->initials = g_new(uint16_t, symbols->full.count);
        for (size_t i = 0; i < symbols->full.count; i++)
            symbols->initials[i] = initials_of(name_in(&symbols->full, &symbols->full.entries[i]));
    }
    void *key = GUINT_TO_POINTER(initials_of(name));
    GHashTable *index = g_hash_table_lookup(symbols->by_initials, key);
    if (!index) {
        index = index_names(symbols, initials_of(name));
        g_hash_table_insert(symbols->by_initials, key, index);
    }
    return g_hash_table_lookup(index, name);
}

bool module_has_symbol_table(const Module *module)
{
    Elf64_Shdr section;
    return module_section(module, SHT_SYMTAB, NULL, &section);
}

bool module_find_symbol(Module *module, const char *name, Extent *extent)
{
    Symbols *symbols = symbols_of(module);
    const Elf64_Sym *symbol = find_exported(symbols, name);
    if (!symbol)
        symbol = find_unhashed(symbols, name);
    if (symbol && extent)
        *extent = (Extent){symbol->st_value, symbol->st_size};
    return symbol != NULL;
}

bool module_exports(Module *module, const char *name)
{
    return find_exported(symbols_of(module), name) != NULL;
}

bool module_defines(Module *module, const char *name)
{
    return module_exports(module, name) ||
           (module_has_symbol_table(module) && module_find_symbol(module, name, NULL));
}

GArray *module_functions_where(Module *module, bool (*test)(const char *name, const void *context),
                               const void *context)
{
    const Symbols *symbols = symbols_of(module);
    const SymbolTable *tables[] = {&symbols->dynamic, &symbols->full};
    GArray *functions = g_array_new(false, false, sizeof(NamedFunction));
    for (size_t t = 0; t < G_N_ELEMENTS(tables); t++)
        for (size_t i = 0; i < tables[t]->count; i++) {
            const Elf64_Sym *symbol = &tables[t]->entries[i];
            const NamedFunction function = {name_in(tables[t], symbol),
                                            {symbol->st_value, symbol->st_size},
                                            ELF64_ST_BIND(symbol->st_info) == STB_WEAK,
                                            is_local(symbol)};
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && is_definition(symbol) &&
                test(function.name, context))
                g_array_append_val(functions, function);
        }
    return functions;
}

static bool has_prefix(const char *name, const void *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

const GArray *module_functions_starting(Module *module, const char *prefix)
{
    Symbols *symbols = symbols_of(module);
    if (!symbols->by_prefix)
        symbols->by_prefix =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
    GArray *functions = g_hash_table_lookup(symbols->by_prefix, prefix);
    if (!functions)
        g_hash_table_insert(symbols->by_prefix, (char *)prefix,
                            functions = module_functions_where(module, has_prefix, prefix));
    return functions;
}

bool module_imports(Module *module, const char *name)
{
    Symbols *symbols = symbols_of(module);
    if (!symbols->imports) {
        const SymbolTable *table = &symbols->dynamic;
        symbols->imports = g_hash_table_new(g_str_hash, g_str_equal);
        for (size_t i = 1; i < table->count; i++)
            if (table->entries[i].st_shndx == SHN_UNDEF)
                g_hash_table_add(symbols->imports, (char *)name_in(table, &table->entries[i]));
    }
    return g_hash_table_contains(symbols->imports, name);
}

static const char *import_bound_to(Module *module, int64_t tag, int64_t size_tag, uint64_t slot)
{
    const SymbolTable *table = &symbols_of(module)->dynamic;
    size_t count;
    const Elf64_Rela *relocations = dynamic_array(module, tag, sizeof *relocations, &count);
    count = MIN(count, module_dynamic_value(module, size_tag) / sizeof *relocations);
    for (size_t i = 0; i < count; i++) {
        const size_t symbol = ELF64_R_SYM(relocations[i].r_info);
        if (relocations[i].r_offset == slot && symbol > 0 && symbol < table->count)
            return name_in(table, &table->entries[symbol]);
    }
    return NULL;
}

const char *module_import_called_at(Module *module, uint64_t offset)
{
    uint64_t callee;
    return module->native && code_follows_call(module_code(module), offset + 1, &callee) && callee
               ? module_import_at(module, callee)
               : NULL;
}

const char *module_import_at(Module *module, uint64_t stub)
{
    uint64_t slot;
    if (!code_is_stub(module_code(module), stub, &slot))
        return NULL;
    const char *name = import_bound_to(module, DT_JMPREL, DT_PLTRELSZ, slot);
    return name ? name : import_bound_to(module, DT_RELA, DT_RELASZ, slot);
}

static bool is_dynamic(const Symbols *symbols, uint32_t number)
{
    return number <= symbols->dynamic.count;
}

static const Elf64_Sym *numbered(const Symbols *symbols, uint32_t number)
{
    return is_dynamic(symbols, number)
               ? &symbols->dynamic.entries[number - 1]
               : &symbols->full.entries[number - 1 - symbols->dynamic.count];
}

static const char *name_of(const Symbols *symbols, uint32_t number)
{
    return name_in(is_dynamic(symbols, number) ? &symbols->dynamic : &symbols->full,
                   numbered(symbols, number));
}

static int block_bits(int level)
{
    return FIRST_BLOCK_BITS + level * BITS_A_LEVEL;
}

static uint32_t *chain_of(const AddressIndex *index, int level, uint64_t block)
{
    return &index->chains[(block + (uint64_t)level * 0x9e3779b1) & (index->chain_count - 1)];
}

static void index_addresses(Symbols *symbols)
{
    AddressIndex *index = &symbols->by_address;
    const size_t count = symbols->dynamic.count + symbols->full.count;
    index->chain_count = (size_t)1 << g_bit_storage(count / 4);
    index->chains = g_new0(uint32_t, index->chain_count);
    index->next = g_new(uint32_t, count + 1);
    for (uint32_t number = 1; number <= count; number++) {
        const Elf64_Sym *symbol = numbered(symbols, number);
        if (!is_definition(symbol) || symbol->st_size == 0)
            continue;
        int level = 0;
        while (level < LEVELS - 1 && symbol->st_size >> block_bits(level))
            level++;
        uint32_t *chain = chain_of(index, level, symbol->st_value >> block_bits(level));
        index->levels = MAX(index->levels, level + 1);
        index->next[number] = *chain;
        *chain = number;
    }
}

/* The numbers of the symbols that cover an offset and start closest to it. Any may be repeated. */
static GArray *symbols_covering(Symbols *symbols, uint64_t offset)
{
    const AddressIndex *index = &symbols->by_address;
    if (!index->chains)
        index_addresses(symbols);
    GArray *found = g_array_new(false, false, sizeof(uint32_t));
    uint64_t closest = 0;
    for (int i = 0; i < 2 * index->levels; i++) {
        const int level = i / 2, blocks_back = i % 2;
        for (uint32_t number =
                 *chain_of(index, level, (offset >> block_bits(level)) - (uint64_t)blocks_back);
             number; number = index->next[number]) {
            const Elf64_Sym *symbol = numbered(symbols, number);
            if (symbol->st_value > offset || offset - symbol->st_value >= symbol->st_size ||
                symbol->st_value < closest)
                continue;
            if (symbol->st_value > closest)
                g_array_set_size(found, 0);
            closest = symbol->st_value;
            g_array_append_val(found, number);
        }
    }
    return found;
}

/* Lowest for the alias that a programmer would have written. */
static size_t obscurity(const Symbols *symbols, uint32_t number)
{
    const char *name = name_of(symbols, number);
    const bool old = is_dynamic(symbols, number) && has_old_version(symbols, number - 1);
    const bool local = is_local(numbered(symbols, number));
    /* musl's thrd_ and mtx_ aliases are shorter, but less often the ones called. */
    const bool posix = g_str_has_prefix(name, "pthread_");
    return strspn(name, "_") << 24 | (size_t)local << 22 | (size_t)old << 21 |
           (size_t)!posix << 20 | strnlen(name, 1 << 16);
}

const char *module_symbol_at(Module *module, uint64_t offset, Extent *extent)
{
    Symbols *symbols = symbols_of(module);
    g_autoptr(GArray) found = symbols_covering(symbols, offset);
    uint32_t best = 0;
    EACH (const uint32_t, number, found)
        if (*name_of(symbols, *number) &&
            (!best || obscurity(symbols, *number) < obscurity(symbols, best)))
            best = *number;
    if (!best)
        return NULL;
    if (extent)
        *extent = (Extent){numbered(symbols, best)->st_value, numbered(symbols, best)->st_size};
    return without_version(name_of(symbols, best));
}

/* A file symbol heads the local symbols that came from it. */
const char *module_alias_source(Module *module, const SymbolAlias *alias)
{
    const Symbols *symbols = symbols_of(module);
    if (!is_local(numbered(symbols, alias->number)))
        return NULL;
    for (uint32_t number = alias->number; !is_dynamic(symbols, number); number--)
        if (ELF64_ST_TYPE(numbered(symbols, number)->st_info) == STT_FILE)
            return name_of(symbols, number);
    return NULL;
}

GArray *module_aliases_at(Module *module, uint64_t offset)
{
    Symbols *symbols = symbols_of(module);
    g_autoptr(GArray) found = symbols_covering(symbols, offset);
    GArray *aliases = g_array_new(false, false, sizeof(SymbolAlias));
    EACH (const uint32_t, number, found) {
        const SymbolAlias alias = {without_version(name_of(symbols, *number)), *number};
        g_array_append_val(aliases, alias);
    }
    return aliases;
}
