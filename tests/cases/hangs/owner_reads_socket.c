/* Five threads queue for a mutex whose owner is reading a socket, which anyone might write to.
 * Expected: timeout
 * Report names: backend_lock query_backend handle_request socket
 * Options: --timeout 1
 * Except core: unproven without socket; a core does not say what a descriptor is
 */
#include "../case.h"

#include <sys/socket.h>

static pthread_mutex_t backend_lock = PTHREAD_MUTEX_INITIALIZER;

static void handle_request(void)
{
    touch(&backend_lock);
}

static void query_backend(void)
{
    int ends[2];
    char reply;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_mutex_lock(&backend_lock);
    for (int i = 0; i < 5; i++)
        start(handle_request);
    CHECK(read(ends[0], &reply, 1) == 1);
}

int main(void)
{
    query_backend();
}
