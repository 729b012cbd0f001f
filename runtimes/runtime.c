#include "runtimes/runtime.h"

#include <glib.h>

#define LOCK(kind, mode, manner) OP(ACTION_LOCK, OBJECT_##kind, MODE_##mode, MANNER_##manner)
#define ON(action, kind) OP(ACTION_##action, OBJECT_##kind, MODE_EXCLUSIVE, MANNER_BLOCKING)
#define JOIN(action, manner) OP(ACTION_##action, OBJECT_THREAD, MODE_EXCLUSIVE, MANNER_##manner)

enum { BOTH = IN_GLIBC | IN_MUSL };

/* glibc's C11 calls pass through these. musl's condition waits unlock and lock through them too. */
const Hook hooks[] = {
    [QUICK_MUTEX_LOCK] = {"pthread_mutex_lock", LOCK(MUTEX, EXCLUSIVE, BLOCKING), BOTH},
    [QUICK_READ_LOCK] = {"pthread_rwlock_rdlock", LOCK(RWLOCK, READ, BLOCKING), BOTH},
    [QUICK_WRITE_LOCK] = {"pthread_rwlock_wrlock", LOCK(RWLOCK, WRITE, BLOCKING), BOTH},
    [QUICK_SPIN_LOCK] = {"pthread_spin_lock", LOCK(SPINLOCK, EXCLUSIVE, BLOCKING), BOTH},
    [QUICK_MUTEX_UNLOCK] = {"pthread_mutex_unlock", ON(UNLOCK, MUTEX), BOTH},
    [QUICK_RWLOCK_UNLOCK] = {"pthread_rwlock_unlock", ON(UNLOCK, RWLOCK), BOTH},
    [QUICK_SPIN_UNLOCK] = {"pthread_spin_unlock", ON(UNLOCK, SPINLOCK), BOTH},
    [QUICK_MUTEX_TRY] = {"pthread_mutex_trylock", LOCK(MUTEX, EXCLUSIVE, TRY), BOTH},

    {"pthread_mutex_timedlock", LOCK(MUTEX, EXCLUSIVE, TIMED), BOTH | CALLS_TRY},
    {"pthread_mutex_clocklock", LOCK(MUTEX, EXCLUSIVE, TIMED), IN_GLIBC},
    {"pthread_mutex_init", ON(INIT, MUTEX), BOTH},
    {"pthread_mutex_destroy", ON(DESTROY, MUTEX), BOTH},
    {"mtx_lock", LOCK(MUTEX, EXCLUSIVE, BLOCKING), IN_MUSL},
    {"mtx_trylock", LOCK(MUTEX, EXCLUSIVE, TRY), IN_MUSL | CALLS_TRY},

    {"pthread_rwlock_tryrdlock", LOCK(RWLOCK, READ, TRY), BOTH},
    {"pthread_rwlock_timedrdlock", LOCK(RWLOCK, READ, TIMED), BOTH | CALLS_TRY},
    {"pthread_rwlock_clockrdlock", LOCK(RWLOCK, READ, TIMED), IN_GLIBC},
    {"pthread_rwlock_trywrlock", LOCK(RWLOCK, WRITE, TRY), BOTH},
    {"pthread_rwlock_timedwrlock", LOCK(RWLOCK, WRITE, TIMED), BOTH | CALLS_TRY},
    {"pthread_rwlock_clockwrlock", LOCK(RWLOCK, WRITE, TIMED), IN_GLIBC},
    {"pthread_rwlock_init", ON(INIT, RWLOCK), BOTH},
    {"pthread_rwlock_destroy", ON(DESTROY, RWLOCK), BOTH},

    {"pthread_spin_trylock", LOCK(SPINLOCK, EXCLUSIVE, TRY), BOTH},
    {"pthread_spin_init", ON(INIT, SPINLOCK), BOTH},
    {"pthread_spin_destroy", ON(DESTROY, SPINLOCK), BOTH},

    {"pthread_cond_wait", ON(COND_WAIT, CONDVAR), IN_GLIBC},
    {"pthread_cond_timedwait", ON(COND_WAIT, CONDVAR), IN_GLIBC},
    {"pthread_cond_clockwait", ON(COND_WAIT, CONDVAR), IN_GLIBC},
    {"pthread_barrier_wait", ON(BARRIER, BARRIER), BOTH},
    {"pthread_once", ON(ONCE, ONCE), BOTH},

    {"pthread_create", ON(CREATE, THREAD), BOTH},
    {"pthread_join", JOIN(JOIN, BLOCKING), BOTH},
    {"pthread_tryjoin_np", JOIN(JOIN, TRY), IN_GLIBC},
    {"pthread_timedjoin_np", JOIN(JOIN, TIMED), BOTH},
    {"pthread_clockjoin_np", JOIN(CLOCK_JOIN, TIMED), IN_GLIBC},

    {"__cxa_guard_acquire", LOCK(STATIC_GUARD, EXCLUSIVE, BLOCKING), IN_CXX_RUNTIME},
    {"__cxa_guard_release", ON(UNLOCK, STATIC_GUARD), IN_CXX_RUNTIME},
    {"__cxa_guard_abort", ON(UNLOCK, STATIC_GUARD), IN_CXX_RUNTIME},

    {"sem_wait", ON(SEM_WAIT, SEMAPHORE), BOTH | FOR_RACES},
    {"sem_timedwait", ON(SEM_WAIT, SEMAPHORE), BOTH | FOR_RACES},
    {"sem_clockwait", ON(SEM_WAIT, SEMAPHORE), IN_GLIBC | FOR_RACES},
    {"sem_trywait", OP(ACTION_SEM_WAIT, OBJECT_SEMAPHORE, 0, MANNER_TRY), BOTH | FOR_RACES},
    {"sem_post", ON(SEM_POST, SEMAPHORE), BOTH | FOR_RACES},

    {"_dl_debug_state", ON(LOADER, NONE), IN_LOADER},
    {"_exit", ON(EXIT, NONE), IN_LIBC},
    {"ptrace", ON(PTRACE, NONE), IN_LIBC},
    {"prctl", ON(PRCTL, NONE), IN_LIBC},
    {"alarm", ON(ALARM, NONE), IN_LIBC},
    {"setitimer", ON(SETITIMER, NONE), IN_LIBC},
    {"timer_settime", ON(TIMER_SETTIME, NONE), IN_LIBC},
    {"syscall", ON(SYSCALL, NONE), IN_LIBC | FOR_RECORDER},
    {"munmap", ON(UNMAP, NONE), IN_LIBC | FOR_RECORDER},
    {"brk", ON(UNMAP, NONE), IN_LIBC | FOR_RECORDER},
    {"epoll_wait", ON(TIMED_SLEEP, NONE), IN_LIBC | FOR_RECORDER},
    {"epoll_pwait", ON(TIMED_SLEEP, NONE), IN_LIBC | FOR_RECORDER},
    {"sigtimedwait", ON(TIMED_SLEEP, NONE), IN_LIBC | FOR_RECORDER},
    {"exit", ON(LEAK_EXIT, NONE), IN_LIBC | FOR_LEAKS},
    {"__lsan_do_leak_check", ON(LEAK_CHECK, NONE), IN_LEAK_CHECKER},
    {"__lsan_do_recoverable_leak_check", ON(LEAK_CHECK, NONE), IN_LEAK_CHECKER},
};

const size_t hook_count = G_N_ELEMENTS(hooks);
G_STATIC_ASSERT(G_N_ELEMENTS(hooks) < SLOTS);
