/* Findings built by hand, for the tests of report/. */
#pragma once

#include "report/finding.h"
#include "tests/unit/run_cases.h"

#include <check.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PID = 100 };

#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "no `%s` in:\n%.3000s", part, text)
#define ASSERT_LACKS(text, part) ck_assert_msg(!strstr(text, part), "`%s` in:\n%.3000s", part, text)

static const char HOSTILE[] = "a\"\\\n\033[2J\xc2\x9b\xe2\x80\xae\xff&lt;";

/* An interned trace from "function@file:line;...". A leading ~ marks a library frame, and ? a frame
 * with no symbols. A relative file lies under /src. */
static inline const Trace *stack(const char *description)
{
    static GHashTable *traces;
    if (!traces)
        traces = g_hash_table_new(g_str_hash, g_str_equal);
    Trace *trace = g_hash_table_lookup(traces, description);
    if (trace)
        return trace;
    g_auto(GStrv) parts = g_strsplit(description, ";", -1);
    Frame *frames = g_new0(Frame, g_strv_length(parts));
    for (size_t i = 0; parts[i]; i++) {
        const bool library = parts[i][0] == '~';
        char *function = parts[i] + library, *file = strchr(function, '@');
        frames[i] = (Frame){.library = library,
                            .module = library ? "/lib/libc.so.6" : "/build/bank",
                            .offset = 0x1100 + i};
        if (file) {
            char *line = strrchr(file, ':');
            *file++ = *line++ = '\0';
            frames[i].file = g_canonicalize_filename(file, "/src");
            frames[i].line = (int)strtol(line, NULL, 10);
        }
        frames[i].function = strcmp(function, "?") == 0 ? NULL : g_strdup(function);
    }
    trace = g_new(Trace, 1);
    *trace = (Trace){frames, g_strv_length(parts)};
    g_hash_table_insert(traces, g_strdup(description), trace);
    return trace;
}

static inline Finding *sample(FindingKind kind)
{
    Finding *finding = finding_new(kind, PID);
    finding_add_process(finding, PID, 1, "bank", "./bank --fast");
    return finding;
}

static inline FindingThread *thread_at(const Finding *finding, guint index)
{
    return g_ptr_array_index(finding->threads, index);
}

static inline FindingObject *add_object(Finding *finding, ObjectKind kind, const char *name)
{
    const bool in_memory = kind < OBJECT_THREAD || kind == OBJECT_VARIABLE;
    const uint64_t address = in_memory ? 0x5608b6c10000 + 64ULL * finding->objects->len : 0;
    FindingObject *object = finding_add_object(finding, kind, PID, address_of(address));
    object->name = g_strdup(name);
    return object;
}

/* The first thread added is main; the others count up from it. */
static inline FindingThread *add_thread(Finding *finding, const char *name, ThreadRole role,
                                        FindingObject *object, const char *place)
{
    FindingThread *thread =
        finding_add_thread(finding, PID, PID + (pid_t)finding->threads->len, name ? name : "bank");
    thread->role = role;
    thread->object = object;
    thread->stack = place ? stack(place) : NULL;
    return thread;
}

static inline void held_by(FindingThread *waiter, FindingThread *owner, const char *place)
{
    g_ptr_array_add(waiter->blockers, owner);
    waiter->blockers_hold = true;
    if (place)
        finding_add_hold(owner, waiter->object, MODE_EXCLUSIVE, stack(place));
}

/* A deadlock or a potential one between post (main) and audit, over two named locks. */
static inline Finding *sample_pair(FindingKind kind)
{
    Finding *finding = sample(kind);
    FindingThread *post =
        add_thread(finding, NULL, ROLE_CAUSE, add_object(finding, OBJECT_MUTEX, "audit_lock"),
                   "~pthread_mutex_lock;post@bank.c:13;main@bank.c:50;~__libc_start_main");
    FindingThread *audit =
        add_thread(finding, "auditor", ROLE_CAUSE, add_object(finding, OBJECT_MUTEX, "ledger_lock"),
                   "~pthread_mutex_lock;audit@audit.c:23;run_audits@audit.c:30;~start_thread");
    held_by(post, audit, "open_audit@audit.c:22;run_audits@audit.c:29");
    held_by(audit, post, "post@bank.c:12;main@bank.c:50");
    audit->created = stack("~pthread_create;start_auditor@bank.c:41;main@bank.c:48");
    if (kind == FINDING_POTENTIAL_DEADLOCK)
        post->activity = audit->activity = ACTIVITY_REQUESTED;
    return finding;
}

static inline Finding *sample_ring(guint size)
{
    Finding *finding = sample(FINDING_DEADLOCK);
    for (guint i = 0; i < size; i++) {
        g_autofree char *name = g_strdup_printf("xfer-%u", i);
        add_thread(finding, name, ROLE_CAUSE, add_object(finding, OBJECT_MUTEX, "Account::mu"),
                   "~std::mutex::lock();Account::transfer(Account&, long)@bank.cpp:13;"
                   "run_transfers@bank.cpp:21");
    }
    for (guint i = 0; i < size; i++)
        held_by(thread_at(finding, i), thread_at(finding, (i + 1) % size),
                "Account::transfer(Account&, long)@bank.cpp:12");
    return finding;
}

static inline void add_pool(Finding *finding, guint size)
{
    FindingObject *ready = add_object(finding, OBJECT_CONDVAR, "work_ready");
    for (guint i = 0; i < size; i++)
        add_thread(finding, "pool", ROLE_BYSTANDER, ready,
                   "~pthread_cond_wait;await_work@pool.c:20");
}

