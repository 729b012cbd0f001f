/* The probes in one address space: int3 or jumps on the hooked functions, and their recorder. */
#pragma once

#include "breakpoints/channel/reader.h"
#include "breakpoints/patch/patch.h"

typedef struct {
    bool trap_only;
    bool never_trap; /* the target has to survive our death */
    bool promote_when_hot;
    bool attached;
    bool will_retry; /* so a failure is not worth a remark yet */
    bool every_event, steered, second_stack;
    unsigned trace_options; /* what the threads are traced with */
} ProbeSettings;

typedef struct {
    ProbeSettings settings;
    Channel *channel;
    SiteMap map;
    CodeCave cave;
    uint64_t traps, next_promotion;
    bool removed;
} Probes;

static inline Target *probes_target(const Probes *probes)
{
    return channel_target(probes->channel);
}

/* Whether the recorder runs in the target. */
static inline bool probes_are_injected(const Probes *probes)
{
    return probes->channel->view != NULL;
}

/* `stop` is the exec stop, which this updates, or NULL for a process that is running. Returns NULL,
 * having told the listener why if that leaves us blind. */
Probes *probes_new(Layout *layout, const ProbeSettings *settings, Stop *stop, void *owner);
/* Whether a forked child got the patches, as opposed to leaving before they were all in place. */
bool probes_were_inherited(const Probes *parent, Target *child);
/* For the child of a fork, at its first stop. On failure the child runs on unrecorded. */
Probes *probes_fork(Probes *parent, Layout *layout, unsigned trace_options, Stop *stop,
                    void *owner);
/* Restores the code. Threads that have hit an int3 already still need probes_on_signal(). */
void probes_remove(Probes *probes);
void probes_free(Probes *probes);

/* Call when the loader has changed the list of libraries. */
void probes_update(Probes *probes);
/* Tries again to move from int3 to jumps, borrowing the thread at this stop. */
void probes_promote(Probes *probes, Stop *stop);
/* Whether the target would die without its tracer. */
bool probes_use_traps(const Probes *probes);
/* Whether `pc` lies in the spinlock loop, where it was or where it has been moved to. */
bool probes_in_spin_lock(const Probes *probes, Address pc);

typedef enum {
    SIGNAL_IS_THEIRS,
    SIGNAL_WAS_OURS,     /* the stop now carries no signal */
    SIGNAL_KEEP_WAITING, /* likewise, and the listener said REPLY_LATER */
} SignalVerdict;

SignalVerdict probes_on_signal(Probes *probes, Stop *stop);
