/* Matches rules against findings, and writes a rule that matches. */
#include "report/suppressions.h"

#include "report/frames.h"
#include "report/function_name.h"
#include "report/lock_wrappers.h"

#include <string.h>

static bool matches(const Suppression *rule, const char *text)
{
    for (char *const *piece = rule->pieces; *piece; piece++) {
        const bool anchored = rule->at_start && piece == rule->pieces;
        if (rule->at_end && !piece[1])
            return anchored ? strcmp(text, *piece) == 0 : g_str_has_suffix(text, *piece);
        const char *found = strstr(text, *piece);
        if (!found || (anchored && found != text))
            return false;
        text = found + strlen(*piece);
    }
    return !rule->at_end;
}

/* NULL for the kinds that cannot be hidden. */
static const char *type_for(FindingKind kind)
{
    if (kind == FINDING_POTENTIAL_DEADLOCK)
        return "deadlock";
    return kind == FINDING_DATA_RACE ? "race" : NULL;
}

/* Each request or access, then where each of the cycle's locks was taken; each stack once. */
static GPtrArray *traces_to_match(const FindingView *view)
{
    GPtrArray *traces = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    EACH_POINTER (const FindingThread, thread, view->key_threads)
        if (g_hash_table_add(seen, (void *)thread->stack))
            g_ptr_array_add(traces, (void *)thread->stack);
    if (view->shape == SHAPE_RACE)
        return traces;
    EACH_POINTER (const FindingThread, thread, view->key_threads) {
        const FindingHold *hold = view_key_hold(view, thread);
        if (hold && g_hash_table_add(seen, (void *)hold->taken))
            g_ptr_array_add(traces, (void *)hold->taken);
    }
    return traces;
}

/* Frames repeat a few files and modules, and every rule is tried on every name. */
static void add_name(GPtrArray *names, GHashTable *seen, const char *name)
{
    if (name && *name && g_hash_table_add(seen, (void *)name))
        g_ptr_array_add(names, (void *)name);
}

/* What rules are tried on: each name once, from the innermost `depth` frames of each stack. */
static GPtrArray *names_in(const GPtrArray *traces, size_t depth, const char *variable)
{
    GPtrArray *names = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    EACH_POINTER (const Trace, trace, traces) {
        for (size_t i = 0; trace && i < MIN(trace->count, depth); i++) {
            add_name(names, seen, trace->frames[i].function);
            add_name(names, seen, trace->frames[i].file);
            add_name(names, seen, trace->frames[i].module);
        }
    }
    add_name(names, seen, variable);
    return names;
}

/* ThreadSanitizer's stacks start in the lock function, and ours at its return address. After a tail
 * call or a call through a pointer, the lock and its mode tell which function that was. */
static void add_lock_function(GPtrArray *names, const Trace *trace, const FindingObject *lock,
                              LockMode mode)
{
    static const char *const by_kind[OBJECT_VARIABLE + 1] = {
        [OBJECT_MUTEX] = "pthread_mutex_lock",         [OBJECT_RWLOCK] = "pthread_rwlock_wrlock",
        [OBJECT_SPINLOCK] = "pthread_spin_lock",       [OBJECT_ONCE] = "pthread_once",
        [OBJECT_STATIC_GUARD] = "__cxa_guard_acquire",
    };
    const ObjectKind kind = lock ? lock->kind : OBJECT_NONE;
    const char *name =
        trace_is_empty(trace) || trace->frames[0].interpreted ? NULL : trace->frames[0].callee;
    name = name ? name + strspn(name, "_") : "";
    if (!g_str_has_prefix(name, "pthread_"))
        name = kind == OBJECT_RWLOCK && mode == MODE_READ ? "pthread_rwlock_rdlock" : by_kind[kind];
    if (name)
        g_ptr_array_add(names, (void *)name);
}

static void add_lock_functions(GPtrArray *names, const FindingView *view)
{
    EACH_POINTER (const FindingThread, thread, view->key_threads) {
        const FindingHold *hold = view_key_hold(view, thread);
        add_lock_function(names, thread->stack, thread->object, thread->mode);
        if (hold)
            add_lock_function(names, hold->taken, hold->object, hold->mode);
    }
}

