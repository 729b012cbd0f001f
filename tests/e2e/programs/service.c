/* Obeys these lines on its input, printing "done" after each, until the input ends.
 *   serve COUNT   Handles that many requests, each with a new thread, two locks and a signal.
 *   invert COUNT  The same, from the same call sites, with the locks in the other order.
 *   rival COUNT   Serves from threads that are never joined, which an inversion could meet.
 *   fork COUNT    Starts that many children, each of which serves a request and runs a program.
 *   grow COUNT    Takes that many new pairs of locks.
 */
#include "../../cases/case.h"

static pthread_mutex_t queue_lock, cache_lock;
static pthread_mutex_t *volatile outer = &queue_lock, *volatile inner = &cache_lock;
static int signals;

static void on_signal(int number)
{
    (void)number;
    bump(&signals);
}

static void handle_request(void)
{
    nest(outer, inner);
    raise(SIGUSR1);
}

static void serve(void)
{
    const int before = peek(&signals);
    finish(start(handle_request));
    CHECK(peek(&signals) == before + 1);
}

static void serve_unjoined(void)
{
    take_turn(handle_request);
}

static void serve_then_exec(void)
{
    serve();
    CHECK(execlp("true", "true", NULL) == 0);
}

static void fork_child(void)
{
    CHECK(finish_child(start_child(serve_then_exec)) == 0);
}

static void grow(void)
{
    pthread_mutex_t *entry = calloc(1, sizeof(pthread_mutex_t));
    CHECK(entry != NULL);
    nest(&queue_lock, entry);
}

int main(void)
{
    char order[16];
    int count;
    signal(SIGUSR1, on_signal);
    serve_unjoined();
    say("ready");
    while (scanf("%15s %d", order, &count) == 2) {
        const bool inverts = strcmp(order, "invert") == 0;
        Job *job = strcmp(order, "fork") == 0    ? fork_child
                   : strcmp(order, "grow") == 0  ? grow
                   : strcmp(order, "rival") == 0 ? serve_unjoined
                                                 : serve;
        outer = inverts ? &cache_lock : &queue_lock;
        inner = inverts ? &queue_lock : &cache_lock;
        while (count-- > 0)
            job();
        say("done");
    }
    say("bye");
}
