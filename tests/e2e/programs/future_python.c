/* Looks like an interpreter of a version that is yet to come, and sleeps. */
#include <stdio.h>
#include <unistd.h>

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096] = "xdebugpy"; /* NOLINT(bugprone-reserved-identifier) */

void Py_InitializeEx(void);
void Py_InitializeEx(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

int main(void)
{
    Py_InitializeEx();
}
