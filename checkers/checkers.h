/* Passes each call on to all the checkers of one run. checker.h has the contracts. */
#pragma once

#include "run/run.h"

typedef struct Checkers Checkers;

Checkers *checkers_start(const Run *run);
void checkers_free(Checkers *checkers);

/* Gives the event to the thread's history too. Returns what history made of it. */
News checkers_on_event(const Checkers *checkers, Thread *thread, const Event *event);
Reply checkers_on_query(const Checkers *checkers, Thread *thread, const Query *query);
bool checkers_on_stop(const Checkers *checkers, Thread *thread, Stop *stop);
void checkers_on_thread_end(const Checkers *checkers, Thread *thread);
void checkers_on_process_end(const Checkers *checkers, const Process *process);
int64_t checkers_on_tick(const Checkers *checkers);
void checkers_finish(const Checkers *checkers);
