// Three inversions, or a hang, behind lock wrappers. The argument says which, or who runs first.
// As a PLUGIN it is only the wrappers, which -DLINKED then leaves out.
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <semaphore.h>
#include <thread>
#include <unistd.h>

#ifndef INLINING
#define INLINING
#endif

namespace port
{
struct Mutex {
    std::mutex inner;
    void Lock();
    void LockSlow();
};
struct MutexLock {
    Mutex *mutex;
    explicit MutexLock(Mutex *wanted);
    ~MutexLock()
    {
        mutex->inner.unlock();
    }
};
struct CondVar {
    std::condition_variable inner;
    void Wait(Mutex *mutex);
};

#ifndef LINKED
INLINING void Mutex::LockSlow()
{
    inner.lock();
}
INLINING void Mutex::Lock()
{
    LockSlow();
}
INLINING MutexLock::MutexLock(Mutex *wanted) : mutex(wanted)
{
    mutex->Lock();
}
INLINING void CondVar::Wait(Mutex *mutex)
{
    std::unique_lock<std::mutex> held(mutex->inner, std::adopt_lock);
    inner.wait(held);
    held.release();
}
#endif
} // namespace port

#ifndef PLUGIN
struct Account {
    port::Mutex mu;
};

static port::Mutex account_mu, ledger_mu;

__attribute__((noinline)) static void debit(port::Mutex *first, port::Mutex *second)
{
    port::MutexLock outer(first);
    port::MutexLock inner(second); // debit asks
}

__attribute__((noinline)) static void audit(port::Mutex *first, port::Mutex *second)
{
    port::MutexLock outer(first);
    port::MutexLock inner(second); // audit asks
    usleep(1);                     // or gcc would merge it with debit
}

template <typename Kind> static void transfer(Kind &from, Kind &to)
{
    auto both = [&] {
        port::MutexLock outer(&from.mu);
        port::MutexLock inner(&to.mu); // transfer asks
    };
    both();
}

// Nothing in these names says that they lock.
INLINING static void check(const char *call, int result)
{
    if (result != 0) {
        fprintf(stderr, "%s failed\n", call);
        abort();
    }
}
INLINING static void claim(pthread_mutex_t *mutex)
{
    check("lock", pthread_mutex_lock(mutex));
}
INLINING static void seize(pthread_mutex_t *mutex)
{
    claim(mutex);
}
INLINING static void grab(pthread_mutex_t *mutex)
{
    seize(mutex);
}
INLINING static void hold(pthread_mutex_t *mutex)
{
    grab(mutex);
}

static pthread_mutex_t index_mu = PTHREAD_MUTEX_INITIALIZER, cache_mu = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void lock_tables(pthread_mutex_t *first, pthread_mutex_t *second)
{
    hold(first);
    hold(second); // lock_tables asks
    pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
}

__attribute__((noinline)) static void await_reply(port::CondVar *replied)
{
    port::MutexLock waiting(&account_mu);
    replied->Wait(&account_mu); // await_reply asks
}

INLINING static void xsem_wait(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

__attribute__((noinline)) static void next_job(sem_t *jobs)
{
    xsem_wait(jobs); // next_job asks
    sem_destroy(jobs);
}

int main(int, char **argv)
{
    static port::CondVar replied;
    static sem_t jobs;
    if (strcmp(argv[1], "await_reply") == 0)
        await_reply(&replied);
    if (strcmp(argv[1], "next_job") == 0 && sem_init(&jobs, 0, 0) == 0)
        next_job(&jobs);
    Account savings, *current = new Account;
    const auto forward = [&] {
        debit(&account_mu, &ledger_mu);
        lock_tables(&index_mu, &cache_mu);
        transfer(savings, *current);
    };
    const auto backward = [&] {
        audit(&ledger_mu, &account_mu);
        lock_tables(&cache_mu, &index_mu);
        transfer(*current, savings);
    };
    if (strcmp(argv[1], "forward") == 0) {
        forward();
        std::thread(backward).join();
    } else {
        std::thread(backward).join();
        forward();
    }
    delete current;
}
#endif
