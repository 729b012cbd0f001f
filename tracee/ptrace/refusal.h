/* Why the kernel will not let us trace or read a process, and what to do about it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Who may be traced, or may trace: the values of kernel.yama.ptrace_scope. */
typedef enum { YAMA_OFF, YAMA_DESCENDANTS, YAMA_ADMINISTRATORS, YAMA_NOBODY } YamaScope;

YamaScope refusal_yama_scope(void);
Error *refusal_explain(pid_t pid, int cause, bool is_our_child);
