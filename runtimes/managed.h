/* Recognizes a JVM or a Go program, and the threads that such a runtime keeps for itself. */
#pragma once

#include "report/managed.h"
#include "symbolize/unwind/unwind.h"

ManagedRuntime managed_runtime_of(Layout *layout);

/* Whether it is `go test` or `go run`, which has no dump to give, but passes on its child's. */
bool managed_is_go_command(pid_t pid);
/* Whether SIGQUIT would bring a dump from a live process. Under -Xrs, it would kill a JVM. */
bool managed_takes_sigquit(pid_t pid);

/* These take a stack of LiveFrames. */

/* Whether the JVM or its launcher started the thread, and no JNI code is running on it. */
bool managed_stack_is_jvm_only(const GArray *frames);
/* Whether it is Go's sysmon, collector or signal thread, or has no goroutine to run. */
bool managed_stack_is_go_service(const GArray *frames);
