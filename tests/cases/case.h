/* Scaffolding for test programs, in C and C++. Threads are paced with relaxed atomics, which
 * order nothing as far as dlwatch or ThreadSanitizer can see. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) check_that((condition), #condition, __LINE__)

typedef void Job(void);

static inline void check_that(bool holds, const char *text, int line)
{
    if (holds)
        return;
    dprintf(STDOUT_FILENO, "line %d: %s is false (errno %d)\n", line, text, errno);
    _exit(1);
}

/* Under Yama, only an ancestor may attach unless the target says otherwise. */
__attribute__((constructor)) static void allow_attaching(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static inline bool variant_is(char *const *argv, const char *name)
{
    return argv[1] && strcmp(argv[1], name) == 0;
}

static inline void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

static inline int peek(const int *counter)
{
    return __atomic_load_n(counter, __ATOMIC_RELAXED);
}

static inline int bump(int *counter)
{
    return __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED);
}

static inline void await_count(const int *counter, int count)
{
    while (peek(counter) < count)
        usleep(500);
}

/* Returns once this many threads have called it. */
static inline void meet(int parties)
{
    static int arrived;
    bump(&arrived);
    await_count(&arrived, parties);
}

static inline void *run_job(void *job)
{
    ((Job *)job)();
    return NULL;
}

static inline pthread_t start(Job *job)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_job, (void *)job) == 0);
    return thread;
}

static inline void finish(pthread_t thread)
{
    CHECK(pthread_join(thread, NULL) == 0);
}

static inline void run_both(Job *first, Job *second)
{
    pthread_t one = start(first), other = start(second);
    finish(one);
    finish(other);
}

struct turn {
    Job *job;
    int done;
};

static inline void *run_turn(void *argument)
{
    struct turn *turn = (struct turn *)argument;
    turn->job();
    bump(&turn->done);
    return NULL;
}

/* Runs the job to its end in a new thread, without the ordering that a join would give. */
static inline void take_turn(Job *job)
{
    struct turn *turn = (struct turn *)malloc(sizeof *turn);
    pthread_t thread;
    CHECK(turn != NULL);
    turn->job = job;
    turn->done = 0;
    CHECK(pthread_create(&thread, NULL, run_turn, turn) == 0);
    await_count(&turn->done, 1);
}

static inline void touch(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
}

static inline void nest(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
    pthread_mutex_lock(outer);
    pthread_mutex_lock(inner);
    pthread_mutex_unlock(inner);
    pthread_mutex_unlock(outer);
}

/* One side of a certain deadlock. */
static inline void cross(pthread_mutex_t *mine, pthread_mutex_t *theirs)
{
    pthread_mutex_lock(mine);
    meet(2);
    pthread_mutex_lock(theirs);
}

static inline void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static inline pid_t start_child(Job *job)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        allow_attaching();
        job();
        _exit(0);
    }
    return child;
}

static inline int finish_child(pid_t child)
{
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

static inline struct timespec seconds_from_now(clockid_t clock, int seconds)
{
    struct timespec deadline;
    clock_gettime(clock, &deadline);
    deadline.tv_sec += seconds;
    return deadline;
}

static inline bool has_passed(struct timespec moment)
{
    const struct timespec now = seconds_from_now(CLOCK_MONOTONIC, 0);
    return now.tv_sec > moment.tv_sec ||
           (now.tv_sec == moment.tv_sec && now.tv_nsec >= moment.tv_nsec);
}

static inline void init_writer_preferring(pthread_rwlock_t *lock)
{
#ifdef __GLIBC__
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(lock, &attributes);
#else
    pthread_rwlock_init(lock, NULL);
#endif
}

/* The pid of the calling thread's tracer, or 0. */
static inline long own_tracer(void)
{
    static const char key[] = "TracerPid:";
    char status[4096] = "";
    const int file = open("/proc/thread-self/status", O_RDONLY);
    CHECK(read(file, status, sizeof status - 1) > 0);
    close(file);
    const char *field = strstr(status, key);
    CHECK(field != NULL);
    return strtol(field + strlen(key), NULL, 10);
}

/* A fault undoes both of these steps, even if a tracer then hides the signal. */
static inline void block_faults(void)
{
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &faults, NULL);
    signal(SIGSEGV, _exit);
}

static inline bool faults_are_still_blocked(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return sigismember(&blocked, SIGSEGV) && signal(SIGSEGV, _exit) == _exit;
}

#ifdef __GLIBC__
/* Joins by the call that the variant names: timed, clock or try. */
static inline int join_within(char *const *argv, pthread_t thread, int seconds)
{
    const clockid_t clock = variant_is(argv, "clock") ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    const struct timespec deadline = seconds_from_now(clock, seconds);
    return variant_is(argv, "try")     ? pthread_tryjoin_np(thread, NULL)
           : variant_is(argv, "timed") ? pthread_timedjoin_np(thread, NULL, &deadline)
                                       : pthread_clockjoin_np(thread, NULL, clock, &deadline);
}
#endif
