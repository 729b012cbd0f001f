/* Installs a seccomp filter that kills it on mmap or mprotect with PROT_EXEC, then starts threads
 * and takes its first locks. System calls injected by a tracer pass through the same filter.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { WORKERS = 4, ROUNDS = 1000 };

static pthread_mutex_t own_lock[WORKERS];
static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;
static long total;

static void forbid_executable_mappings(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void *count(void *own)
{
    pthread_mutex_init(own, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(own);
        pthread_mutex_lock(&total_lock);
        total++;
        pthread_mutex_unlock(&total_lock);
        pthread_mutex_unlock(own);
    }
    return NULL;
}

int main(void)
{
    pthread_t workers[WORKERS];
    int status;
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    forbid_executable_mappings();
    pid_t probe = fork();
    CHECK(probe >= 0);
    if (probe == 0) {
        (void)mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        _exit(0);
    }
    CHECK(waitpid(probe, &status, 0) == probe && WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_create(&workers[w], NULL, count, &own_lock[w]) == 0);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_join(workers[w], NULL) == 0);
    CHECK(total == WORKERS * ROUNDS);
    usleep(300000);
    printf("filter enforced, counted to %ld\n", total);
    return 0;
}
