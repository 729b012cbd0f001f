/* What each thread is doing and where: in full for those that matter, else a line a group. */
#include "report/frames.h"
#include "report/phrases.h"
#include "report/text_parts.h"

enum {
    HOLDS_WITH_STACKS = 4,
    HOLDS_NAMED = 3,
    MEMBERS_NAMED = 6,
    BARRIERS_SHOWN = 4,
    CREATIONS_SHOWN = 8,
    CALLERS_NAMED = 3,
};

/* How many groups get a stack, how many more get a line, and how deep the stacks go. */
typedef struct {
    guint with_stack, with_line, frames;
    bool source;
} Detail;

static const Detail PRINCIPAL_DETAIL = {12, 12, 16, true};

static const FindingThread *first_of(const GPtrArray *group)
{
    return g_ptr_array_index(group, 0);
}

/* Names the holds that matter, or those that do not, after the first `skip`. NULL if none. */
static const char *hold_list(Outline *outline, const FindingThread *thread, bool matter, guint skip)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    size_t total = 0;
    EACH (const FindingHold, hold, thread->holds) {
        if (matter && outline_hold_matters(outline, thread, hold) && skip > 0) {
            skip--;
        } else if (outline_hold_matters(outline, thread, hold) == matter) {
            if (total++ < outline_limit(outline, HOLDS_NAMED))
                g_ptr_array_add(names, (void *)phrase_hold(outline, hold));
        }
    }
    return total ? phrase_list(outline, names, total) : NULL;
}

static const char *holding_suffix(Outline *outline, const FindingThread *thread)
{
    const char *holds = hold_list(outline, thread, true, 0);
    return holds ? outline_printf(outline, " holding %s", holds) : "";
}

static void write_holds(GString *page, Outline *outline, const FindingThread *thread, Detail detail)
{
    guint shown = 0;
    EACH (const FindingHold, hold, thread->holds) {
        if (shown == outline_limit(outline, HOLDS_WITH_STACKS))
            break;
        if (!outline_hold_matters(outline, thread, hold))
            continue;
        shown++;
        page_line(page, 2, "holding %s%s", phrase_hold(outline, hold),
                  trace_is_empty(hold->taken) ? "" : ", taken at");
        text_stack(page, outline, hold->taken, (StackStyle){detail.frames, detail.source, false});
    }
    const char *rest = hold_list(outline, thread, true, shown);
    if (rest)
        page_line(page, 2, "holding %s", rest);
    const char *others = hold_list(outline, thread, false, 0);
    if (others)
        page_line(page, 2, "%sholding %s", shown ? "also " : "", others);
    if (thread->activity == ACTIVITY_ACCESSED && thread->holds->len == 0)
        page_line(page, 2, "holding no lock");
}

/* Whether the wait leaves open which library function the program called. */
static bool entry_is_news(const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    return kind == OBJECT_LIBC_LOCK || kind == OBJECT_FUTEX || kind == OBJECT_PIPE ||
           kind == OBJECT_VARIABLE || (kind == OBJECT_NONE && thread->role == ROLE_CAUSE) ||
           (kind == OBJECT_MUTEX && !thread->object->name && thread->object->variety);
}

static void write_stack(GString *page, Outline *outline, const char *clause,
                        const FindingThread *thread, Detail detail)
{
    const bool absent = thread_is_gone(thread) || thread->activity == ACTIVITY_OUTSIDE;
    const char *ending = absent ? "" : " (no stack is available)";
    page_line(page, 0, STYLE_STRONG "%s" STYLE_END "%s", clause,
              trace_is_empty(thread->stack) ? ending : " at");
    text_stack(page, outline, thread->stack,
               (StackStyle){detail.frames, detail.source, entry_is_news(thread)});
    if (absent && trace_is_empty(thread->stack) && !trace_is_empty(thread->created))
        page_line(page, 2, "created%s", phrase_place(outline, thread->created, 1));
}

static const char *thread_clause(Outline *outline, const FindingThread *thread)
{
    const char *who = phrase_thread(outline, thread);
    return outline_printf(outline, "%s %s", who, phrase_activity(outline, thread));
}

