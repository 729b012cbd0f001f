#include "report/outline.h"

#include "report/frames.h"
#include "report/wrappers.h"

bool thread_is_gone(const FindingThread *thread)
{
    return thread->activity == ACTIVITY_EXITED || thread->activity == ACTIVITY_LEFT_AT_FORK;
}

ObjectKind thread_object_kind(const FindingThread *thread)
{
    return thread->object ? thread->object->kind : OBJECT_NONE;
}

const FindingThread *thread_first_blocker(const FindingThread *thread)
{
    return thread->blockers->len ? g_ptr_array_index(thread->blockers, 0) : NULL;
}

const FindingThread *thread_gone_blocker(const FindingThread *thread)
{
    EACH_POINTER (const FindingThread, blocker, thread->blockers)
        if (thread_is_gone(blocker))
            return blocker;
    return NULL;
}

bool thread_awaits_exit(const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    return kind == OBJECT_THREAD || kind == OBJECT_CHILD;
}

const FindingThread *thread_blocking_cause(const FindingThread *thread)
{
    EACH_POINTER (const FindingThread, blocker, thread->blockers)
        if (blocker->role == ROLE_CAUSE)
            return blocker;
    return NULL;
}

static bool is_abandoned(const FindingThread *thread)
{
    return thread->object && thread->object->kind != OBJECT_BARRIER && thread_gone_blocker(thread);
}

static bool is_at_barrier(const FindingThread *thread)
{
    return thread_object_kind(thread) == OBJECT_BARRIER;
}

static bool waits_with_no_owner(const FindingThread *thread)
{
    return !thread_is_gone(thread) && thread->blockers->len == 0;
}

static bool waits_on_condvar(const FindingThread *thread)
{
    return thread_object_kind(thread) == OBJECT_CONDVAR && waits_with_no_owner(thread);
}

static bool has_stack(const FindingThread *thread)
{
    return !thread_is_gone(thread) && thread->stack && thread->stack->count;
}

static const FindingThread *first_that(const GPtrArray *threads,
                                       bool (*fits)(const FindingThread *))
{
    EACH_POINTER (const FindingThread, thread, threads)
        if (fits(thread))
            return thread;
    return NULL;
}

static bool is_simple_cycle(const GPtrArray *threads)
{
    EACH_POINTER (const FindingThread, thread, threads) {
        const FindingThread *next = g_ptr_array_index(threads, (thread_index + 1) % threads->len);
        if (!g_ptr_array_find(thread->blockers, next, NULL))
            return false;
        EACH_POINTER (const FindingThread, blocker, thread->blockers)
            if (blocker != next && blocker->role == ROLE_CAUSE)
                return false;
    }
    return threads->len > 0;
}

static bool is_destroying(const FindingThread *thread)
{
    return thread->destroys;
}

static Shape deadlock_shape(const GPtrArray *principals, const FindingThread **subject)
{
    static const struct {
        bool (*fits)(const FindingThread *);
        Shape shape;
    } tests[] = {
        {is_destroying, SHAPE_DESTROY},      {is_at_barrier, SHAPE_BARRIER},
        {is_abandoned, SHAPE_ABANDONED},     {waits_on_condvar, SHAPE_ASLEEP},
        {waits_with_no_owner, SHAPE_ASLEEP},
    };
    if (!first_that(principals, is_at_barrier) && is_simple_cycle(principals))
        return principals->len == 1 ? SHAPE_SELF_WAIT : SHAPE_CYCLE;
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++) {
        *subject = first_that(principals, tests[i].fits);
        if (*subject)
            return tests[i].shape;
    }
    return SHAPE_MUTUAL;
}

/* A thread of the longest queue that a cause holds up. Waiting for an exit is ordinary, so such a
 * wait is chosen last; a barrier's queue counts whoever is late. */
