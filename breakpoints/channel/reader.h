/* What recorders have to say. `process` and `thread` are the owners given to recordings and tracks.
 */
#pragma once

#include "breakpoints/channel/channel.h"

typedef enum { REPLY_NO, REPLY_YES, REPLY_LATER } Reply;

typedef struct {
    /* Returns whether it was news. Stack hashes resolve through reader_stack(). */
    bool (*event)(void *thread, const Event *event);
    Reply (*query)(void *thread, QueryKind query, const Call *call);
    /* The thread is waiting in its first call from somewhere. */
    void (*new_site)(void *thread, const Call *call);
    /* Returns whether it could tell which thread that is. */
    bool (*stranger)(void *process, uint64_t thread_pointer);
    void (*loader)(void *process);
    void (*blind)(void *process, const char *what);
} Listener;

void listener_set(const Listener *chosen);
const Listener *listener_get(void);

StackId reader_stack(ThreadProbes *track, uint64_t hash);

/* Delivers the waiting events of all the arena's threads, in order. */
void reader_drain(Arena *arena);
/* Drains each arena whose bell has rung and answers its questions. Returns whether any had. */
bool probes_serve(void);
/* While set, recorders ring without a system call, and probes_have_queries() must be polled. */
void probes_set_polling(bool polling);
bool probes_have_queries(void);

Reply reader_reply(ThreadProbes *track, QueryKind query);
void reader_serve_process_query(Channel *channel, uint64_t reason);
/* Ends the wait of a thread that was answered with REPLY_LATER. */
void reader_reply_late(ThreadProbes *track, bool answer);
