/* Threads sit in eight blocking calls for a second while the main thread takes new locks.
 * Stopping them to patch, inspect, attach or detach makes some return EINTR early.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { EPOLL_WAIT, SIGTIMEDWAIT, NANOSLEEP, POLL, SEMOP, SEM_TIMEDWAIT, READ, RECV, CALLS };

static const char *names[CALLS] = {"epoll_wait", "sigtimedwait",  "nanosleep", "poll",
                                   "semtimedop", "sem_timedwait", "read",      "recv"};
static const struct timespec second = {.tv_sec = 1};
static int pipe_ends[2], sockets[2], semaphore_set;
static sigset_t unsent;
static sem_t unposted;

static int completes_normally(int call)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    switch (call) {
    case EPOLL_WAIT:
        return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1000) == 0;
    case SIGTIMEDWAIT:
        return sigtimedwait(&unsent, NULL, &second) == -1 && errno == EAGAIN;
    case NANOSLEEP:
        return nanosleep(&second, NULL) == 0;
    case POLL:
        return poll(&(struct pollfd){.fd = sockets[1], .events = POLLIN}, 1, 1000) == 0;
    case SEMOP:
        return semtimedop(semaphore_set, &(struct sembuf){0, -1, 0}, 1, &second) && errno == EAGAIN;
    case SEM_TIMEDWAIT:
        return sem_timedwait(&unposted, &deadline) == -1 && errno == ETIMEDOUT;
    case READ:
        return read(pipe_ends[0], &(char){0}, 1) == 1;
    default:
        return recv(sockets[0], &(char){0}, 1, 0) == -1 && errno == EAGAIN;
    }
}

static void *block(void *arg)
{
    int call = (intptr_t)arg;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (!completes_normally(call))
        return errno == EINTR ? "EINTR" : "wrong result";
    clock_gettime(CLOCK_MONOTONIC, &end);
    long ms = (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000;
    return call == READ || ms >= 950 ? "ok" : "early";
}

int main(void)
{
    static pthread_mutex_t locks[51];
    pthread_t threads[CALLS];
    int failures = 0;
    CHECK(sigemptyset(&unsent) == 0 && sigaddset(&unsent, SIGUSR1) == 0);
    pthread_sigmask(SIG_BLOCK, &unsent, NULL);
    sem_init(&unposted, 0, 0);
    CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK(!setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1, 0},
                      sizeof(struct timeval)));
    CHECK((semaphore_set = semget(IPC_PRIVATE, 1, 0600)) >= 0);
    for (intptr_t call = 0; call < CALLS; call++)
        CHECK(pthread_create(&threads[call], NULL, block, (void *)call) == 0);
    for (int i = 0; i < 51; i++) {
        usleep(20000);
        pthread_mutex_init(&locks[i], NULL);
        pthread_mutex_lock(&locks[i]);
        if (i > 0)
            pthread_mutex_unlock(&locks[i - 1]);
    }
    pthread_mutex_unlock(&locks[50]);
    CHECK(write(pipe_ends[1], "x", 1) == 1);
    for (int call = 0; call < CALLS; call++) {
        void *outcome;
        CHECK(pthread_join(threads[call], &outcome) == 0);
        printf("%s: %s\n", names[call], (char *)outcome);
        failures += strcmp(outcome, "ok") != 0;
    }
    semctl(semaphore_set, 0, IPC_RMID);
    return failures != 0;
}
