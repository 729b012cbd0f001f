/* Tells the service threads of a JVM or a Go program from the program's own, and adds to a finding
 * what is known about such a runtime. It has no part in any proof. */
#pragma once

#include "hangs/tree_sample.h"

typedef struct ManagedThreads ManagedThreads;

/* A process is read when it is first asked about. The tree must outlive the result. */
ManagedThreads *managed_threads_new(const TreeSample *tree);
void managed_threads_free(ManagedThreads *managed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ManagedThreads, managed_threads_free)

bool managed_threads_is_service(ManagedThreads *managed, ThreadSample *thread);
/* For a Java monitor, or a lock of java.util.concurrent. */
bool managed_threads_waits_for_lock(ManagedThreads *managed, const ThreadSample *thread);
/* It is a service thread, or waits for work in a way that is usual in its runtime. */
bool managed_threads_is_idle(ManagedThreads *managed, ThreadSample *thread);

void managed_threads_explain(ManagedThreads *managed, Finding *finding);
