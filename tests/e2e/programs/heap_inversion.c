/* Two threads invert two heap locks, but one starts so late that they never meet by themselves. */
#include "../../cases/case.h"

static pthread_mutex_t *inbox, *outbox;

static void receive(void)
{
    nest(inbox, outbox);
}

static void send_later(void)
{
    usleep(300000);
    nest(outbox, inbox);
}

int main(void)
{
    inbox = calloc(1, sizeof *inbox);
    outbox = calloc(1, sizeof *outbox);
    run_both(receive, send_later);
}
