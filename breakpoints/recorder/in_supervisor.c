#define RUNS_IN_TARGET false

#include "breakpoints/recorder/in_supervisor.h"

#include "base/each.h"
#include "breakpoints/channel/reader.h"
#include "breakpoints/channel/unwind_rules.h"
#include "breakpoints/recorder/calls.h"
#include "runtimes/runtime.h"
#include "tracee/live.h"
#include "tracee/page_cache.h"

#include <string.h>

/* One run of the recorder. Its reads are cached, since each costs a system call. */
static struct {
    Channel *channel;
    uint64_t thread_pointer;
    bool kept_waiting;
    PageCache memory;
} run;

static void begin_run(Channel *channel, uint64_t self)
{
    run.channel = channel;
    run.thread_pointer = self;
    run.kept_waiting = false;
    page_cache_init(&run.memory, channel_target(channel));
}

static void load(Address from, void *to, size_t size)
{
    const void *cached = page_cache_bytes(&run.memory, from, size);
    if (cached)
        memcpy(to, cached, size);
    else if (!target_read(run.memory.target, from, to, size))
        memset(to, 0, size);
}

HOT LockWords lock_words(const LockType *type, Address lock)
{
    static _Alignas(uint64_t) uint32_t copy[LARGEST_LOCK / sizeof(uint32_t)];
    load(lock, copy, type->size);
    return copy;
}

HOT const LockType *type_of(Op op)
{
    return lock_type_at(op_type_number(op));
}

HOT uint64_t load64(Address base, int64_t offset)
{
    uint64_t value = 0;
    load(address_add(base, offset), &value, sizeof value);
    return value;
}

HOT uint32_t load32(Address base, int64_t offset)
{
    uint32_t value = 0;
    load(address_add(base, offset), &value, sizeof value);
    return value;
}

static bool is_safe_to_load(const Roots *roots G_GNUC_UNUSED, Address word G_GNUC_UNUSED)
{
    return true;
}

/* Nobody else writes tags while the supervisor runs the recorder. */
static uint64_t claim_tag(Address word, uint64_t found G_GNUC_UNUSED, uint64_t tag)
{
    live_write(run.memory.target, word, &tag, sizeof tag);
    page_cache_init(&run.memory, run.memory.target);
    return tag;
}

HOT uint64_t thread_pointer(void)
{
    return run.thread_pointer;
}

static bool supervisor_lives(const Roots *roots)
{
    return !roots->process->released;
}

static void wake_supervisor(const Roots *roots G_GNUC_UNUSED)
{
}

/* An answer may itself run the recorder, for any thread. */
#define KEEPING_RUN(statement)                                                                     \
    Channel *const channel = run.channel;                                                          \
    const uint64_t self = run.thread_pointer;                                                      \
    statement;                                                                                     \
    begin_run(channel, self)

static bool ask(const Roots *roots G_GNUC_UNUSED, ThreadState *thread, QueryKind query)
{
    Reply answer = REPLY_NO;
    ThreadProbes *asker = NULL;
    EACH_POINTER (ThreadProbes, track, run.channel->tracks)
        if (track_state(track) == thread)
            asker = track;
    KEEPING_RUN(answer = asker ? reader_reply(asker, query) : answer);
    run.kept_waiting = answer == REPLY_LATER;
    thread->answer = answer == REPLY_YES;
    return asker != NULL;
}

static bool process_query(const Roots *roots G_GNUC_UNUSED, uint64_t reason)
{
    KEEPING_RUN(reader_serve_process_query(channel, reason));
    return true;
}

bool supervisor_run_before(Channel *channel, uint64_t self, const Call *call)
{
    begin_run(channel, self);
    recorder_before(&channel->roots, call);
    return run.kept_waiting;
}

void supervisor_run_after(Channel *channel, uint64_t self, const Call *call, int result)
{
    begin_run(channel, self);
    recorder_after(&channel->roots, call, result);
}

void supervisor_run_learn_stack(Channel *channel, Address sp, Address fp, bool pass_on)
{
    begin_run(channel, 0);
    for (int frame = 0; frame < RECORDED_FRAMES; frame++) {
        const WalkResult walk = walk_stack(&channel->roots, sp, fp, RECORDED_FRAMES, NULL);
        if (!walk.unknown || !rules_learn(channel, walk.unknown, pass_on))
            return;
    }
}

bool supervisor_run_still_held(const ThreadProbes *track, const HoldEntry *hold, Address sp)
{
    begin_run(track->channel, track->thread_pointer);
    return lock_still_held(hold, track_state(track), sp);
}
