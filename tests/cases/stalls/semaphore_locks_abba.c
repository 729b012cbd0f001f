/* Two threads take two semaphores in opposite orders, as locks. A third keeps running and might
 * post either, so the cycle is only the likely cause.
 * Expected: timeout
 * Options: --timeout 1
 * Report names: window_gate wire_gate send_frame resend_overdue
 * Report matches: seem to be in a cycle
 * Summary: send_frame resend_overdue
 */
#include "../case.h"

static sem_t window_gate, wire_gate;

static void gate_enter(sem_t *gate)
{
    sem_wait(gate);
}

static void send_frame(void)
{
    gate_enter(&window_gate);
    meet(2);
    gate_enter(&wire_gate);
    sem_post(&wire_gate);
    sem_post(&window_gate);
}

static void resend_overdue(void)
{
    gate_enter(&wire_gate);
    meet(2);
    gate_enter(&window_gate);
    sem_post(&window_gate);
    sem_post(&wire_gate);
}

static void sample(void)
{
    for (;;)
        usleep(250000);
}

int main(void)
{
    sem_init(&window_gate, 0, 1);
    sem_init(&wire_gate, 0, 1);
    start(sample);
    run_both(send_frame, resend_overdue);
}
