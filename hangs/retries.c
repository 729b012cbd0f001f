#include "hangs/retries.h"

#include "base/each.h"
#include "runtimes/glibc_types.h"
#include "runtimes/runtime.h"
#include "symbolize/elf/library_code.h"
#include "tracee/cached_target.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <threads.h>

enum {
    LOOKS_PER_STALL = 4, /* at a thread that is not known to be in such a loop */
    FOLLOW_US = 40000,
    FRAMES_SEARCHED = 12,
};

typedef struct {
    const ThreadSample *thread;
    Target *memory;
} Examined;

static size_t read_memory(void *context, Address from, void *to, size_t size)
{
    return target_read_some(((Examined *)context)->memory, from, to, size);
}

static bool is_function(Place place, const char *name)
{
    Extent extent;
    return module_find_symbol(place.module, name, &extent) && extent.offset == place.offset;
}

static bool is_in_sleep_function(Place place)
{
    Extent extent;
    const char *symbol = module_symbol_at(place.module, place.offset, &extent);
    return symbol && strstr(symbol, "sleep") &&
           (library_owns_name(symbol) || module_is_library_code(place.module, place.offset));
}

static bool is_in_libc(Place place)
{
    return library_is_libc(place.module) ||
           library_is_static_libc(place.module, place.module, place.offset);
}

static Callee judge_callee(void *context, Address function, Address argument, int *result)
{
    const Examined *examined = context;
    const Place place = layout_locate(examined->thread->process->layout, function);
    if (!place.module)
        return CALLEE_UNKNOWN;
    if (is_in_sleep_function(place))
        return CALLEE_SLEEP;
    if (!is_in_libc(place))
        return CALLEE_OWN;
    if (is_function(place, "sched_yield") || is_function(place, "thrd_yield"))
        return CALLEE_YIELD;
    const bool is_c11 = is_function(place, "mtx_trylock");
    if (!is_c11 && !is_function(place, "pthread_mutex_trylock"))
        return CALLEE_UNKNOWN;
    const pid_t owner = lock_read_owner(examined->memory, &glibc_mutex, argument);
    *result = is_c11 ? thrd_busy : EBUSY;
    return owner > 0 && owner != examined->thread->status.local_tid ? CALLEE_FAILED_TRY
                                                                    : CALLEE_UNKNOWN;
}

/* Starts where the thread will come back from the C library. Unless it is asleep there, the call is
 * taken for a try that fails; if that is wrong, the next round finds out. */
static Retry find_retry(const ThreadSample *thread, const GArray *frames, bool is_napping)
{
    g_autoptr(Target) memory = cached_target_new(layout_target(thread->process->layout));
    const LoopReader reader = {read_memory, judge_callee, &(Examined){thread, memory}};
    const int result = is_napping ? 0 : EBUSY;
    EACH (const LiveFrame, frame, frames) {
        if (!frame->place.module || is_in_libc(frame->place) || is_in_sleep_function(frame->place))
            continue;
        Registers registers = frame->registers;
        registers_set(&registers, DWARF_PC, address_value(frame->pc) + (frame_index > 0));
        const BusyLoop loop = busy_loop_find(&reader, &registers, frame_index ? &result : NULL);
        return (Retry){loop, .owner = loop.kind == LOOP_TRIES
                                          ? lock_read_owner(memory, &glibc_mutex, loop.word)
                                          : 0};
    }
    return (Retry){0};
}

static bool is_nap(const ProcCall *call)
{
    return call->state == CALL_BLOCKED &&
           (call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep);
}

static void note_retry(ThreadSample *thread, Retry found, int64_t now_us)
{
    Retry *known = &thread->retry;
    if (found.loop.word != known->loop.word || found.owner != known->owner)
        known->since_us = now_us;
    known->loop = found.loop;
    known->owner = found.owner;
    known->seen_us = now_us;
}

/* The stack of a thread that woke while it was read proves nothing either way. */
static void examine_napper(ThreadSample *thread, int64_t now_us)
{
    ProcStatus before, after;
    const Registers registers = proc_call_registers(&thread->call);
    if (!proc_status(thread->tid, &before))
        return;
    g_autoptr(GArray) frames = unwind(thread->process->layout, &registers, FRAMES_SEARCHED);
    const Retry found = find_retry(thread, frames, true);
    if (found.loop.kind || !thread->retry.loop.kind ||
        (before.state == 'S' && proc_status(thread->tid, &after) && after.state == 'S' &&
         after.switches == before.switches))
        note_retry(thread, found, now_us);
}

void retries_examine(ThreadSample *thread, int64_t now_us)
{
    if (thread->wait.kind != OBJECT_NONE || thread->process->space->foreign)
        return;
    if (thread->frames)
        note_retry(thread, find_retry(thread, thread->frames, is_nap(&thread->call)), now_us);
    else if (is_nap(&thread->call))
        examine_napper(thread, now_us);
    const BusyLoop loop = thread->retry.loop;
    const bool may_be_in_loop = is_nap(&thread->call) || thread->call.state != CALL_BLOCKED;
    if (!loop.kind || !may_be_in_loop)
        return;
    thread->spinning = !is_nap(&thread->call);
    thread->wait = (Wait){loop.kind == LOOP_TRIES ? OBJECT_MUTEX : OBJECT_SPINLOCK,
                          .address = loop.word, .timed = true, .owner = thread->retry.owner};
}

/* A stop can cut a system call short, so only a thread that has made none is paused. */
static void examine_runner(ThreadSample *thread, int64_t now_us)
{
    ProcStatus status;
    if (!proc_status(thread->tid, &status))
        return;
    Retry *known = &thread->retry;
    const uint64_t activity = proc_kernel_activity(thread->tid) + status.sleeps + 1;
    const bool stayed_out_of_kernel = activity == known->kernel_activity;
    known->kernel_activity = activity;
    if (!stayed_out_of_kernel || proc_call(thread->tid).state != CALL_RUNNING)
        return;
    GArray *paused = pause_thread(thread->tid);
    const Paused *runner = &g_array_index(paused, Paused, 0);
    if (runner->state != PAUSE_FAILED) {
        const Registers registers = registers_from_machine(&runner->machine);
        g_autoptr(GArray) frames = unwind(thread->process->layout, &registers, FRAMES_SEARCHED);
        note_retry(thread, find_retry(thread, frames, false), now_us);
        known->kernel_activity++; /* the stop counts as a sleep */
    }
    pause_end(paused);
}

void retries_track(const TreeSample *tree, int64_t stall_us, int64_t now_us)
{
    EACH_POINTER (ThreadSample, thread, tree->threads) {
        Retry *known = &thread->retry;
        known->looked_us = known->looked_us ?: now_us;
        const bool is_running = thread->call.state == CALL_RUNNING;
        if (thread->process->space->foreign || thread->spun_on ||
            (thread->call.state == CALL_BLOCKED && !is_nap(&thread->call))) {
            *known = (Retry){.looked_us = now_us};
            continue;
        }
        const bool is_new = known->loop.kind && now_us - known->since_us <= stall_us;
        if (now_us - known->looked_us < (is_new ? FOLLOW_US : stall_us / LOOKS_PER_STALL))
            continue;
        known->looked_us = now_us;
        if (is_running)
            examine_runner(thread, now_us);
        else if (is_nap(&thread->call))
            examine_napper(thread, now_us);
    }
}
