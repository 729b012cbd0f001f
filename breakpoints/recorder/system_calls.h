/* What a recorder in a target does about the calls that a tracer would have stopped at: execs,
 * forks, changes to mappings, and seccomp filters. */
#pragma once

#include "breakpoints/recorder/calls.h"
#include "breakpoints/recorder/exit_points.h"

#include <linux/fcntl.h>
#include <linux/sched.h>

enum { EXECUTABLE = 1 };

HOT bool is_in_shared_file(const Roots *roots, Address lock)
{
    const Inherited *inherited = &roots->inherited;
    for (uint32_t i = __atomic_load_n(&inherited->shared_file_count, __ATOMIC_ACQUIRE); i-- > 0;)
        if (address_within(lock, inherited->shared_files[i].start, inherited->shared_files[i].size))
            return true;
    return false;
}

static inline uint64_t whole_pages(uint64_t size)
{
    return page_start(address_of(size + PAGE_BYTES - 1));
}

/* In a full table, a range grows to take the new one in. Any private lock in between is then known
 * by its address alone. */
static inline void widen_nearest_file(Inherited *inherited, uint64_t start, uint64_t end)
{
    Range *nearest = NULL;
    uint64_t least = UINT64_MAX, nearest_start = 0, nearest_end = 0;
    for (Range *file = inherited->shared_files; file < inherited->shared_files + MOST_SHARED_FILES;
         file++) {
        const uint64_t from = address_value(file->start), to = from + file->size;
        const uint64_t low = from < start ? from : start, high = to > end ? to : end;
        if (high - low - file->size < least) {
            least = high - low - file->size;
            nearest = file;
            nearest_start = low;
            nearest_end = high;
        }
    }
    if (nearest) {
        nearest->size = nearest_end - nearest_start;
        nearest->start = address_of(nearest_start);
    }
}

static inline void list_shared_file(Inherited *inherited, uint64_t start, uint64_t size)
{
    for (uint32_t i = 0; i < MOST_SHARED_FILES; i++) {
        Range *file = &inherited->shared_files[i];
        if (file->start || !__sync_bool_compare_and_swap(&file->start, NULL, address_of(start)))
            continue;
        file->size = whole_pages(size);
        for (uint32_t count; (count = inherited->shared_file_count) <= i;)
            __sync_bool_compare_and_swap(&inherited->shared_file_count, count, i + 1);
        return;
    }
    widen_nearest_file(inherited, start, start + whole_pages(size));
}

/* A hole in the middle of a mapping stays listed. */
static inline void unlist_shared_files(Inherited *inherited, uint64_t start, uint64_t size)
{
    const uint64_t end = start + whole_pages(size);
    for (uint32_t i = 0; i < inherited->shared_file_count; i++) {
        Range *file = &inherited->shared_files[i];
        const uint64_t from = address_value(file->start), to = from + file->size;
        if (from >= end || to <= start || (from < start && to > end))
            continue;
        file->size = from < start ? start - from : to > end ? to - end : 0;
        if (from >= start)
            __atomic_store_n(&file->start, to > end ? address_of(end) : NULL, __ATOMIC_RELEASE);
    }
}

static inline void note_unmapping(Roots *roots, const Call *call)
{
    const uint64_t start = call->arguments[0];
    for (uint64_t was; start && start < (was = roots->inherited.intact_below);)
        __sync_bool_compare_and_swap(&roots->inherited.intact_below, was, start);
    __atomic_add_fetch(&roots->inherited.unmappings, 1, __ATOMIC_RELAXED);
}

static inline void on_unmap(Roots *roots, const Call *call)
{
    note_unmapping(roots, call);
    unlist_shared_files(&roots->inherited, call->arguments[0], call->arguments[1]);
    if (roots->inherited.settings.sees_frees)
        recorder_before(roots, &(Call){{call->arguments[1], call->arguments[0]},
                                       call->sp,
                                       call->fp,
                                       OP(ACTION_FREE_SLICE, 0, 0, 0),
                                       {0}});
    /* It may be freeing a coroutine's stack, where a shorter one could come to lie. */
    ThreadState *thread = roots->rule_table.mask ? find_thread(roots) : NULL;
    if (thread && address_value(thread->readable.start) < call->arguments[0] + call->arguments[1] &&
        call->arguments[0] < address_value(thread->readable.start) + thread->readable.size)
        thread->readable.size = 0;
}

