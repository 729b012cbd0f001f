/* Prints the number of each signal that it gets, and exits on SIGUSR2. */
#include "../../cases/case.h"

static void on_signal(int number)
{
    char line[] = {(char)('0' + number / 10), (char)('0' + number % 10), '\n'};
    if (number == SIGUSR2)
        _exit(0);
    if (write(STDOUT_FILENO, line, sizeof line) < 0)
        _exit(1);
}

int main(void)
{
    const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGALRM};
    struct sigaction action = {.sa_handler = on_signal};
    sigaddset(&action.sa_mask, SIGUSR2);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &action, NULL);
    say("ready");
    for (;;)
        pause();
}
