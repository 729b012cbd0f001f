#define RUNS_IN_TARGET false

#include "breakpoints/recorder/in_supervisor.h"

#include "base/each.h"
#include "breakpoints/channel/reader.h"
#include "breakpoints/channel/unwind_rules.h"
#include "breakpoints/recorder/calls.h"
#include "tracee/live.h"

#include <string.h>

enum { BLOCK = 2048, CACHED_BLOCKS = 8 };

/* One run of the recorder. Its reads are cached, since each costs a system call. */
static struct {
    Channel *channel;
    uint64_t thread_pointer;
    bool kept_waiting;
    size_t blocks_read;
    struct {
        uint64_t start;
        uint8_t bytes[BLOCK];
    } blocks[CACHED_BLOCKS];
} run;

static void begin_run(Channel *channel, uint64_t self)
{
    run.channel = channel;
    run.thread_pointer = self;
    run.kept_waiting = false;
    run.blocks_read = 0;
}

static Target *run_target(void)
{
    return channel_target(run.channel);
}

static const uint8_t *cached_block(uint64_t start)
{
    for (size_t i = 0; i < MIN(run.blocks_read, CACHED_BLOCKS); i++)
        if (run.blocks[i].start == start)
            return run.blocks[i].bytes;
    const size_t index = run.blocks_read++ % CACHED_BLOCKS;
    run.blocks[index].start = start;
    if (!target_read(run_target(), address_of(start), run.blocks[index].bytes, BLOCK))
        memset(run.blocks[index].bytes, 0, BLOCK);
    return run.blocks[index].bytes;
}

static void load(Address from, void *to, size_t size)
{
    const uint64_t within = address_value(from) % BLOCK;
    if (within + size > BLOCK)
        target_read(run_target(), from, to, size);
    else
        memcpy(to, cached_block(address_value(from) - within) + within, size);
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
    live_write(run_target(), word, &tag, sizeof tag);
    run.blocks_read = 0;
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
    for (int frame = 0; frame < STACK_FRAMES; frame++) {
        const WalkResult walk = walk_stack(&channel->roots, sp, fp, STACK_FRAMES, NULL);
        if (!walk.unknown || !rules_learn(channel, walk.unknown, pass_on))
            return;
    }
}

bool supervisor_run_still_held(const ThreadProbes *track, const HoldEntry *hold, Address sp)
{
    begin_run(track->channel, track->thread_pointer);
    return lock_still_held(&track->channel->roots, hold, track_state(track), sp);
}