static const FindingThread *likeliest_waiter(const Outline *outline)
{
    g_autoptr(GHashTable) queues = g_hash_table_new(NULL, NULL);
    const FindingThread *best = NULL;
    guint best_length = 0;
    EACH_POINTER (const FindingThread, thread, outline->finding->threads) {
        if (!thread->object ||
            (!thread_blocking_cause(thread) && thread->object->kind != OBJECT_BARRIER))
            continue;
        guint length = GPOINTER_TO_UINT(g_hash_table_lookup(queues, thread->object));
        length += !thread_awaits_exit(thread);
        g_hash_table_insert(queues, thread->object, GUINT_TO_POINTER(length));
        const bool better_tie = best && length == best_length && length > 0 &&
                                !best->blockers_hold && thread->blockers_hold;
        if (!best || length > best_length || better_tie) {
            best = thread;
            best_length = length;
        }
    }
    return best;
}

static void lead_with_likeliest_cause(Outline *outline)
{
    if ((outline->subject = first_that(outline->principals, is_destroying)))
        return;
    const FindingThread *waiter = outline->held_up = likeliest_waiter(outline);
    if (!waiter)
        return;
    const FindingThread *cause = is_at_barrier(waiter) ? waiter : thread_blocking_cause(waiter);
    if (g_ptr_array_remove(outline->principals, (void *)cause))
        g_ptr_array_insert(outline->principals, 0, (void *)cause);
    outline->subject = has_stack(cause) ? cause : waiter;
}

static void find_shape(Outline *outline)
{
    if (outline->finding->kind == FINDING_DEADLOCK)
        outline->shape = deadlock_shape(outline->principals, &outline->subject);
    else if (outline->finding->kind == FINDING_POTENTIAL_DEADLOCK)
        outline->shape = SHAPE_CYCLE;
    else
        outline->shape = outline->finding->kind == FINDING_DATA_RACE ? SHAPE_RACE : SHAPE_UNPROVEN;
    if (outline->shape == SHAPE_UNPROVEN)
        lead_with_likeliest_cause(outline);

    const GPtrArray *const ranks[] = {outline->principals, outline->behind, outline->bystanders};
    for (size_t i = 0; i < G_N_ELEMENTS(ranks) && !outline->subject; i++)
        outline->subject = first_that(ranks[i], has_stack);
    if (!outline->subject && outline->principals->len)
        outline->subject = g_ptr_array_index(outline->principals, 0);
}

static GPtrArray *rank_of(const Outline *outline, const FindingThread *thread)
{
    if (thread->role == ROLE_BYSTANDER)
        return outline->bystanders;
    const bool principal = thread->role == ROLE_CAUSE || thread_gone_blocker(thread);
    return principal ? outline->principals : outline->behind;
}

static void index_threads(Outline *outline)
{
    const Finding *finding = outline->finding;
    EACH_POINTER (FindingThread, thread, finding->threads) {
        g_ptr_array_add(rank_of(outline, thread), thread);
        outline->several_processes |= thread->pid && thread->pid != finding->pid;
        if (thread->object)
            g_hash_table_add(outline->wanted, thread->object);
        if (thread->activity == ACTIVITY_REQUESTED && thread->blockers->len)
            g_hash_table_insert(outline->edge_holds, g_ptr_array_index(thread->blockers, 0),
                                thread->object);
    }
}

static void count_names(Outline *outline)
{
    EACH_POINTER (const FindingObject, object, outline->finding->objects) {
        if (!object->name)
            continue;
        const guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(outline->name_uses, object->name));
        g_hash_table_insert(outline->name_uses, object->name, GUINT_TO_POINTER(uses + 1));
    }
}

const Frame *outline_top(const Outline *outline, const Trace *trace)
{
    const Trace outside = wrappers_skip(outline, trace);
    return trace_top(&outside);
}

