/* The supervisor's side of one process's recorder: it allocates the state, and grows it on demand.
 */
#pragma once

#include "breakpoints/inject/inject.h"

typedef struct Recording Recording;

typedef struct {
    Recording *recording;
    void *owner;
    uint64_t thread_pointer;
    Piece state, holds, seen, ring;
    Address holds_address; /* as the runner sees them */
    GArray *outgrown;      /* Pieces that an interrupted call may still be using */
    uint64_t tail;
    uint64_t repeats; /* events that were no news: a sign that `seen` is too small */
    struct {
        uint64_t hash;
        StackId stack;
    } recent[8]; /* in front of the recording's table, as a thread names the same few over and over
                  */
    bool kept_waiting;
    uint64_t sleep_serial; /* its latest timed sleep, and when that was first seen */
    int64_t sleep_seen_us;
} Track;

struct Recording {
    Arena *arena;
    void *owner;
    Injector injector;
    Address view; /* of the arena in the target; NULL while the supervisor runs the recorder */
    size_t view_size;
    bool view_is_final;
    Piece process, threads, rules;
    size_t slots_used, rules_used;
    GArray *outgrown;
    Roots roots;       /* with pointers for the supervisor */
    GArray *images;    /* the Address of each copy of the recorder in the target */
    GPtrArray *tracks; /* of Track */
    GHashTable *by_thread_pointer;
    GHashTable *stacks; /* a hash of return addresses -> StackId */
    bool shares_stacks; /* with its parent or its forks, while they have the same code */
};

static inline Target *recording_target(const Recording *recording)
{
    return layout_target(recording->injector.layout);
}

/* `settings` gives the plain values in Roots. These return NULL if memory is refused. */
Recording *recording_new(const Injector *injector, const Foothold *foothold, const Roots *settings,
                         void *owner);
Recording *recording_fork(Recording *parent, const Injector *injector, void *owner);
void recording_free(Recording *recording);

/* Hands the state over to the target's own recorder. Nothing is converted but pointers. */
bool recording_inject(Recording *recording);
/* Writes the roots into every image. */
void recording_publish(Recording *recording);
ProcessState *recording_process(const Recording *recording);

Track *recording_track_at(const Recording *recording, uint64_t thread_pointer);

/* Spares a thread that we cannot place from asking again. */
void recording_ignore_thread(Recording *recording, uint64_t thread_pointer);

bool recording_add_rules(Recording *recording, const Rule *rules, size_t count);
/* Once it loads or unloads code, an address may mean something else here than in its relatives. */
void recording_unshare_stacks(Recording *recording);
/* After code was unloaded, its addresses may come to mean something else. */
void recording_forget_code(Recording *recording);

/* If there is no room, the thread is marked as unrecorded and the result is NULL. */
Track *track_new(Recording *recording, uint64_t thread_pointer, pid_t local_tid, void *owner);
/* The forking thread's holds live on in the child. */
void track_inherit(Track *child, const Track *parent);
void track_free(Track *track);

ThreadState *track_state(const Track *track);
/* The thread's own entries, oldest first; they change while it runs. */
Hold *track_holds(const Track *track, size_t *count);
/* The thread must be stopped outside the recorder. */
void track_start_epoch(Track *track);

/* These are called while the thread waits for an answer. */
bool track_grow_holds(Track *track);
void track_grow_journal(Track *track);
