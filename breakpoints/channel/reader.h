/* What recorders have to say. `process` and `thread` are the owners given to recordings and tracks.
 */
#pragma once

#include "breakpoints/channel/channel.h"

typedef enum { ANSWER_NO, ANSWER_YES, ANSWER_LATER } Answer;

typedef struct {
    /* Returns whether it was news. Stack hashes resolve through listener_stack(). */
    bool (*event)(void *thread, const Event *event);
    Answer (*question)(void *thread, Ask question, const Call *call);
    /* The thread is waiting in its first call from somewhere. */
    void (*new_site)(void *thread, const Call *call);
    /* Returns whether it could tell which thread that is. */
    bool (*stranger)(void *process, uint64_t thread_pointer);
    void (*loader)(void *process);
    void (*blind)(void *process, const char *what);
} Listener;

void listener_set(const Listener *chosen);
const Listener *listener_get(void);

StackId listener_stack(Track *track, uint64_t hash);

/* Delivers the waiting events of all the arena's threads, in order. */
void listener_drain(Arena *arena);
/* Drains each arena whose bell has rung and answers its questions. Returns whether any had. */
bool listener_serve(void);
/* While set, recorders ring without a system call, and listener_bell_rang() must be polled. */
void listener_set_polling(bool polling);
bool listener_bell_rang(void);

Answer listener_answer(Track *track, Ask question);
void listener_answer_knock(Recording *recording, uint64_t reason);
/* Ends the wait of a thread that was answered with ANSWER_LATER. */
void listener_answer_late(Track *track, bool answer);
