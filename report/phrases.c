#include "report/phrases.h"

#include "report/escape.h"
#include "report/frames.h"
#include "report/function_name.h"
#include "report/vocabulary.h"
#include "report/wrappers.h"

#include <inttypes.h>
#include <string.h>

enum { TEXT_COLUMNS = 400, NAME_AS_LABEL_BYTES = 32, LISTED_ITEMS = 3, NOTABLE_WAIT_MS = 1000 };

const char *phrase_text(Outline *outline, const char *untrusted)
{
    return outline_keep(outline, escape_within(untrusted, TEXT_COLUMNS));
}

const char *phrase_count(Outline *outline, size_t count, const char *one, const char *many)
{
    return outline_printf(outline, "%zu %s", count, count == 1 ? one : many);
}

const char *phrase_duration(Outline *outline, int64_t milliseconds)
{
    const int64_t seconds = milliseconds / 1000, tenths = milliseconds % 1000 / 100;
    if (seconds == 0)
        return outline_printf(outline, "%" PRId64 "ms", milliseconds);
    if (seconds < 10 && tenths)
        return outline_printf(outline, "%" PRId64 ".%" PRId64 "s", seconds, tenths);
    if (seconds < 120)
        return outline_printf(outline, "%" PRId64 "s", seconds);
    if (seconds < 7200)
        return outline_printf(outline, "%" PRId64 "m%02" PRId64 "s", seconds / 60, seconds % 60);
    return outline_printf(outline, "%" PRId64 "h%02" PRId64 "m", seconds / 3600, seconds / 60 % 60);
}

const char *phrase_list(Outline *outline, const GPtrArray *items, size_t total)
{
    GString *list = g_string_new(NULL);
    EACH_POINTER (const char, item, items) {
        if (item_index)
            g_string_append(list, item_index + 1 == total ? " and " : ", ");
        g_string_append(list, item);
    }
    if (total > items->len)
        g_string_append_printf(list, " and %zu more", total - items->len);
    return outline_keep(outline, g_string_free(list, false));
}

static const char *process_name(const Outline *outline, pid_t pid)
{
    const FindingProcess *process = outline_process(outline, pid);
    return process && process->name && *process->name ? process->name : NULL;
}

/* The kernel cuts a name short; the command line usually has the rest. */
static const char *whole_process_name(Outline *outline, pid_t pid)
{
    enum { KERNEL_NAME_BYTES = 15, LONGEST_NAME_BYTES = 40 };
    const char *name = process_name(outline, pid);
    const char *command = name ? outline_process(outline, pid)->command_line : NULL;
    if (!command || strlen(name) != KERNEL_NAME_BYTES)
        return name;
    for (const char *at = strstr(command, name); at; at = strstr(at + 1, name)) {
        const size_t length = KERNEL_NAME_BYTES + strcspn(at + KERNEL_NAME_BYTES, " /");
        if (at[length] != '/' && length <= LONGEST_NAME_BYTES)
            return outline_keep(outline, g_strndup(at, length));
    }
    return name;
}

const char *phrase_process(Outline *outline, pid_t pid)
{
    const char *name = whole_process_name(outline, pid);
    return outline_printf(outline, "%s (pid %d)", name ? phrase_text(outline, name) : "a process",
                          pid);
}

/* NULL unless the program chose it. */
static const char *chosen_name(const Outline *outline, const FindingThread *thread)
{
    const char *program = process_name(outline, thread->pid);
    const bool inherited =
        g_strcmp0(thread->name, program) == 0 ||
        (thread->name && program && strlen(thread->name) == LONGEST_THREAD_NAME &&
         g_str_has_prefix(program, thread->name));
    return thread->name && *thread->name && !inherited ? thread->name : NULL;
}

const char *phrase_thread(Outline *outline, const FindingThread *thread)
{
    const char *name = chosen_name(outline, thread);
    const bool is_main = thread->tid == thread->pid;
    if (thread->tid == 0)
        return thread->pid ? outline_printf(outline, "a thread of pid %d", thread->pid)
                           : "an unknown thread";
    if (is_main && outline->several_processes)
        return phrase_process(outline, thread->pid);
    const char *home =
        outline->several_processes ? outline_printf(outline, " of pid %d", thread->pid) : "";
    if (name)
        return outline_printf(outline, "%s (%d%s)", outline_keep(outline, escape_quoted(name)),
                              thread->tid, home);
    return is_main ? outline_printf(outline, "main (%d)", thread->tid)
                   : outline_printf(outline, "thread %d%s", thread->tid, home);
}

