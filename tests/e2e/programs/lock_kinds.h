/* One interface to each type of lock. A macro picks the type, and zeroed memory is such a lock
 * unless NEEDS_INIT is defined. */
#pragma once

#if defined(KIND_GMUTEX)
#include <glib.h>
struct Lock {
    GMutex inner;
    void lock()
    {
        g_mutex_lock(&inner);
    }
    bool try_lock()
    {
        return g_mutex_trylock(&inner);
    }
    void unlock()
    {
        g_mutex_unlock(&inner);
    }
    void begin()
    {
        g_mutex_init(&inner);
    }
    void end()
    {
        g_mutex_clear(&inner);
    }
};
#elif defined(KIND_GRECMUTEX)
#include <glib.h>
struct Lock {
    GRecMutex inner;
    void lock()
    {
        g_rec_mutex_lock(&inner);
    }
    bool try_lock()
    {
        return g_rec_mutex_trylock(&inner);
    }
    void unlock()
    {
        g_rec_mutex_unlock(&inner);
    }
    void begin()
    {
        g_rec_mutex_init(&inner);
    }
    void end()
    {
        g_rec_mutex_clear(&inner);
    }
};
#elif defined(KIND_GRWLOCK)
#include <glib.h>
#define HAS_READERS
struct Lock {
    GRWLock inner;
    void lock()
    {
        g_rw_lock_writer_lock(&inner);
    }
    bool try_lock()
    {
        return g_rw_lock_writer_trylock(&inner);
    }
    void unlock()
    {
        g_rw_lock_writer_unlock(&inner);
    }
    void lock_shared()
    {
        g_rw_lock_reader_lock(&inner);
    }
    void unlock_shared()
    {
        g_rw_lock_reader_unlock(&inner);
    }
    void begin()
    {
        g_rw_lock_init(&inner);
    }
    void end()
    {
        g_rw_lock_clear(&inner);
    }
};
#elif defined(KIND_ABSEIL)
#include <absl/synchronization/mutex.h>
#include <new>
#define HAS_READERS
#define NEEDS_INIT
struct Lock {
    absl::Mutex inner;
    void lock()
    {
        inner.Lock();
    }
    bool try_lock()
    {
        return inner.TryLock();
    }
    void unlock()
    {
        inner.Unlock();
    }
    void lock_shared()
    {
        inner.ReaderLock();
    }
    void unlock_shared()
    {
        inner.ReaderUnlock();
    }
    void begin()
    {
        new (&inner) absl::Mutex;
    }
    void end()
    {
        inner.~Mutex();
    }
};
#elif defined(KIND_OMP)
#include <omp.h>
#define NEEDS_INIT
struct Lock {
    omp_lock_t inner;
    void lock()
    {
        omp_set_lock(&inner);
    }
    bool try_lock()
    {
        return omp_test_lock(&inner);
    }
    void unlock()
    {
        omp_unset_lock(&inner);
    }
    void begin()
    {
        omp_init_lock(&inner);
    }
    void end()
    {
        omp_destroy_lock(&inner);
    }
};
#elif defined(KIND_OMP_NEST)
#include <omp.h>
#define NEEDS_INIT
/* It takes the lock twice and lets go of one, so a single unlock must not end the hold. */
struct Lock {
    omp_nest_lock_t inner;
    void lock()
    {
        omp_set_nest_lock(&inner);
        omp_set_nest_lock(&inner);
        omp_unset_nest_lock(&inner);
    }
    bool try_lock()
    {
        return omp_test_nest_lock(&inner);
    }
    void unlock()
    {
        omp_unset_nest_lock(&inner);
    }
    void begin()
    {
        omp_init_nest_lock(&inner);
    }
    void end()
    {
        omp_destroy_nest_lock(&inner);
    }
};
#else
#include <pthread.h>
#include <unistd.h>
#ifndef BACK_OFF
#define BACK_OFF continue
#endif
#define APART __attribute__((noinline))
/* The program's own, for --lock=Lock::lock/Lock::unlock. */
struct Lock {
#if defined(KIND_WRAPPER)
    long uses;
    pthread_mutex_t inner;
    APART void lock()
    {
        pthread_mutex_lock(&inner);
    }
    bool try_lock()
    {
        return pthread_mutex_trylock(&inner) == 0;
    }
    APART void unlock()
    {
        pthread_mutex_unlock(&inner);
    }
#elif defined(KIND_MONITOR)
    pthread_mutex_t guard;
    pthread_cond_t freed;
    bool taken;
    APART void lock()
    {
        pthread_mutex_lock(&guard);
        while (taken)
            pthread_cond_wait(&freed, &guard);
        taken = true;
        pthread_mutex_unlock(&guard);
    }
    bool try_lock()
    {
        pthread_mutex_lock(&guard);
        const bool was_free = !taken;
        taken = true;
        pthread_mutex_unlock(&guard);
        return was_free;
    }
    APART void unlock()
    {
        pthread_mutex_lock(&guard);
        taken = false;
        pthread_cond_signal(&freed);
        pthread_mutex_unlock(&guard);
    }
#else
    bool taken;
    APART void lock()
    {
        while (!try_lock())
            BACK_OFF;
    }
    bool try_lock()
    {
        return !__atomic_test_and_set(&taken, __ATOMIC_ACQUIRE);
    }
    APART void unlock()
    {
        __atomic_clear(&taken, __ATOMIC_RELEASE);
    }
#endif
    void begin()
    {
        __builtin_memset(this, 0, sizeof *this);
    }
    void end()
    {
    }
};
#endif