/* These two make the call themselves if they need its result, and return that. After a failure
 * they return 0, and libc fails the same way and sets errno. */
static inline uint64_t on_map(Roots *roots, const Call *call)
{
    const uint64_t flags = call->arguments[3];
    if (flags & MAP_FIXED)
        on_unmap(roots, call);
    if (!(flags & MAP_SHARED) || flags & MAP_ANONYMOUS)
        return 0;
    const long start = raw_syscall(SYS_mmap, call->arguments);
    if (is_error(start))
        return 0;
    list_shared_file(&roots->inherited, (uint64_t)start, call->arguments[1]);
    return (uint64_t)start;
}

static inline uint64_t on_remap(Roots *roots, const Call *call)
{
    const uint64_t *arguments = call->arguments;
    note_unmapping(roots, call);
    const long start =
        is_in_shared_file(roots, argument(call, 0))
            ? SYSCALL(SYS_mremap, arguments[0], arguments[1], arguments[2], (uint32_t)arguments[3],
                      arguments[3] & MREMAP_FIXED ? arguments[4] : 0)
            : -EINVAL;
    if (is_error(start))
        return 0;
    if (!(arguments[3] & MREMAP_DONTUNMAP))
        unlist_shared_files(&roots->inherited, arguments[0], arguments[1]);
    list_shared_file(&roots->inherited, (uint64_t)start, arguments[2]);
    return (uint64_t)start;
}

/* A search of PATH fails for most folders, which is not worth asking about. */
static inline bool may_exist(const Roots *roots, const Call *exec)
{
    if (is_sandboxed(roots) || exec->arguments[4] & AT_EMPTY_PATH)
        return true;
    const long result = SYSCALL(SYS_faccessat, exec->arguments[0], exec->arguments[1], EXECUTABLE);
    return result != -ENOENT && result != -ENOTDIR;
}

COLD bool tell_of_exec(Roots *roots, Call *exec, uint32_t kind)
{
    /* The parent of a vfork will run beside the new program. */
    ThreadState *thread = find_thread(roots);
    if (thread && !thread->busy && kind == QUERY_EXEC)
        start_epoch(thread->base, thread->top);
    return ask(roots, (QueryKind)kind, thread, exec, 0);
}

/* The supervisor attaches to this thread, to plant probes in the new program. The exec is tried
 * here, so that it can be told to detach again; libc then fails the same way and sets errno. */
static inline void on_exec(Roots *roots, const Call *call)
{
    const Action action = op_action((Op)call->op);
    const uint64_t *given = call->arguments;
    const char no_path = '\0';
    Call exec = *call; /* with the arguments of execveat */
    if (action != ACTION_EXECVEAT) {
        exec.arguments[0] = action == ACTION_FEXECVE ? given[0] : (uint64_t)AT_FDCWD;
        exec.arguments[1] = action == ACTION_FEXECVE ? (uintptr_t)&no_path : given[0];
        exec.arguments[2] = given[1];
        exec.arguments[3] = given[2];
        exec.arguments[4] = action == ACTION_FEXECVE ? AT_EMPTY_PATH : 0;
    }
    if (!supervisor_lives(roots) || !may_exist(roots, &exec) ||
        !run_work(tell_of_exec, roots, &exec, QUERY_EXEC))
        return;
    raw_syscall(action == ACTION_EXECVE ? SYS_execve : SYS_execveat,
                action == ACTION_EXECVE ? given : exec.arguments);
    run_work(tell_of_exec, roots, &exec, QUERY_EXEC_FAILED);
}

static inline void enter_sandbox(Roots *roots)
{
    ArenaHeader *arena = roots->inherited.arena;
    if (is_sandboxed(roots))
        return;
    for (uint64_t room = SANDBOXED_VIEW / 4; supervisor_lives(roots) && room >= PAGE_BYTES;
         room /= 4)
        if (widen_view(roots, arena->used + room))
            break;
    arena->needs_polling = true;
    wake_supervisor(roots);
    __atomic_store_n(&roots->inherited.sandboxed, true, __ATOMIC_SEQ_CST);
}

