/* The supervisor's side of one process's recorder: it allocates the state, and grows it on demand.
 */
#pragma once

#include "breakpoints/inject/inject.h"
#include "breakpoints/probes.h"

typedef struct Channel Channel;

struct ThreadProbes {
    Channel *channel;
    Thread *owner;
    uint64_t thread_pointer;
    Piece state, holds, seen, pairs, ring;
    Address holds_address; /* as the runner sees them */
    GArray *outgrown;      /* Pieces that an interrupted call may still be using */
    uint64_t tail;
    uint64_t repeats; /* events that were no news: a sign that `seen` is too small */
    uint64_t covered; /* the same for `pairs` */
    struct {
        uint64_t hash;
        StackId stack;
    } recent[8]; /* in front of the recording's table, as a thread names the same few over and over
                  */
    bool kept_waiting;
    uint64_t sleep_serial; /* its latest timed sleep, and when that was first seen */
    int64_t sleep_seen_us;
};

struct Channel {
    Arena *arena;
    AddressSpace *owner;
    const ProbeHandlers *handlers;
    /* Called when the loader has changed the list of libraries. */
    void (*on_loader)(Probes *probes);
    Probes *probes;
    Injector injector;
    Address view; /* of the arena in the target; NULL while the supervisor runs the recorder */
    size_t view_size;
    bool view_is_final;
    Piece process, threads, rules;
    size_t slots_used, rules_used;
    GArray *outgrown;
    Roots roots;       /* with pointers for the supervisor */
    GArray *images;    /* the Address of each copy of the recorder in the target */
    GPtrArray *tracks; /* of ThreadProbes */
    GHashTable *by_thread_pointer;
    GHashTable *stacks; /* a hash of return addresses -> StackId */
    bool shares_stacks; /* with its parent or its forks, while they have the same code */
};

static inline Target *channel_target(const Channel *channel)
{
    return layout_target(channel->injector.layout);
}

static inline void channel_blind(const Channel *channel, const char *what)
{
    channel->handlers->on_blind(channel->handlers->context, channel->owner, what);
}

/* `settings` gives the plain values in Roots. These return NULL if memory is refused. */
Channel *channel_new(const Injector *injector, const ExecMappings *mapped, const Roots *settings,
                     AddressSpace *owner);
Channel *channel_fork(Channel *parent, const Injector *injector, AddressSpace *owner);
void channel_free(Channel *channel);

/* Hands the state over to the target's own recorder. No thread may have a record yet. */
bool channel_inject(Channel *channel);
/* Writes the roots into every image. */
void channel_publish(Channel *channel);
ProcessState *channel_process(const Channel *channel);

ThreadProbes *channel_track_at(const Channel *channel, uint64_t thread_pointer);

/* Spares a thread that we cannot place from asking again. */
void channel_ignore_thread(Channel *channel, uint64_t thread_pointer);

bool channel_add_rules(Channel *channel, const Rule *rules, size_t count);
/* Once it loads or unloads code, an address may mean something else here than in its relatives. */
void channel_unshare_stacks(Channel *channel);
/* After code was unloaded, its addresses may come to mean something else. */
void channel_forget_code(Channel *channel);

/* If there is no room, the thread is marked as unrecorded and the result is NULL. */
ThreadProbes *track_new(Channel *channel, uint64_t thread_pointer, pid_t local_tid, Thread *owner);
/* The forking thread's holds live on in the child. */
void track_inherit(ThreadProbes *child, const ThreadProbes *parent);
void track_free(ThreadProbes *track);

ThreadState *track_state(const ThreadProbes *track);
/* The thread's own entries, oldest first; they change while it runs. */
HoldEntry *track_holds(const ThreadProbes *track, size_t *count);
/* The thread must be stopped outside the recorder. */
void track_start_epoch(ThreadProbes *track);

void track_note_news(ThreadProbes *track, News news);

/* These are called while the thread waits for an answer. */
bool track_grow_holds(ThreadProbes *track);
void track_grow_journal(ThreadProbes *track);
void track_grow_pairs(ThreadProbes *track);
