/* The write end of a pipe is on its way to a busy server in SCM_RIGHTS. The client has not yet
 * closed its own copy, and reads the reply.
 * Expected: no deadlock detected
 * Exit: 0
 */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void)
{
    int link[2], reply[2], fd;
    char byte = 0, control[CMSG_SPACE(sizeof fd)] = {0}, text[8] = {0};
    struct iovec data = {&byte, 1};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    socketpair(AF_UNIX, SOCK_STREAM, 0, link);
    if (fork() == 0) {
        usleep(500000); /* busy with another request */
        recvmsg(link[1], &message, 0);
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
        write(fd, "reply", 5);
        _exit(0);
    }
    pipe(reply);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &reply[1], sizeof fd);
    sendmsg(link[0], &message, 0);
    read(reply[0], text, 5);
    close(reply[1]);
    puts(text);
    return 0;
}
