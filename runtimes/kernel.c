#include "runtimes/kernel.h"

#include "tracee/syscalls.h"

#include <linux/futex.h>
#include <sys/sem.h>
#include <sys/syscall.h>

bool kernel_is_wait(const ProcCall *call)
{
    return call->state == CALL_BLOCKED &&
           (call->number == SYS_semop || call->number == SYS_semtimedop ||
            call->number == SYS_futex_waitv);
}

/* Any process that knows the set's id can post to it. */
static Wait decode_semaphore(Target *target, const ProcCall *call)
{
    struct sembuf first;
    if (!target_read(target, address_of(call->arguments[1]), &first, sizeof first))
        return (Wait){0};
    const int id = (int)call->arguments[0];
    g_autofree char *name = call->arguments[2] == 1
                                ? g_strdup_printf("semaphore %u of semid %d", first.sem_num, id)
                                : g_strdup_printf("semaphores of semid %d", id);
    return (Wait){OBJECT_SEMAPHORE, .variety = "System V semaphore",
                  .timed = call->number == SYS_semtimedop && call->arguments[3],
                  .open_to_outsiders = true, .file = g_intern_string(name)};
}

/* A wake of any of the words ends it. It goes by the first. */
static Wait decode_futex_set(Target *target, const ProcCall *call)
{
    enum { MOST_WORDS = 128 };
    struct {
        uint64_t value;
        Address word;
        uint32_t flags, reserved;
    } set[MOST_WORDS];
    const uint32_t count = (uint32_t)call->arguments[1];
    if (count == 0 || count > MOST_WORDS ||
        !target_read(target, address_of(call->arguments[0]), set, count * sizeof *set))
        return (Wait){0};
    Wait wait = {OBJECT_EVENT,
                 .address = set[0].word,
                 .variety = "multi-word",
                 .timed = call->arguments[3] != 0,
                 .in_futex = true,
                 .futex_word = set[0].word};
    for (uint32_t i = 0; i < count; i++) {
        wait.open_to_outsiders |= !(set[i].flags & FUTEX_PRIVATE_FLAG);
        wait.word_changed |= target_read_u32(target, set[i].word) != set[i].value;
    }
    return wait;
}

Wait kernel_decode(Target *target, const ProcCall *call)
{
    return call->number == SYS_futex_waitv ? decode_futex_set(target, call)
                                           : decode_semaphore(target, call);
}