/* ` "pool"` or ` "pool-*"` if the names have that much in common, else "". */
static const char *shared_name(Outline *outline, const GPtrArray *threads)
{
    enum { TELLING_PREFIX = 3 };
    const char *first = chosen_name(outline, g_ptr_array_index(threads, 0));
    if (!first)
        return "";
    size_t length = strlen(first) + 1;
    EACH_POINTER (const FindingThread, thread, threads) {
        const char *name = chosen_name(outline, thread);
        size_t same = 0;
        while (name && same < length && name[same] == first[same])
            same++;
        length = same;
    }
    const bool identical = length > strlen(first);
    if (!identical && length < TELLING_PREFIX)
        return "";
    const char *name = identical ? first : outline_printf(outline, "%.*s*", (int)length, first);
    return outline_printf(outline, " %s", outline_keep(outline, escape_quoted(name)));
}

const char *phrase_threads(Outline *outline, const GPtrArray *threads)
{
    if (threads->len == 1)
        return phrase_thread(outline, g_ptr_array_index(threads, 0));
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u threads%s", threads->len, shared_name(outline, threads));
    if (threads->len <= outline_limit(outline, LISTED_ITEMS)) {
        EACH_POINTER (const FindingThread, thread, threads)
            g_string_append_printf(text, "%s%d", thread_index ? ", " : " (", thread->tid);
        g_string_append_c(text, ')');
    }
    return outline_keep(outline, g_string_free(text, false));
}

static bool goes_by_name(const Outline *outline, const FindingObject *object)
{
    return object->name && *object->name && strlen(object->name) <= NAME_AS_LABEL_BYTES &&
           GPOINTER_TO_UINT(g_hash_table_lookup(outline->name_uses, object->name)) == 1;
}

const char *phrase_label(Outline *outline, const FindingObject *object)
{
    const char *label = g_hash_table_lookup(outline->labels, object);
    if (label)
        return label;
    if (goes_by_name(outline, object))
        label = phrase_text(outline, object->name);
    else
        do /* a lock may really be called M1 */
            label = outline_printf(outline, "%s%u", object_words(object->kind)->label,
                                   ++outline->label_counts[object->kind]);
        while (g_hash_table_contains(outline->name_uses, label));
    g_hash_table_insert(outline->labels, (void *)object, (void *)label);
    g_ptr_array_add(outline->labelled, (void *)object);
    return label;
}

const char *phrase_object_type(Outline *outline, const FindingObject *object)
{
    const char *noun = object_words(object->kind)->noun;
    if (!object->variety)
        return noun;
    const char *variety = phrase_text(outline, object->variety);
    if (object->kind == OBJECT_LIBC_LOCK)
        return outline_printf(outline, "libc %s lock", variety);
    return outline_printf(outline, "%s %s", variety, noun);
}

const char *phrase_object(Outline *outline, const FindingObject *object)
{
    if (!object)
        return "an unknown object";
    const char *label = phrase_label(outline, object);
    if (object->kind == OBJECT_FILE_LOCK && goes_by_name(outline, object))
        return outline_printf(outline, "the lock on %s", label);
    /* A guard goes by the name of its static, which does not sound like something to wait for. */
    if (object->kind == OBJECT_MUTEX ||
        (goes_by_name(outline, object) && object->kind != OBJECT_STATIC_GUARD))
        return label;
    return outline_printf(outline, "%s %s", phrase_object_type(outline, object), label);
}

static const char *purpose(const FindingObject *object, LockMode mode)
{
    if (mode == MODE_READ)
        return " for reading";
    return object && object->kind == OBJECT_RWLOCK ? " for writing" : "";
}

