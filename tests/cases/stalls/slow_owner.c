/* Five threads wait two seconds for an owner that is reading a socket. The program then goes on,
 * and keeps its own status.
 * Expected: stall
 * Report names: backend_lock query_backend handle_request socket
 * Options: --stall 500ms
 * Exit: 3
 */
#include "../case.h"

#include <sys/socket.h>

static pthread_mutex_t backend_lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

static void handle_request(void)
{
    touch(&backend_lock);
}

static void query_backend(void)
{
    char reply;
    pthread_mutex_lock(&backend_lock);
    meet(2);
    CHECK(read(ends[0], &reply, 1) == 1);
    pthread_mutex_unlock(&backend_lock);
}

int main(void)
{
    pthread_t handlers[5];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    start(query_backend);
    meet(2);
    for (int i = 0; i < 5; i++)
        handlers[i] = start(handle_request);
    sleep(2);
    CHECK(write(ends[1], "", 1) == 1);
    for (int i = 0; i < 5; i++)
        finish(handlers[i]);
    return 3;
}