/* Threads that hold what others want are told apart; the rest are just counted. */
static void write_group(GString *page, Outline *outline, const GPtrArray *group, Detail detail)
{
    const FindingThread *first = first_of(group);
    if (group->len > 1 && outline->shape != SHAPE_RACE && !outline_key_hold(outline, first)) {
        write_stack(page, outline, phrase_group(outline, group), first, detail);
        return;
    }
    write_stack(page, outline, thread_clause(outline, first), first, detail);
    write_holds(page, outline, first, detail);
    const guint named = group->len <= outline_limit(outline, MEMBERS_NAMED) ? group->len : 1;
    for (guint i = 1; i < named; i++) {
        const FindingThread *thread = g_ptr_array_index(group, i);
        const char *clause = thread_clause(outline, thread);
        page_line(page, 0, STYLE_STRONG "%s" STYLE_END "%s%s", clause,
                  holding_suffix(outline, thread),
                  trace_is_empty(first->stack) ? "" : ", at the same places");
    }
    if (named < group->len)
        page_line(page, 0, "%u more threads do likewise, at the same places", group->len - named);
}

static void write_line(GString *page, Outline *outline, const char *prefix, const GPtrArray *group)
{
    const FindingThread *first = first_of(group);
    const char *clause = phrase_group(outline, group);
    const bool idle = first->role == ROLE_BYSTANDER && !*prefix;
    page_line(page, 2, "%s%s%s%s", prefix, clause,
              group->len == 1 ? holding_suffix(outline, first) : "",
              phrase_place(outline, first->stack, idle ? 0 : CALLERS_NAMED));
}

static void write_groups(GString *page, Outline *outline, const GPtrArray *threads,
                         const char *prefix, Detail detail)
{
    g_autoptr(GPtrArray) groups = outline_group(outline, threads);
    size_t left_out = 0;
    EACH_POINTER (const GPtrArray, group, groups) {
        if (group_index < detail.with_stack || (outline->unfold && !*prefix))
            write_group(page, outline, group, detail);
        else if (group_index < outline_limit(outline, detail.with_stack + detail.with_line))
            write_line(page, outline, prefix, group);
        else
            left_out += group->len;
    }
    if (left_out)
        page_line(page, 2, "%s%s (--all shows them)", prefix,
                  phrase_count(outline, left_out, "more thread", "more threads"));
}

static void write_section(GString *page, Outline *outline, const char *heading,
                          const GPtrArray *threads, Detail detail)
{
    if (threads->len == 0)
        return;
    if (heading)
        page_line(page, 0, "%s", heading);
    write_groups(page, outline, threads, "", detail);
    page_gap(page);
}

static bool is_gone_owner(const Outline *outline, const FindingThread *thread)
{
    return thread_is_gone(thread) && outline_key_hold(outline, thread);
}

/* The headline has said that they are gone; where they took the lock is news. */
static void write_gone_owners(GString *page, Outline *outline)
{
    g_autoptr(GPtrArray) owners = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, outline->bystanders)
        if (is_gone_owner(outline, thread) &&
            !trace_is_empty(outline_key_hold(outline, thread)->taken))
            g_ptr_array_add(owners, thread);
    write_section(page, outline, NULL, owners, PRINCIPAL_DETAIL);
}

/* A barrier's paragraph has already accounted for its parties that exited. */
static GPtrArray *remaining_bystanders(const Outline *outline)
{
    g_autoptr(GHashTable) missing = g_hash_table_new(NULL, NULL);
    EACH_POINTER (const FindingObject, object, outline->finding->objects)
        EACH_POINTER (FindingThread, thread, object->barrier.missing)
            g_hash_table_add(missing, thread);
    GPtrArray *remaining = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, outline->bystanders)
        if (!is_gone_owner(outline, thread) &&
            (!thread_is_gone(thread) || !g_hash_table_contains(missing, thread)))
            g_ptr_array_add(remaining, thread);
    return remaining;
}

