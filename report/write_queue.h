/* Writes output without ever waiting for a reader that has stopped reading.
 *
 * A descriptor that the command shares cannot be made non-blocking, and the command may take its
 * room between a poll and a write. So for anything but a regular file, a short-lived thread does
 * the write. Descriptors of the same pipe, socket or terminal share one queue, which keeps their
 * order. Only one thread may call these functions. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Returns once the text is written, or is queued because there is no room; false if it has failed.
 * The errno of a failure, then or later, goes to `*failure` unless that is NULL or already set.
 * The descriptor and `failure` must stay valid until write_queue_flush(). */
bool write_queue_add(int descriptor, const char *text, atomic_int *failure);

/* To keep memory bounded, the caller must drop whatever it can while this is true. */
bool write_queue_is_full(int descriptor);

/* Waits until every queue is empty. Once dlwatch is interrupted it waits for one second in all, and
 * what is left then fails with ECANCELED. A pending SIGINT, SIGTERM, SIGHUP or SIGQUIT counts. */
void write_queue_flush(void);
void write_queue_note_interrupt(void);