const char *phrase_hold(Outline *outline, const FindingHold *hold)
{
    return outline_printf(outline, "%s%s", phrase_object(outline, hold->object),
                          purpose(hold->object, hold->mode));
}

const char *phrase_arrivals(Outline *outline, const FindingObject *barrier)
{
    const char *name = phrase_object(outline, barrier);
    if (barrier->barrier.capacity)
        return outline_printf(outline, "%u of %u arrived at %s", barrier->barrier.arrived,
                              barrier->barrier.capacity, name);
    g_autoptr(GPtrArray) waiters = outline_waiters(outline, barrier);
    return outline_printf(outline, "%u of an unknown number arrived at %s",
                          MAX(waiters->len, barrier->barrier.arrived), name);
}

const char *phrase_wait_verb(Outline *outline, const FindingThread *thread, bool plural)
{
    const ObjectKind kind = thread_object_kind(thread);
    const char *link = object_words(kind)->link;
    if (thread->destroys)
        link = " to destroy";
    else if (kind == OBJECT_RWLOCK)
        link = thread->mode == MODE_READ ? " to read" : " to write";
    else if (kind == OBJECT_PIPE)
        link = thread->mode == MODE_READ ? " for data in" : " for room in";
    return outline_printf(outline, "%s%s%s", object_words(kind)->verb, plural ? "" : "s", link);
}

const char *phrase_relation(const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    if (kind == OBJECT_PIPE)
        return thread->mode == MODE_READ ? "written by" : "read by";
    if (kind == OBJECT_BARRIER)
        return "lacks";
    if (kind == OBJECT_ONCE || kind == OBJECT_STATIC_GUARD)
        return "run by";
    if (thread->blockers_hold || thread->activity == ACTIVITY_REQUESTED)
        return "held by";
    return kind == OBJECT_RWLOCK ? "queued behind" : "needs";
}

const char *phrase_awaited(Outline *outline, const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    const FindingThread *blocker = thread_first_blocker(thread);
    if (kind == OBJECT_THREAD)
        return blocker ? phrase_thread(outline, blocker) : "another thread";
    if (kind != OBJECT_CHILD)
        return phrase_object(outline, thread->object);
    if (!blocker)
        return "a child process";
    EACH_POINTER (const FindingThread, other, thread->blockers)
        if (other->pid != blocker->pid)
            return "any of its children";
    return outline_printf(outline, "its child %s", phrase_process(outline, blocker->pid));
}

/* One thread's activity, or that of several which differ only in their objects. */
typedef struct {
    const FindingThread *thread;
    bool plural;
    const char *awaited; /* NULL if there is no object */
    int64_t waited_ms;
} Clause;

static const char *sleeping(Outline *outline, const Clause *clause)
{
    const FindingThread *thread = clause->thread;
    const char *time =
        clause->waited_ms >= NOTABLE_WAIT_MS ? phrase_duration(outline, clause->waited_ms) : NULL;
    if (thread->activity == ACTIVITY_WAITING && clause->awaited)
        return outline_printf(outline, "%s %s%s%s",
                              phrase_wait_verb(outline, thread, clause->plural), clause->awaited,
                              thread->timed ? " with a timeout" : "",
                              time ? outline_printf(outline, " (%s so far)", time) : "");
    const char *call = thread->call ? phrase_text(outline, thread->call) : "a system call";
    if (time)
        return outline_printf(outline, "%s been in %s for %s", clause->plural ? "have" : "has",
                              call, time);
    return outline_printf(outline, "%s in %s", clause->plural ? "are" : "is", call);
}

static const char *polling(Outline *outline, const Clause *clause)
{
    const char *verb = clause->plural ? "poll" : "polls";
    if (clause->awaited)
        return outline_printf(outline, "%s %s", verb, clause->awaited);
    const char *call = clause->thread->call;
    return outline_printf(outline, "%s, sleeping %s%s", verb, call ? "in " : "between tries",
                          call ? phrase_text(outline, call) : "");
}

