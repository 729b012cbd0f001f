/* The threads that are attached to because they are about to exec, so that the new program can get
 * its probes before its first instruction. */
#pragma once

#include "supervisor/tracer.h"

GHashTable *execs_new(void);
/* Takes over `origin`, which the new program is to come after, and which may be NULL. Fails with
 * errno set. */
bool execs_attach(const Tracer *tracer, pid_t tid, ThreadHistory *origin);
/* Says that a program is not watched, for the sake of its privilege. */
void execs_remark_privileged(const Tracer *tracer, const char *name);
/* Adds their processes to the tree. That is best done while the kernel loads the programs. */
void execs_prepare(const Tracer *tracer);
bool execs_is_pending(const Tracer *tracer, pid_t pid);

/* At an exec stop. Returns whether it is one of these, and then gives up its origin. */
bool execs_complete(const Tracer *tracer, pid_t former_tid, ThreadHistory **origin);
/* For any other stop; returns whether it was one of theirs, and has been dealt with. */
bool execs_on_stop(const Tracer *tracer, const Stop *stop);
/* Detaches from a thread whose exec has failed. */
void execs_cancel(const Tracer *tracer, pid_t tid);
/* The same for those that were attached to before this time: a signal handler may have jumped away.
 */
void execs_cancel_older(const Tracer *tracer, int64_t time_us);
