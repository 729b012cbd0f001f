/* Catches the exit of a waiting thread under --probe=none, where nothing else reports it. A thread
 * that waits for its own lock, or for an owner that has gone, is traced for that one event, to see
 * whether it is still waiting then. */
#pragma once

#include "hangs/tree_sample.h"

typedef struct ExitWatch ExitWatch;

/* `on_stop` is called at each stop of a watched thread, before that goes on. */
ExitWatch *exit_watch_new(void (*on_stop)(void *context, const Stop *stop), void *context);
void exit_watch_free(ExitWatch *watch);

/* Starts or stops watching the thread. Call it after each sweep that has been solved. */
void exit_watch_update(ExitWatch *watch, const ThreadSample *thread, bool is_reported);
/* Returns whether the thread was a watched one. */
bool exit_watch_on_stop(ExitWatch *watch, const Stop *stop);
/* A sweep during the exit finds the thread awake. If its registers show that it is still in the
 * wait that was last seen, this puts that back into the sample. */
bool exit_watch_restore_wait(const ExitWatch *watch, ThreadSample *thread);
void exit_watch_end(ExitWatch *watch);