void text_threads(GString *page, Outline *outline)
{
    g_autoptr(GPtrArray) others = remaining_bystanders(outline);
    write_section(page, outline, NULL, outline->principals, PRINCIPAL_DETAIL);
    write_gone_owners(page, outline);
    if (outline->shape != SHAPE_UNPROVEN) {
        write_section(page, outline, "Stuck behind it:", outline->behind, (Detail){0, 12, 0, true});
        write_section(page, outline,
                      outline->unfold ? "Not involved:" : "Not involved (--all shows stacks):",
                      others, (Detail){0, 6, 0, true});
        return;
    }
    const bool alone = outline->bystanders->len == outline->finding->threads->len;
    const bool glance = outline->finding->kind == FINDING_SNAPSHOT;
    write_section(page, outline, "Waiting behind:", outline->behind, (Detail){12, 12, 10, true});
    write_section(page, outline, alone ? NULL : "Other threads:", others,
                  glance ? (Detail){12, 20, 5, false} : (Detail){32, 32, 10, alone});
}

static void write_barrier(GString *page, Outline *outline, const FindingObject *barrier)
{
    static const Detail lines = {0, 8, 0, false};
    const unsigned round = barrier->barrier.round;
    page_line(page, 0, STYLE_STRONG "%s" STYLE_END "%s", phrase_arrivals(outline, barrier),
              round ? outline_printf(outline, " in round %u", round) : "");
    g_autoptr(GPtrArray) waiters = outline_waiters(outline, barrier);
    page_line(page, 2, "arrived: %s", phrase_threads(outline, waiters));

    g_autoptr(GPtrArray) gone = g_ptr_array_new();
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, barrier->barrier.missing)
        g_ptr_array_add(thread_is_gone(thread) ? gone : live, thread);
    /* With more candidates than places, nothing tells which of them are parties. */
    bool all_needed = barrier->barrier.arrived + gone->len + live->len <= barrier->barrier.capacity;
    /* One that joins the parties is seldom a party; a thread that left unseen is likelier. */
    EACH_POINTER (const FindingThread, thread, live)
        all_needed &= !thread_awaits_exit(thread);
    write_groups(page, outline, gone, "missing: ", lines);
    write_groups(page, outline, live, all_needed ? "missing: " : "not there: ", lines);
    if (barrier->barrier.missing->len == 0)
        page_line(page, 2, "missing: no other thread is known that could arrive");
    page_gap(page);
}

void text_barriers(GString *page, Outline *outline)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    const guint limit = outline_limit(outline, BARRIERS_SHOWN);
    EACH_POINTER (const FindingThread, thread, outline->finding->threads) {
        const bool involved = thread->role != ROLE_BYSTANDER || outline->shape == SHAPE_UNPROVEN;
        if (involved && thread_object_kind(thread) == OBJECT_BARRIER &&
            g_hash_table_add(seen, thread->object) && g_hash_table_size(seen) <= limit)
            write_barrier(page, outline, thread->object);
    }
    if (g_hash_table_size(seen) > limit)
        page_line(page, 0, "Threads wait at %s (--all shows them)",
                  phrase_count(outline, g_hash_table_size(seen) - limit, "more barrier",
                               "more barriers"));
    page_gap(page);
}

void text_creations(GString *page, Outline *outline)
{
    g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_site =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, outline->principals) {
        if (trace_is_empty(thread->created) ||
            !g_hash_table_add(tids, GINT_TO_POINTER(thread->tid)))
            continue;
        GPtrArray *group = g_hash_table_lookup(by_site, thread->created);
        if (!group) {
            group = g_ptr_array_new();
            g_hash_table_insert(by_site, (void *)thread->created, group);
            g_ptr_array_add(groups, group);
        }
        g_ptr_array_add(group, thread);
    }
    for (guint i = 0; i < MIN(groups->len, outline_limit(outline, CREATIONS_SHOWN)); i++) {
        const GPtrArray *group = g_ptr_array_index(groups, i);
        page_line(page, 0, "%s %s created%s", phrase_threads(outline, group),
                  group->len == 1 ? "was" : "were",
                  phrase_place(outline, first_of(group)->created, CALLERS_NAMED));
    }
    page_gap(page);
}
