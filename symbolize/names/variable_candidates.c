#include "symbolize/names/variable_candidates.h"

#include "base/each.h"
#include "symbolize/elf/module_private.h"
#include "symbolize/source/debug_info.h"

#include <gelf.h>
#include <string.h>

bool ends_with_parts(const char *text, const char *separator, const char *tail)
{
    g_autofree char *separated = g_strconcat(separator, tail, NULL);
    return g_str_equal(text, tail) || g_str_has_suffix(text, separated);
}

static void describe_from_debug_info(VariableCandidate *candidate, const char *identifier)
{
    const StaticVariable *variable =
        static_variable_at(candidate->module, candidate->extent.offset);
    if (!variable)
        return;
    Dwarf_Die die = variable->die, unit;
    candidate->variable = variable;
    candidate->line = (int)die_number(&die, DW_AT_decl_line, 0);
    /* A static in a header exists once for each unit, so the unit tells them apart. */
    const char *file = die_name(dwarf_diecu(&die, &unit, NULL, NULL));
    if (!*file || *file == '<')
        file = debug_info_file(&die, DW_AT_decl_file);
    if (file)
        candidate->file = file;
    if (g_str_equal(die_name(&die), identifier)) {
        g_free(candidate->name);
        candidate->name = g_strdup(die_qualified_name(&die));
    }
}

static void consider(GArray *candidates, VariableCandidate candidate, const char *symbol,
                     const char *identifier)
{
    g_autofree char *unversioned = g_strndup(symbol, strcspn(symbol, "@"));
    g_autofree char *name = static_symbol_name(unversioned);
    const bool compiler_made = g_str_has_prefix(symbol, "_ZG") || g_str_has_prefix(symbol, "_ZT");
    if (compiler_made || !ends_with_parts(name, "::", identifier))
        return;
    EACH (const VariableCandidate, other, candidates)
        if (other->extent.offset == candidate.extent.offset &&
            other->thread_local == candidate.thread_local)
            return;
    candidate.name = g_steal_pointer(&name);
    if (!candidate.thread_local)
        describe_from_debug_info(&candidate, identifier);
    g_array_append_val(candidates, candidate);
}

static void search_table(GArray *candidates, Module *module, Elf *elf, uint32_t table,
                         const char *identifier)
{
    GElf_Shdr header = {0};
    Elf_Scn *section = NULL;
    while ((section = elf_nextscn(elf, section)) &&
           !(gelf_getshdr(section, &header) && header.sh_type == table))
        continue;
    Elf_Data *data = elf_getdata(section, NULL);
    const char *source = NULL;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        const int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FILE && type != STT_OBJECT && type != STT_TLS) ||
            symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (type == STT_FILE) {
            source = name && *name ? name : NULL;
        } else if (name && symbol.st_size > 0 && strstr(name, identifier)) {
            const bool local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
            consider(candidates,
                     (VariableCandidate){.module = module,
                                         .extent = {symbol.st_value, symbol.st_size},
                                         .file = local && source ? source : module_path(module),
                                         .thread_local = type == STT_TLS},
                     name, identifier);
        }
    }
}

static void clear_candidate(void *candidate)
{
    g_free(((VariableCandidate *)candidate)->name);
}

GArray *candidates_named(Module *module, const char *identifier)
{
    GArray *candidates = g_array_new(false, false, sizeof(VariableCandidate));
    g_array_set_clear_func(candidates, clear_candidate);
    search_table(candidates, module, debug_info_symbols(module)->elf, SHT_SYMTAB, identifier);
    search_table(candidates, module, module->elf, SHT_DYNSYM, identifier);
    return candidates;
}
