/* Ignored signals keep coming during a wait in io_uring_enter. A timed wait must expire before
 * they end, and a call that also submits a request must not return until that is complete.
 * Expected: no deadlock detected
 * Variants: timeout submit
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 */
#include "../case.h"

#include <linux/io_uring.h>

enum { SIGNALS = 100, SIGNAL_EVERY_MS = 50, PAGE = 4096 };
static const struct __kernel_timespec half_second = {.tv_nsec = 500000000};
static struct io_uring_params layout;
static int *sent;

static void disturb(void)
{
    while (bump(sent) < SIGNALS && kill(getppid(), SIGCHLD) == 0)
        usleep(SIGNAL_EVERY_MS * 1000);
}

static bool expires_amid_signals(int ring)
{
    const struct io_uring_getevents_arg wait = {.ts = (unsigned long)&half_second};
    const long result = syscall(SYS_io_uring_enter, ring, 0, 1,
                                IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait, sizeof wait);
    return result == -1 && errno == ETIME && peek(sent) < SIGNALS;
}

static bool completes_its_request(int ring)
{
    const int access = PROT_READ | PROT_WRITE;
    char *queues = mmap(NULL, PAGE, access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request = mmap(NULL, PAGE, access, MAP_SHARED, ring, IORING_OFF_SQES);
    CHECK(queues != MAP_FAILED && request != MAP_FAILED);
    *request = (struct io_uring_sqe){
        .opcode = IORING_OP_TIMEOUT, .addr = (unsigned long)&half_second, .len = 1};
    bump((int *)(queues + layout.sq_off.tail));
    return syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1 &&
           peek((int *)(queues + layout.cq_off.tail)) == 1;
}

int main(int argc, char **argv)
{
    (void)argc;
    const int ring = (int)syscall(SYS_io_uring_setup, 4, &layout);
    if (ring < 0 || !(layout.features & IORING_FEAT_EXT_ARG)) {
        say("this system has no io_uring with timeouts");
        return 0;
    }
    sent = shared_memory(sizeof *sent);
    const pid_t child = start_child(disturb);
    const bool undisturbed =
        variant_is(argv, "submit") ? completes_its_request(ring) : expires_amid_signals(ring);
    kill(child, SIGKILL);
    finish_child(child);
    CHECK(undisturbed);
}
