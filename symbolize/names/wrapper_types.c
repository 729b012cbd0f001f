#include "symbolize/names/wrapper_types.h"

#include "base/each.h"

static bool matches(GRegex **compiled, const char *pattern, const char *text)
{
    if (!*compiled)
        *compiled = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    return g_regex_match(*compiled, text, 0, NULL);
}

/* A clock and a block are no locks. */
#define LOCK_WORD "((?i:mutex|mtx|(rw|spin|(?<![a-z]))(lock|latch))|Lock|Latch)"

bool is_named_as_lock(const char *identifier)
{
    static GRegex *compiled;
    return matches(&compiled, "(" LOCK_WORD "|(?<![a-z])mu|Mu)(e?s)?[_0-9]*$", identifier);
}

/* What is nested in such a type, as Mutex::Impl is, is part of it. */
static bool is_named_as_lock_type(const char *name)
{
    static GRegex *compiled;
    return matches(&compiled,
                   "^[^<]*(" LOCK_WORD "|Locker|(?i:guard|critical_?section))"
                   "(?i:_?(impl|base|wrapper|private|internal|struct)|_(s|t|st))*_?(<|::|$)",
                   name);
}

static bool is_note_about_lock(const char *member)
{
    static GRegex *compiled;
    return matches(&compiled,
                   "(?i)owner|holder|depth|recurs|locked|held|waiters|initiali[sz]ed|attr|magic|"
                   "contend|acqui",
                   member);
}

static bool is_label(const char *member)
{
    static GRegex *compiled;
    return matches(&compiled, "(?i)name|label|count|file|line|rank|level|cond", member);
}

static bool has_nothing_else(Dwarf_Die record)
{
    const GArray *members = type_members(record);
    unsigned notes = 0, labels = 0, others = 0;
    EACH (const Member, member, members) {
        Dwarf_Die type = member->type;
        const GArray *parts = type_members(type);
        const bool is_empty_base = !*member->name && parts && parts->len == 0;
        if (is_empty_base || g_str_has_prefix(member->name, "_vptr"))
            continue;
        if (is_note_about_lock(member->name))
            notes++;
        else if (is_label(member->name))
            labels++;
        else
            others++;
    }
    return others <= 1 && (notes > 0 || labels == 0);
}

/* A room may be left, and a pool's buffer released. */
static bool has_lock_methods(Dwarf_Die record)
{
    static GRegex *unlock, *enter, *leave;
    bool enters = false, leaves = false;
    record = type_peel(record);
    EACH_CHILD (child, &record) {
        if (dwarf_tag(&child) != DW_TAG_subprogram)
            continue;
        if (matches(&unlock, "(?i)unlock$", die_name(&child)))
            return true;
        enters |= matches(&enter, "(?i)^(enter|acquire|take)$", die_name(&child));
        leaves |= matches(&leave, "(?i)^(leave|exit|release|give|drop)$", die_name(&child));
    }
    return enters && leaves;
}

WrapperVerdict wrapper_verdict(Dwarf_Die record, const char *name)
{
    if (is_named_as_lock_type(name))
        return WRAPPER_YES;
    const bool is_bare = has_nothing_else(record);
    if (has_lock_methods(record))
        return is_bare ? WRAPPER_YES : WRAPPER_LOCKABLE;
    return is_bare ? WRAPPER_BARE : WRAPPER_NO;
}