static inline void on_clone(Roots *roots, const Call *call, uint64_t flags)
{
    Call fork = *call;
    fork.op = OP(ACTION_FORK, 0, 0, 0);
    if (!(flags & CLONE_VM))
        recorder_before(roots, &fork);
}

COLD uint64_t before_in_target(Roots *roots, Call *call)
{
    switch (op_action((Op)call->op)) {
    case ACTION_MAP:
        return on_map(roots, call);
    case ACTION_REMAP:
        return on_remap(roots, call);
    case ACTION_UNMAP:
        on_unmap(roots, call);
        return 0;
    case ACTION_PROTECT:
        note_unmapping(roots, call);
        return 0;
    case ACTION_EXECVE:
    case ACTION_EXECVEAT:
    case ACTION_FEXECVE:
        on_exec(roots, call);
        return 0;
    case ACTION_CLONE:
        on_clone(roots, call, (uint32_t)call->arguments[2]);
        return 0;
    case ACTION_PRCTL:
        if ((uint32_t)call->arguments[0] == PR_SET_SECCOMP)
            enter_sandbox(roots);
        break;
    default:
        break;
    }
    recorder_before(roots, call);
    return 0;
}

/* ACTION_SYSCALL if the call has no hook of its own. */
static inline Action action_of_syscall(uint32_t number)
{
    static const struct {
        uint16_t number, action;
    } hooked[] = {
        {SYS_mmap, ACTION_MAP},      {SYS_mremap, ACTION_REMAP},
        {SYS_munmap, ACTION_UNMAP},  {SYS_mprotect, ACTION_PROTECT},
        {SYS_execve, ACTION_EXECVE}, {SYS_execveat, ACTION_EXECVEAT},
        {SYS_fork, ACTION_FORK},     {SYS_prctl, ACTION_PRCTL},
        {SYS_alarm, ACTION_ALARM},   {SYS_setitimer, ACTION_SETITIMER},
    };
    for (size_t i = 0; number != SYS_futex && i < sizeof hooked / sizeof *hooked; i++)
        if (hooked[i].number == number)
            return (Action)hooked[i].action;
    return ACTION_SYSCALL;
}

/* libc's own fork is wrapped, so that the recorder runs in the child. One that is made through
 * syscall() is made here instead, if a handler may be making it. */
static inline uint64_t fork_under_work(Roots *roots, Call *call)
{
    const uint64_t *given = call->arguments;
    const uint32_t number = (uint32_t)given[0];
    if (!*exit_point_slot(roots) || !(action_of_syscall(number) == ACTION_FORK ||
                                      (number == SYS_clone && !(given[1] & CLONE_VM) && !given[2])))
        return 0;
    const long child = SYSCALL(number, given[1], given[2], given[3], given[4], given[5]);
    if (child == 0) {
        divert_interrupted_work(roots, call->sp);
        call->arguments[0] = SYS_sched_yield; /* which gives the caller its 0 */
    }
    return is_error(child) ? 0 : (uint64_t)child;
}

/* libc's syscall() takes the number first, so the last argument is its seventh. */
COLD uint64_t on_syscall(Roots *roots, Call *call)
{
    const uint32_t number = (uint32_t)call->arguments[0];
    const Action action = action_of_syscall(number);
    if (number == SYS_seccomp)
        enter_sandbox(roots);
    else if (number == SYS_clone)
        on_clone(roots, call, call->arguments[1]);
    else if (number == SYS_clone3 && is_readable(roots, argument(call, 1)))
        on_clone(roots, call, load32(argument(call, 1), 0));
    if (action == ACTION_SYSCALL)
        return fork_under_work(roots, call);
    Call direct = *call;
    direct.op = OP(action, 0, 0, 0);
    for (int i = 0; i < SYSCALL_ARGUMENTS - 1; i++)
        direct.arguments[i] = call->arguments[i + 1];
    direct.arguments[SYSCALL_ARGUMENTS - 1] = load64(call->sp, SEVENTH_ARGUMENT);
    return before_in_target(roots, &direct) ?: fork_under_work(roots, call);
}
