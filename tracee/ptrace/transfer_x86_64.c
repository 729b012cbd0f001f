#include "tracee/ptrace/transfer.h"

#include "tracee/live.h"
#include "tracee/proc.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel moves no more in one call. */
enum { LARGEST_TRANSFER = 0x7ffff000 };

/* Closing a copy of any other kind of descriptor could flush a file. */
static bool read_socket_option(pid_t tid, int fd, int option, void *value, socklen_t size)
{
    g_autofree char *link = proc_link("%d/fd/%d", tid, fd);
    ProcStatus status;
    if (!link || !g_str_has_prefix(link, "socket:") || !proc_status(tid, &status))
        return false;
    const int process = (int)syscall(SYS_pidfd_open, status.process, 0);
    const int copy = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    const bool read = copy >= 0 && getsockopt(copy, SOL_SOCKET, option, value, &size) == 0;
    if (copy >= 0)
        close(copy);
    if (process >= 0)
        close(process);
    return read;
}

int64_t transfer_socket_timeout(pid_t tid, int fd, int option)
{
    struct timeval timeout;
    if (!read_socket_option(tid, fd, option, &timeout, sizeof timeout) ||
        timeout.tv_sec > INT32_MAX)
        return 0;
    return timeout.tv_sec * G_USEC_PER_SEC + timeout.tv_usec;
}

static bool is_stream(pid_t tid, int fd)
{
    int type;
    return read_socket_option(tid, fd, SO_TYPE, &type, sizeof type) && type == SOCK_STREAM;
}

/* A blocking pipe, socket or terminal; files and devices may take part of a write by themselves. */
static bool blocks_until_done(pid_t tid, int fd)
{
    g_autofree char *info = proc_read("%d/fdinfo/%d", tid, fd);
    g_autofree char *link = proc_link("%d/fd/%d", tid, fd);
    const char *flags = info ? strstr(info, "flags:") : NULL;
    return flags && link && !(strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK) &&
           (g_str_has_prefix(link, "pipe:") || g_str_has_prefix(link, "socket:") ||
            g_str_has_prefix(link, "/dev/pts/") || proc_is_fifo(tid, fd));
}

/* What is left of the first buffer that has not been moved in full. */
static struct iovec rest_of_vector(Target *target, uint64_t vector, uint64_t count, uint64_t moved)
{
    const size_t size = MIN(count, UIO_MAXIOV) * sizeof(struct iovec);
    g_autofree struct iovec *buffers = g_malloc(size);
    const size_t read =
        target_read_some(target, address_of(vector), buffers, size) / sizeof *buffers;
    for (size_t i = 0; i < read; moved -= buffers[i++].iov_len)
        if (moved < buffers[i].iov_len)
            return (struct iovec){(void *)address_add(buffers[i].iov_base, (int64_t)moved),
                                  buffers[i].iov_len - moved};
    return (struct iovec){0};
}

/* Turns a vectored call into a plain one on its next buffer. */
static void flatten(pid_t tid, const MachineState *cut, MachineState *rest)
{
    g_autoptr(Target) target = live_target_new(tid);
    struct msghdr message = {.msg_iov = (struct iovec *)(uintptr_t)cut->rsi,
                             .msg_iovlen = cut->rdx};
    if (cut->orig_rax != SYS_writev &&
        !target_read(target, address_of(cut->rsi), &message, sizeof message))
        message.msg_iovlen = 0;
    const struct iovec next =
        rest_of_vector(target, (uintptr_t)message.msg_iov, message.msg_iovlen, cut->rax);
    rest->orig_rax = cut->orig_rax == SYS_writev    ? SYS_write
                     : cut->orig_rax == SYS_sendmsg ? SYS_sendto
                                                    : SYS_recvfrom;
    rest->rsi = (uintptr_t)next.iov_base;
    rest->rdx = next.iov_len;
    rest->r10 = cut->orig_rax == SYS_writev ? 0 : cut->rdx;
    rest->r8 = rest->r9 = 0;
}

/* They fill any buffer. */
static bool is_endless_device(pid_t tid, int fd)
{
    static const char *const devices[] = {"/dev/zero", "/dev/urandom", "/dev/random", NULL};
    g_autofree char *link = proc_link("%d/fd/%d", tid, fd);
    return link && g_strv_contains(devices, link);
}

/* Into a pipe it sends what fits; into a socket, all of it. */
static bool sends_whole_file(pid_t tid, int fd)
{
    return is_stream(tid, fd) && blocks_until_done(tid, fd);
}

bool transfer_rest(pid_t tid, const MachineState *cut, MachineState *rest)
{
    const uint64_t number = cut->orig_rax, moved = cut->rax;
    const int fd = (int)cut->rdi;
    if ((int64_t)moved <= 0 || moved >= LARGEST_TRANSFER)
        return false;
    *rest = *cut;
    if (number == SYS_getrandom) {
        rest->rdi += moved;
        rest->rsi -= moved;
        return moved < cut->rsi;
    }
    if (number == SYS_read) {
        rest->rsi += moved;
        rest->rdx -= moved;
        return moved < cut->rdx && is_endless_device(tid, fd);
    }
    /* The kernel has moved the offset on already. */
    if (number == SYS_sendfile) {
        rest->r10 -= moved;
        return moved < cut->r10 && sends_whole_file(tid, fd);
    }
    if (number == SYS_writev || number == SYS_sendmsg ||
        (number == SYS_recvmsg && cut->rdx & MSG_WAITALL)) {
        flatten(tid, cut, rest);
    } else if (number == SYS_write || number == SYS_sendto || number == SYS_recvfrom) {
        rest->rsi += moved;
        rest->rdx -= MIN(moved, cut->rdx);
    } else {
        return false;
    }
    const uint64_t flags = rest->orig_rax == SYS_write ? 0 : rest->r10;
    if (rest->rdx == 0 || flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB) ||
        (rest->orig_rax == SYS_recvfrom && !(flags & MSG_WAITALL && is_stream(tid, fd))))
        return false;
    return blocks_until_done(tid, fd);
}
