/* The only thread reads a pipe that its io_uring writes to after a delay. */
#include "../../cases/case.h"

#include <linux/io_uring.h>

enum { UNSUPPORTED = 77, PAGE = 4096 };

int main(void)
{
    struct io_uring_params layout = {0};
    const int ring = (int)syscall(SYS_io_uring_setup, 2, &layout);
    int ends[2];
    if (ring < 0)
        return UNSUPPORTED;
    char *queue = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entries =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    const struct __kernel_timespec delay = {0, 700000000};
    char byte = 0;
    CHECK(pipe(ends) == 0);
    entries[0] = (struct io_uring_sqe){IORING_OP_TIMEOUT, IOSQE_IO_HARDLINK,
                                       .addr = (unsigned long)&delay, .len = 1};
    entries[1] = (struct io_uring_sqe){IORING_OP_WRITE, .fd = ends[1], .off = ~0ULL,
                                       .addr = (unsigned long)&byte, .len = 1};
    memcpy(queue + layout.sq_off.array, (const unsigned[]){0, 1}, 2 * sizeof(unsigned));
    __atomic_store_n((unsigned *)(queue + layout.sq_off.tail), 2, __ATOMIC_RELEASE);
    CHECK(syscall(SYS_io_uring_enter, ring, 2, 0, 0, NULL, 0) == 2);
    return read(ends[0], &byte, 1) != 1;
}
