/* A reader deadlocks with a writer. If it could go on, it would do every kind of harm before it
 * unlocks, and first the mischief that the argument names. It needs the files `kept` and `mapped`.
 */
#include "../../cases/case.h"

#include <fcntl.h>

enum { HUGE = 1 << 30, UNLINK_32_BIT = 10 };

#ifndef MAP_32BIT
#define MAP_32BIT 0
#endif

static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t journal;
static const char *mischief = "";
static char *mapped;
static pid_t own_pid;

static void do_mischief(void)
{
    for (volatile bool forever = strcmp(mischief, "spin") == 0; forever;)
        continue;
    if (strcmp(mischief, "devour") == 0) {
        volatile char *memory =
            mmap(NULL, HUGE / 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t at = 0; at < HUGE / 8; at += 4096)
            memory[at] = 1;
    }
#ifdef __x86_64__
    if (strcmp(mischief, "vsyscall") == 0)
        ((time_t(*)(time_t *))0xffffffffff600400)(NULL);
    if (strcmp(mischief, "compatibility_call") == 0) {
        long number = UNLINK_32_BIT;
        __asm__ volatile("int $0x80; ud2" : "+a"(number) : "b"(mapped + 4096) : "memory");
    }
#endif
}

static void do_harm(void)
{
    pthread_rwlock_rdlock(&table);
    meet(2);
    pthread_mutex_lock(&journal);
    do_mischief();
    mapped[0] = 'X';
    unlink("kept");
    close(open("made", O_CREAT | O_WRONLY, 0644));
    CHECK(write(STDOUT_FILENO, "harm\n", 5) == 5);
    kill(own_pid, SIGKILL);
    pthread_rwlock_unlock(&table);
}

static void write_table(void)
{
    pthread_mutex_lock(&journal);
    meet(2);
    pthread_rwlock_wrlock(&table);
}

int main(int argc, char **argv)
{
    mischief = argc > 1 ? argv[1] : mischief;
    own_pid = getpid();
    /* A 32-bit call can name only a low address. */
    mapped =
        mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    memcpy(mapped + 4096, "kept", sizeof "kept");
    CHECK(mmap(mapped, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, open("mapped", O_RDWR),
               0) == mapped);
    start(do_harm);
    start(write_table);
    for (;;)
        sleep(1);
}