static const char *raced_variable(const FindingView *view)
{
    const bool known = view->shape == SHAPE_RACE && view->blamed && view->blamed->object;
    return known ? view->blamed->object->name : NULL;
}

static bool matches_any(const Suppression *rule, const GPtrArray *names)
{
    EACH_POINTER (const char, name, names)
        if (matches(rule, name))
            return true;
    return false;
}

Suppression *suppressions_match(GArray *rules, const Finding *finding)
{
    const char *type = type_for(finding->kind);
    if (rules->len == 0 || !type)
        return NULL;
    g_autoptr(FindingView) view = view_new(finding, false);
    g_autoptr(GPtrArray) traces = traces_to_match(view);
    const bool race = view->shape == SHAPE_RACE;
    g_autoptr(GPtrArray) names = names_in(traces, SIZE_MAX, raced_variable(view));
    if (!race)
        add_lock_functions(names, view);
    g_autoptr(GPtrArray) top_names = names_in(traces, 1, NULL);
    EACH (Suppression, rule, rules)
        if (race && strcmp(rule->type, "race_top") == 0
                ? matches_any(rule, top_names)
                : strcmp(rule->type, type) == 0 && matches_any(rule, names))
            return rule;
    return NULL;
}

/* A star stands in for whatever cannot be printed, or means something in a pattern. NULL if too
 * little is left to keep the rule from matching other names. */
static char *rule_line(const char *type, const char *name)
{
    enum { TELLING_START = 3 };
    g_autoptr(GString) pattern = g_string_new(NULL);
    for (const char *at = name; *at; at++) {
        if (g_ascii_isprint(*at) && !strchr("$^*", *at))
            g_string_append_c(pattern, *at);
        else if (!g_str_has_suffix(pattern->str, "*"))
            g_string_append_c(pattern, '*');
    }
    if (strcspn(pattern->str, "*") < MIN(pattern->len, TELLING_START))
        return NULL;
    return g_strdup_printf("%s:^%s$", type, pattern->str);
}

/* Two inlined copies of a line took both locks: it may be a wrapper that a macro calls twice. */
static bool is_inlined_twice(const FindingView *view, const Frame *frame)
{
    EACH_POINTER (const FindingThread, thread, view->key_threads) {
        const FindingHold *hold = view_key_hold(view, thread);
        const Frame *asker = view_top_frame(view, thread->stack);
        const Frame *taker = hold ? view_top_frame(view, hold->taken) : NULL;
        if (asker && taker && frame_is_same_line(asker, frame) &&
            frame_is_same_line(taker, frame) && asker->inlined && asker->offset != taker->offset)
            return true;
    }
    return false;
}

/* Nearly every stack passes through main, a library, or the program's lock wrapper. */
static char *rule_for_frame(const FindingView *view, const char *type, const Frame *frame)
{
    enum { WHOLE_NAME_BYTES = 60 };
    if (!frame || frame->library || !frame->function || !*frame->function ||
        strcmp(frame->function, "main") == 0 ||
        (view->shape != SHAPE_RACE &&
         (frame_is_wrapper(view, frame) || is_inlined_twice(view, frame))))
        return NULL;
    if (strlen(frame->function) <= WHOLE_NAME_BYTES)
        return rule_line(type, frame->function);
    g_autofree char *collapsed = function_collapsed(frame->function, "*");
    return rule_line(type, collapsed);
}

char *suppression_for(const FindingView *view)
{
    const char *type = type_for(view->finding->kind);
    if (!type)
        return NULL;
    g_autoptr(GPtrArray) traces = traces_to_match(view);
    EACH_POINTER (const Trace, trace, traces) {
        char *rule = rule_for_frame(view, type, view_top_frame(view, trace));
        if (rule)
            return rule;
    }
    const char *variable = raced_variable(view);
    return variable && *variable ? rule_line(type, variable) : NULL;
}
