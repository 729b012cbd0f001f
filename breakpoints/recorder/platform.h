/* What the recorder needs from whoever runs it. The logic in this folder is compiled twice:
 * in_target.c supplies these inside the target, and in_supervisor.c inside the supervisor. */
#pragma once

#include "breakpoints/recorder/state.h"

#ifndef RUNS_IN_TARGET
#define RUNS_IN_TARGET true
#endif

#define HOT static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline, unused))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Orders a thread's accesses against its own signal handlers. */
#define SIGNAL_FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)

/* Unreadable memory reads as 0. */
HOT uint64_t load64(Address base, int64_t offset);
HOT uint32_t load32(Address base, int64_t offset);
HOT LockWords lock_words(const LockType *type, Address lock);
HOT const LockType *type_of(Op op);
/* A fault costs a thread that has SIGSEGV blocked its mask and handler, so this asks first. */
static bool is_safe_to_load(const Roots *roots, Address word);
/* Stores the tag unless another thread has replaced `found` first. Returns the one in force. */
static uint64_t claim_tag(Address word, uint64_t found, uint64_t tag);

HOT uint64_t thread_pointer(void);
static bool supervisor_lives(const Roots *roots);
/* Hints that a ring is filling. */
static void wake_supervisor(const Roots *roots);
/* These wait for the supervisor, and fail once it is gone. */
static bool ask(const Roots *roots, ThreadState *thread, QueryKind query);
static bool process_query(const Roots *roots, uint64_t reason);