static inline Finding *sample_race(void)
{
    Finding *finding = sample(FINDING_DATA_RACE);
    FindingObject *total = add_object(finding, OBJECT_VARIABLE, "total");
    FindingThread *reset =
        add_thread(finding, NULL, ROLE_CAUSE, total, "reset_total@sum.c:9;main@sum.c:30");
    FindingThread *add = add_thread(finding, NULL, ROLE_CAUSE, total, "add_share@sum.c:15");
    reset->activity = add->activity = ACTIVITY_ACCESSED;
    reset->mode = MODE_WRITE;
    add->mode = MODE_READ;
    add->created = stack("main@sum.c:25");
    finding_add_hold(add, add_object(finding, OBJECT_MUTEX, "total_lock"), MODE_EXCLUSIVE,
                     stack("lock_total@sum.c:14"));
    finding_add_note(finding, NULL, "both come after round 1 of all_added");
    return finding;
}

/* Five threads wait for a lock whose owner reads a socket. */
static inline Finding *sample_slow_owner(FindingKind kind)
{
    Finding *finding = sample(kind);
    finding->elapsed_ms = 1500;
    FindingThread *owner =
        add_thread(finding, NULL, ROLE_CAUSE, NULL, "~read;fetch@net.c:7;main@bank.c:50");
    owner->activity = ACTIVITY_IN_CALL;
    owner->call = g_strdup("read() on a socket");
    owner->waited_ms = 1200;
    FindingObject *lock = add_object(finding, OBJECT_MUTEX, NULL);
    lock->first_taken = stack("open_cache@net.c:3");
    for (int i = 0; i < 5; i++)
        held_by(add_thread(finding, "http", ROLE_BEHIND, lock, "lookup@net.c:40;serve@net.c:60"),
                owner, i == 0 ? "fetch@net.c:5" : NULL);
    add_pool(finding, 8);
    return finding;
}

static inline Finding *sample_barrier(FindingKind kind)
{
    Finding *finding = sample(kind);
    FindingObject *barrier = add_object(finding, OBJECT_BARRIER, "sweep_barrier");
    FindingThread *joiner = add_thread(finding, NULL, ROLE_BEHIND,
                                       add_object(finding, OBJECT_THREAD, NULL), "main@heat.c:40");
    for (int i = 0; i < 2; i++)
        add_thread(finding, NULL, ROLE_CAUSE, barrier, "relax_strip@heat.c:20");
    g_ptr_array_add(joiner->blockers, thread_at(finding, 1));
    FindingThread *gone = add_thread(finding, NULL, ROLE_BYSTANDER, NULL, NULL);
    gone->activity = ACTIVITY_EXITED;
    barrier->barrier.capacity = 3;
    barrier->barrier.arrived = 2;
    barrier->barrier.round = 4;
    g_ptr_array_add(barrier->barrier.missing, gone);
    g_ptr_array_add(barrier->barrier.missing, joiner);
    return finding;
}

/* Every string that a target controls is HOSTILE. */
static inline Finding *sample_hostile(FindingKind kind)
{
    static const Frame frame = {
        .function = HOSTILE, .file = HOSTILE, .module = HOSTILE, .offset = 1, .line = 1};
    static const Trace trace = {&frame, 1};
    Finding *finding = finding_new(kind, PID);
    finding_add_process(finding, 1, 0, HOSTILE, HOSTILE);
    g_autofree char *process_name = g_strconcat(HOSTILE, "p", NULL);
    finding_add_process(finding, PID, 1, process_name, HOSTILE);
    for (int i = 0; i < 2; i++) {
        FindingThread *thread = add_thread(finding, HOSTILE, ROLE_CAUSE,
                                           add_object(finding, OBJECT_MUTEX, HOSTILE), NULL);
        thread->stack = thread->created = &trace;
        thread->object->variety = HOSTILE;
        thread->call = g_strdup(HOSTILE);
        if (kind == FINDING_POTENTIAL_DEADLOCK)
            thread->activity = ACTIVITY_REQUESTED;
    }
    held_by(thread_at(finding, 0), thread_at(finding, 1), "f");
    held_by(thread_at(finding, 1), thread_at(finding, 0), "f");
    finding_add_note(finding, &trace, "%s", HOSTILE);
    return finding;
}

static char *scratch_folder;

static inline void scratch_create(void)
{
    scratch_folder = g_dir_make_tmp("report-test-XXXXXX", NULL);
    ck_assert_ptr_nonnull(scratch_folder);
}

static inline const char *scratch(const char *name)
{
    g_autofree char *path = g_build_filename(scratch_folder, name, NULL);
    return g_intern_string(path);
}

static inline void scratch_remove(void)
{
    g_autoptr(GDir) folder = g_dir_open(scratch_folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder));)
        ck_assert_int_eq(remove(scratch(name)), 0);
    ck_assert_int_eq(remove(scratch_folder), 0);
    g_free(scratch_folder);
}

static inline const char *scratch_file(const char *name, const char *contents, gssize length)
{
    ck_assert(g_file_set_contents(scratch(name), contents, length, NULL));
    return scratch(name);
}

static inline size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

static inline int run_tests(const char *name, TCase *tests)
{
    tcase_add_unchecked_fixture(tests, scratch_create, scratch_remove);
    return run_cases_within(name, tests, 120);
}
