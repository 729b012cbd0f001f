/* Connections for the cases that fill a socket. They never leave the process's own machine. */
#pragma once

#include "case.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

/* More than any pair of buffers holds. */
enum { BLOCK_BYTES = 1 << 16, BLOCKS = 1024 };

static inline void set_option(int fd, int level, int option, int value)
{
    CHECK(setsockopt(fd, level, option, &value, sizeof value) == 0);
}

/* With a size of 0, the kernel tunes the buffers. */
static inline int tcp_socket(int buffer_bytes)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (buffer_bytes) {
        set_option(fd, SOL_SOCKET, SO_SNDBUF, buffer_bytes);
        set_option(fd, SOL_SOCKET, SO_RCVBUF, buffer_bytes);
    }
    return fd;
}

/* Returns the listener, which has yet to accept the client. */
static inline int tcp_connect(int *client, int buffer_bytes)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = tcp_socket(buffer_bytes);
    CHECK(bind(listener, (void *)&address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (void *)&address, &size) == 0);
    *client = tcp_socket(buffer_bytes);
    CHECK(connect(*client, (void *)&address, size) == 0);
    return listener;
}

static inline void tcp_pair(int ends[2], int buffer_bytes)
{
    int listener = tcp_connect(&ends[0], buffer_bytes);
    CHECK((ends[1] = accept(listener, NULL, NULL)) >= 0);
    close(listener);
}

/* Returns whether everything was sent. */
static inline bool flood(int fd)
{
    static const char block[BLOCK_BYTES];
    for (int i = 0; i < BLOCKS; i++)
        if (send(fd, block, sizeof block, MSG_NOSIGNAL) != sizeof block)
            return false;
    return true;
}

static inline void drain(int fd)
{
    static char block[BLOCK_BYTES];
    while (read(fd, block, sizeof block) > 0)
        continue;
}