static const char *predicate(Outline *outline, const Clause *clause)
{
    const FindingThread *thread = clause->thread;
    const char *is = clause->plural ? "are" : "is";
    const char *object = clause->awaited ? clause->awaited : "an unknown object";
    switch (thread->activity) {
    case ACTIVITY_WAITING:
    case ACTIVITY_IN_CALL:
        return sleeping(outline, clause);
    case ACTIVITY_POLLING:
        return polling(outline, clause);
    case ACTIVITY_RUNNING:
        return outline_printf(outline, "%s running", is);
    case ACTIVITY_SPINNING:
        return outline_printf(outline, "%s spinning on %s", is, clause->awaited ? object : "a CPU");
    case ACTIVITY_STOPPED:
        return outline_printf(outline, "%s stopped by a signal or a debugger", is);
    case ACTIVITY_EXITED:
        return clause->plural ? "have exited" : "has exited";
    case ACTIVITY_LEFT_AT_FORK:
        return "stayed behind in the parent at fork";
    case ACTIVITY_OUTSIDE:
        return outline_printf(outline, "%s outside the watched processes", is);
    case ACTIVITY_REQUESTED:
        return outline_printf(outline, "requested %s%s%s", object,
                              purpose(thread->object, thread->mode),
                              thread->timed ? " with a timeout" : "");
    case ACTIVITY_ACCESSED:
        return outline_printf(outline, "%s %s", thread->mode == MODE_READ ? "read" : "wrote",
                              object);
    }
    g_assert_not_reached();
}

const char *phrase_activity(Outline *outline, const FindingThread *thread)
{
    const Clause clause = {thread, false, thread->object ? phrase_awaited(outline, thread) : NULL,
                           thread->waited_ms};
    return predicate(outline, &clause);
}

static const char *awaited_by_all(Outline *outline, const GPtrArray *threads)
{
    const FindingThread *first = g_ptr_array_index(threads, 0);
    const ObjectKind kind = thread_object_kind(first);
    if (thread_awaits_exit(first))
        return kind == OBJECT_THREAD ? "other threads" : "their children";
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) objects = g_ptr_array_new();
    EACH_POINTER (const FindingThread, thread, threads)
        if (g_hash_table_add(seen, thread->object))
            g_ptr_array_add(objects, thread->object);
    if (objects->len > outline_limit(outline, 2 * LISTED_ITEMS))
        return outline_printf(outline, "%u %s such as %s", objects->len, object_words(kind)->nouns,
                              phrase_label(outline, first->object));
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH_POINTER (const FindingObject, object, objects)
        g_ptr_array_add(names, (void *)phrase_object(outline, object));
    return phrase_list(outline, names, names->len);
}

const char *phrase_group(Outline *outline, const GPtrArray *threads)
{
    const FindingThread *first = g_ptr_array_index(threads, 0);
    const char *who = phrase_threads(outline, threads);
    if (threads->len == 1)
        return outline_printf(outline, "%s %s", who, phrase_activity(outline, first));
    Clause clause = {first, true, first->object ? awaited_by_all(outline, threads) : NULL,
                     first->waited_ms};
    EACH_POINTER (const FindingThread, thread, threads)
        clause.waited_ms = MIN(clause.waited_ms, thread->waited_ms);
    return outline_printf(outline, "%s %s", who, predicate(outline, &clause));
}

static const char *brief_frame(Outline *outline, const Frame *frame)
{
    if (!frame->function)
        return outline_keep(outline, frame_location(frame));
    g_autofree char *name = function_brief(frame->function);
    return phrase_text(outline, name);
}

const char *phrase_place(Outline *outline, const Trace *trace, size_t callers)
{
    g_autofree const Frame **frames = g_new(const Frame *, callers + 1);
    const Trace outside = wrappers_skip(outline, trace);
    const size_t count = trace_telling_frames(&outside, frames, callers + 1);
    if (count == 0)
        return "";
    GString *place = g_string_new(NULL);
    g_string_printf(place, " in %s", brief_frame(outline, frames[0]));
    if (frames[0]->function)
        g_string_append_printf(place, " (%s)", outline_keep(outline, frame_location(frames[0])));
    for (size_t i = 1; i < count; i++)
        g_string_append_printf(place, "%s%s", i == 1 ? ", from " : ", ",
                               brief_frame(outline, frames[i]));
    return outline_keep(outline, g_string_free(place, false));
}
