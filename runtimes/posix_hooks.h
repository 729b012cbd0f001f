/* The hooks that every C library has. */
#pragma once

#include "runtimes/hook.h"

#define ON_LOCK(name, type, mode, manner, ...)                                                     \
    HOOK(name, PART_THREADS, ACTION_LOCK, type, MODE_##mode, MANNER_##manner, __VA_ARGS__)
#define ON_OBJECT(name, action, type, ...)                                                         \
    HOOK(name, PART_THREADS, ACTION_##action, type, __VA_ARGS__)
#define IN_LIBC(name, action, ...) HOOK(name, PART_MAIN, ACTION_##action, __VA_ARGS__)

/* The first eight are in the order of the recorder's quick entries. `timed` is the flags of the
 * timed lock calls. */
/* clang-format off */
#define POSIX_HOOKS(mutex, rwlock, spinlock, once, barrier, timed)                                 \
    ON_LOCK("pthread_mutex_lock", mutex, EXCLUSIVE, BLOCKING),                                     \
    ON_LOCK("pthread_rwlock_rdlock", rwlock, READ, BLOCKING),                                      \
    ON_LOCK("pthread_rwlock_wrlock", rwlock, WRITE, BLOCKING),                                     \
    ON_LOCK("pthread_spin_lock", spinlock, EXCLUSIVE, BLOCKING),                                   \
    ON_OBJECT("pthread_mutex_unlock", UNLOCK, mutex),                                              \
    ON_OBJECT("pthread_rwlock_unlock", UNLOCK, rwlock),                                            \
    ON_OBJECT("pthread_spin_unlock", UNLOCK, spinlock),                                            \
    ON_LOCK("pthread_mutex_trylock", mutex, EXCLUSIVE, TRY),                                       \
    ON_LOCK("pthread_mutex_timedlock", mutex, EXCLUSIVE, TIMED, timed),                            \
    ON_OBJECT("pthread_mutex_init", INIT, mutex),                                                  \
    ON_OBJECT("pthread_mutex_destroy", DESTROY, mutex),                                            \
    ON_LOCK("pthread_rwlock_tryrdlock", rwlock, READ, TRY),                                        \
    ON_LOCK("pthread_rwlock_timedrdlock", rwlock, READ, TIMED, timed),                             \
    ON_LOCK("pthread_rwlock_trywrlock", rwlock, WRITE, TRY),                                       \
    ON_LOCK("pthread_rwlock_timedwrlock", rwlock, WRITE, TIMED, timed),                            \
    ON_OBJECT("pthread_rwlock_init", INIT, rwlock),                                                \
    ON_OBJECT("pthread_rwlock_destroy", DESTROY, rwlock),                                          \
    ON_LOCK("pthread_spin_trylock", spinlock, EXCLUSIVE, TRY),                                     \
    ON_OBJECT("pthread_spin_init", INIT, spinlock),                                                \
    ON_OBJECT("pthread_spin_destroy", DESTROY, spinlock),                                          \
    ON_OBJECT("pthread_barrier_wait", BARRIER, barrier),                                           \
    ON_OBJECT("pthread_once", ONCE, once),                                                         \
    ON_OBJECT("pthread_create", CREATE, NULL),                                                     \
    ON_OBJECT("pthread_join", JOIN, NULL),                                                         \
    ON_OBJECT("pthread_timedjoin_np", JOIN, NULL, .manner = MANNER_TIMED),                         \
    ON_OBJECT("pthread_setname_np", NAME, NULL),                                                   \
    ON_OBJECT("sem_wait", SEM_WAIT, NULL, .flags = FOR_RACES),                                     \
    ON_OBJECT("sem_timedwait", SEM_WAIT, NULL, .flags = FOR_RACES),                                \
    ON_OBJECT("sem_trywait", SEM_WAIT, NULL, .manner = MANNER_TRY, .flags = FOR_RACES),            \
    ON_OBJECT("sem_post", SEM_POST, NULL, .flags = FOR_RACES),                                     \
    HOOK("_dl_debug_state", PART_LOADER, ACTION_LOADER),                                           \
    IN_LIBC("_exit", EXIT),                                                                        \
    IN_LIBC("prctl", PRCTL),                                                                       \
    IN_LIBC("alarm", ALARM),                                                                       \
    IN_LIBC("setitimer", SETITIMER),                                                               \
    IN_LIBC("timer_settime", TIMER_SETTIME),                                                       \
    IN_LIBC("syscall", SYSCALL, .flags = FOR_RECORDER),                                            \
    IN_LIBC("_Fork", FORK, .flags = FOR_RECORDER),                                                 \
    IN_LIBC("fork", FORK, .flags = FOR_RECORDER | FALLBACK),                                       \
    IN_LIBC("clone", CLONE, .flags = FOR_RECORDER),                                                \
    IN_LIBC("execve", EXECVE, .flags = FOR_RECORDER),                                              \
    IN_LIBC("execveat", EXECVEAT, .flags = FOR_RECORDER),                                          \
    IN_LIBC("fexecve", FEXECVE, .flags = FOR_RECORDER),                                            \
    IN_LIBC("mmap", MAP, .flags = FOR_RECORDER),                                                   \
    IN_LIBC("mremap", REMAP, .flags = FOR_RECORDER),                                               \
    IN_LIBC("munmap", UNMAP, .flags = FOR_RECORDER),                                               \
    IN_LIBC("mprotect", PROTECT, .flags = FOR_RECORDER),                                           \
    IN_LIBC("shmdt", PROTECT, .flags = FOR_RECORDER),                                              \
    IN_LIBC("sigaltstack", SIGNAL_STACK, .flags = FOR_RECORDER),                                   \
    IN_LIBC("brk", PROTECT, .flags = FOR_RECORDER)
/* clang-format on */
