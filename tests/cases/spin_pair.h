/* Two spinlocks. Unlike a mutex, a spinlock has no room for a tag that tells it from the last. */
#pragma once

#include "case.h"

static pthread_spinlock_t spinlocks[2];

static inline void init_spinlocks(void)
{
    for (int i = 0; i < 2; i++)
        CHECK(pthread_spin_init(&spinlocks[i], PTHREAD_PROCESS_PRIVATE) == 0);
}

static inline void destroy_spinlocks(void)
{
    for (int i = 0; i < 2; i++)
        CHECK(pthread_spin_destroy(&spinlocks[i]) == 0);
}

static inline void nest_spinlocks(int outer, int inner)
{
    pthread_spin_lock(&spinlocks[outer]);
    pthread_spin_lock(&spinlocks[inner]);
    pthread_spin_unlock(&spinlocks[inner]);
    pthread_spin_unlock(&spinlocks[outer]);
}
