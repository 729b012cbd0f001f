#include "symbolize/names/variables.h"

#include "base/each.h"
#include "symbolize/names/variable_candidates.h"
#include "symbolize/source/debug_info.h"

#include <string.h>

enum { MAX_EXPRESSION = 4096, MAX_LISTED = 20 };

/* [FILE:[LINE:]][::]SCOPE::IDENTIFIER followed by members and indexes. */
typedef struct {
    const char *text;
    char *file, *line, *root, *name, *identifier, *selectors; /* "" where absent */
} VariableQuery;

static void query_clear(VariableQuery *query)
{
    char *parts[] = {query->file, query->line,       query->root,
                     query->name, query->identifier, query->selectors};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        g_free(parts[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VariableQuery, query_clear)

static Error *bad_syntax(const char *text)
{
    static const char remedy[] =
        "write it like total, stats.count, slots[3], ns::total or file.c:total";
    if (strlen(text) > MAX_EXPRESSION)
        return error_new(remedy, "a variable's name is longer than %d bytes", MAX_EXPRESSION);
    if (strstr(text, "->") || *text == '*')
        return error_new("name a global or static variable, or a member or element of one",
                         "%s lies behind a pointer, so it has no fixed address", text);
    return error_new(remedy, "\"%s\" is not the name of a variable", text);
}

static bool parse(const char *text, VariableQuery *query)
{
    g_autoptr(GRegex) grammar =
        g_regex_new("^\\s*(?:([^:]+):(?!:[^:])(?:(\\d+):)?)?(::)?((?:.+::)?([\\w$\\x80-\\xff]+))"
                    "((?:\\.[\\w$\\x80-\\xff]+|\\[(?:\\d+|0x[[:xdigit:]]+)\\])*)\\s*$",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (strlen(text) > MAX_EXPRESSION || !g_regex_match(grammar, text, 0, &match))
        return false;
    char **parts[] = {&query->file, &query->line,       &query->root,
                      &query->name, &query->identifier, &query->selectors};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        *parts[i] = g_match_info_fetch(match, (int)i + 1);
    query->text = text;
    return true;
}

static bool matches(const VariableQuery *query, const VariableCandidate *candidate, bool exactly)
{
    if (*query->file && !ends_with_parts(candidate->file, "/", query->file) &&
        !ends_with_parts(module_path(candidate->module), "/", query->file))
        return false;
    if (*query->line && g_ascii_strtoll(query->line, NULL, 10) != candidate->line)
        return false;
    return exactly ? g_str_equal(candidate->name, query->name)
                   : !*query->root && ends_with_parts(candidate->name, "::", query->name);
}

/* A full name wins over one that merely ends so. */
static GPtrArray *select_candidates(const VariableQuery *query, const GPtrArray *lists)
{
    GPtrArray *chosen = g_ptr_array_new();
    for (int exactly = 1; exactly >= 0 && chosen->len == 0; exactly--)
        EACH_POINTER (GArray, list, lists)
            EACH (VariableCandidate, candidate, list)
                if (matches(query, candidate, exactly))
                    g_ptr_array_add(chosen, candidate);
    return chosen;
}

static bool same_variable(const VariableCandidate *a, const VariableCandidate *b)
{
    return a == b || (a->variable && b->variable && a->variable->die.addr == b->variable->die.addr);
}

/* The shortest spelling that picks this candidate alone. */
static char *spelling(const VariableCandidate *candidate, const GPtrArray *all)
{
    g_autofree char *base = g_path_get_basename(candidate->file);
    bool same_name = false, same_base = false, same_file = false;
    EACH_POINTER (const VariableCandidate, other, all) {
        if (same_variable(other, candidate) || !g_str_equal(other->name, candidate->name))
            continue;
        same_name = true;
        same_file |= g_str_equal(other->file, candidate->file);
        same_base |=
            !g_str_equal(other->file, candidate->file) && ends_with_parts(other->file, "/", base);
    }
    const char *file = same_base ? candidate->file : base;
    if (same_file && candidate->line > 0)
        return g_strdup_printf("%s:%d:%s", file, candidate->line, candidate->name);
    return same_name ? g_strdup_printf("%s:%s", file, candidate->name) : g_strdup(candidate->name);
}

static Error *check_unambiguous(const VariableQuery *query, const GPtrArray *chosen)
{
    g_autoptr(GString) list = g_string_new(NULL);
    bool ambiguous = false;
    EACH_POINTER (const VariableCandidate, candidate, chosen) {
        ambiguous |= !same_variable(candidate, chosen->pdata[0]);
        if (candidate_index < MAX_LISTED) {
            g_autofree char *name = spelling(candidate, chosen);
            g_string_append_printf(list, "%s%s%s", list->len ? ", " : "", name, query->selectors);
        }
    }
    if (chosen->len > MAX_LISTED)
        g_string_append_printf(list, " and %u more", chosen->len - MAX_LISTED);
    return ambiguous ? error_new("give one of these names", "%s is ambiguous: it could be %s",
                                 query->text, list->str)
                     : NULL;
}

/* The part of a variable selected so far. */
typedef struct {
    Dwarf_Die type;
    size_t indexed; /* dimensions of that type that are used up */
    Extent extent;
    bool atomic;
} Selection;

static Error *select_member(const VariableQuery *query, Selection *part, const char *name)
{
    Member member;
    if (!type_find_member(part->type, name, &member))
        return error_new("check the member's spelling; pointers are not followed",
                         "%s: there is no member %s", query->text, name);
    if (member.bit_field)
        return error_new("name the struct that holds it",
                         "%s is a bit-field, which shares its bytes with others", query->text);
    *part = (Selection){
        member.type, 0, {part->extent.offset + member.offset, member.size}, part->atomic};
    return NULL;
}

static Error *select_element(const VariableQuery *query, Selection *part, uint64_t index)
{
    Member inner;
    ArrayShape shape;
    if (type_find_member(part->type, "_M_elems", &inner) ||
        type_find_member(part->type, "__elems_", &inner))
        part->type = inner.type;
    if (!type_array_shape(part->type, &shape))
        return error_new("name an element of a fixed array; pointers are not followed",
                         "%s: what is indexed is not an array", query->text);
    uint64_t stride = shape.element_size;
    for (size_t i = part->indexed + 1; i < shape.dimensions; i++)
        stride *= shape.counts[i];
    const uint64_t count = part->extent.size / MAX(stride, 1);
    if (index >= count)
        return error_new("give a smaller index", "%s is out of range: the array has %lu elements",
                         query->text, count);
    part->extent = (Extent){part->extent.offset + index * stride, stride};
    if (++part->indexed == shape.dimensions)
        *part = (Selection){shape.element, 0, part->extent, part->atomic};
    return NULL;
}

static Error *select_part(const VariableQuery *query, const VariableCandidate *candidate,
                          Selection *part)
{
    const StaticVariable *whole = candidate->variable;
    *part =
        (Selection){.type = whole->type,
                    .extent = {0, whole->whole ? candidate->extent.size : type_size(whole->type)}};
    for (const char *at = query->selectors;;) {
        part->atomic |= type_is_atomic(part->type);
        if (!*at)
            return NULL;
        g_autofree char *word = g_strndup(at + 1, strcspn(at + 1, ".[]"));
        Error *error =
            *at == '.' ? select_member(query, part, word)
                       : select_element(query, part,
                                        g_ascii_strtoull(word, NULL, strchr(word, 'x') ? 16 : 10));
        if (error)
            return error;
        at += 1 + strlen(word) + (*at == '[');
    }
}

static Error *resolve(const VariableQuery *query, const GPtrArray *chosen, Variable *variable)
{
    const VariableCandidate *first = chosen->pdata[0];
    if (first->thread_local)
        return error_new("name a variable that threads share",
                         "%s is thread-local: each thread has its own", query->text);
    if (!first->variable && *query->selectors)
        return error_new("build it with -g, or name the whole variable",
                         "%s: there is no debug info on the type of %s", query->text, first->name);
    *variable = (Variable){{first->module, first->extent.offset}, first->extent.size, false};
    if (!first->variable)
        return NULL;
    Selection part;
    Error *error = select_part(query, first, &part);
    if (error)
        return error;
    if (part.extent.size == 0)
        return error_new("name a part of it that has a size", "the size of %s is unknown",
                         query->text);
    EACH_POINTER (const VariableCandidate, piece, chosen) {
        const uint64_t offset = part.extent.offset - piece->variable->skipped;
        if (offset < piece->extent.size && part.extent.size <= piece->extent.size - offset) {
            *variable = (Variable){
                {piece->module, piece->extent.offset + offset}, part.extent.size, part.atomic};
            return NULL;
        }
    }
    return error_new("name a member that the program uses, or build it with -O0",
                     "the optimiser has split up or removed %s", query->text);
}

static void add_libraries(GPtrArray *lists, Layout *layout, const char *identifier)
{
    const GArray *files = layout_files(layout);
    EACH (const LoadedFile, file, files) {
        Module *module = layout_locate(layout, file->start).module;
        if (module && module != layout_program(layout))
            g_ptr_array_add(lists, candidates_named(module, identifier));
    }
}

static Error *unknown_name(const VariableQuery *query, Module *program)
{
    const bool stripped = program && !module_has_symbol_table(debug_info_symbols(program));
    return error_new(stripped ? "the program is stripped: use a build that has its symbols"
                              : "check the spelling; locals cannot be watched, and the optimiser "
                                "removes statics that it does not need",
                     "there is no global or static variable %s in the program or its libraries",
                     query->text);
}

Error *variable_find(Layout *layout, const char *expression, Variable *variable)
{
    g_auto(VariableQuery) query = {0};
    if (!parse(expression, &query))
        return bad_syntax(expression);
    Module *program = layout_program(layout);
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    if (program)
        g_ptr_array_add(lists, candidates_named(program, query.identifier));
    g_autoptr(GPtrArray) chosen = select_candidates(&query, lists);
    if (chosen->len == 0) {
        add_libraries(lists, layout, query.identifier);
        g_ptr_array_unref(chosen);
        chosen = select_candidates(&query, lists);
    }
    if (chosen->len == 0)
        return unknown_name(&query, program);
    Error *error = check_unambiguous(&query, chosen);
    return error ? error : resolve(&query, chosen, variable);
}
