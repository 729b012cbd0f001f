/* The processes at the other end of a pipe, a file lock or a shared mapping. */
#pragma once

#include "runtimes/wait.h"

/* Remembers descriptor tables for the length of one look. */
typedef struct Counterparts Counterparts;

Counterparts *counterparts_new(void);
void counterparts_free(Counterparts *counterparts);

/* Whether the process of thread `via` has the pipe's other end, or a lock that is in the way.
 * `is_waiter` says that it is the waiting thread's own process. */
bool counterpart_by_descriptor(Counterparts *counterparts, pid_t via, bool is_waiter,
                               const Wait *wait);
/* The same for one descriptor, from the text of its fdinfo file. */
bool counterpart_in_fdinfo(const char *info, bool is_waiter, bool is_own_descriptor,
                           const Wait *wait);
bool counterpart_by_mapping(const GArray *mappings, const Mapping *shared);

/* Whether its descriptors may include some that /proc does not list: those in flight in one of its
 * sockets, and those of an io_uring. */
bool counterpart_has_unlisted_files(Counterparts *counterparts, pid_t via);
/* Whether it has a Unix socket, other than a standard stream, to send descriptors through. */
bool counterpart_can_send_files(Counterparts *counterparts, pid_t via);