Outline *outline_new(const Finding *finding, bool unfold)
{
    Outline *outline = g_new(Outline, 1);
    *outline = (Outline){
        .finding = finding,
        .unfold = unfold,
        .principals = g_ptr_array_new(),
        .behind = g_ptr_array_new(),
        .bystanders = g_ptr_array_new(),
        .wrapper_lines = g_ptr_array_new(),
        .nesting_lines = g_ptr_array_new(),
        .stack_uses = g_hash_table_new(NULL, NULL),
        .processes = g_hash_table_new(NULL, NULL),
        .wanted = g_hash_table_new(NULL, NULL),
        .edge_holds = g_hash_table_new(NULL, NULL),
        .name_uses = g_hash_table_new(g_str_hash, g_str_equal),
        .labels = g_hash_table_new(NULL, NULL),
        .labelled = g_ptr_array_new(),
        .strings = g_ptr_array_new_with_free_func(g_free),
    };
    EACH_POINTER (FindingProcess, process, finding->processes)
        g_hash_table_insert(outline->processes, GINT_TO_POINTER(process->pid), process);
    index_threads(outline);
    count_names(outline);
    find_shape(outline);
    wrappers_find(outline);
    return outline;
}

void outline_free(Outline *outline)
{
    g_ptr_array_unref(outline->principals);
    g_ptr_array_unref(outline->behind);
    g_ptr_array_unref(outline->bystanders);
    g_ptr_array_unref(outline->wrapper_lines);
    g_ptr_array_unref(outline->nesting_lines);
    g_hash_table_unref(outline->stack_uses);
    g_hash_table_unref(outline->processes);
    g_hash_table_unref(outline->wanted);
    g_hash_table_unref(outline->edge_holds);
    g_hash_table_unref(outline->name_uses);
    g_hash_table_unref(outline->labels);
    g_ptr_array_unref(outline->labelled);
    g_ptr_array_unref(outline->strings);
    g_free(outline);
}

const char *outline_keep(Outline *outline, char *string)
{
    g_ptr_array_add(outline->strings, string);
    return string;
}

const char *outline_printf(Outline *outline, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *string = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return outline_keep(outline, string);
}

guint outline_limit(const Outline *outline, guint folded)
{
    return outline->unfold ? G_MAXINT : folded;
}

const FindingProcess *outline_process(const Outline *outline, pid_t pid)
{
    return g_hash_table_lookup(outline->processes, GINT_TO_POINTER(pid));
}

bool outline_hold_matters(const Outline *outline, const FindingThread *thread,
                          const FindingHold *hold)
{
    if (thread->activity == ACTIVITY_REQUESTED)
        return hold->object == g_hash_table_lookup(outline->edge_holds, thread);
    return thread->activity == ACTIVITY_ACCESSED ||
           g_hash_table_contains(outline->wanted, hold->object);
}

const FindingHold *outline_key_hold(const Outline *outline, const FindingThread *thread)
{
    EACH (const FindingHold, hold, thread->holds)
        if (outline_hold_matters(outline, thread, hold))
            return hold;
    return NULL;
}

static char *group_key(const Outline *outline, const FindingThread *thread)
{
    GString *key = g_string_new(NULL);
    g_string_printf(key, "%d %d %d %d %p", thread->activity, thread_object_kind(thread),
                    thread->mode, thread->timed + 2 * thread->destroys,
                    (const void *)thread->stack);
    EACH (const FindingHold, hold, thread->holds)
        if (outline_hold_matters(outline, thread, hold))
            g_string_append_printf(key, " %p", (const void *)hold->taken);
    g_string_append_printf(key, ":%s", thread->call ? thread->call : "");
    return g_string_free(key, false);
}

static void free_group(void *group)
{
    g_ptr_array_unref(group);
}

GPtrArray *outline_group(const Outline *outline, const GPtrArray *threads)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(free_group);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH_POINTER (FindingThread, thread, threads) {
        g_autofree char *key = group_key(outline, thread);
        GPtrArray *group = g_hash_table_lookup(by_key, key);
        if (!group) {
            group = g_ptr_array_new();
            g_ptr_array_add(groups, group);
            g_hash_table_insert(by_key, g_steal_pointer(&key), group);
        }
        g_ptr_array_add(group, thread);
    }
    return groups;
}

GPtrArray *outline_waiters(const Outline *outline, const FindingObject *object)
{
    GPtrArray *waiters = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, outline->finding->threads)
        if (thread->object == object && !thread->destroys)
            g_ptr_array_add(waiters, thread);
    return waiters;
}
