/* The first instructions of its lock function include a call, which a patch has to move. */
#include <stdio.h>

static int word, calls;

__attribute__((noinline)) static void count(void)
{
    __asm__ volatile("" ::: "memory");
    calls++;
}

__attribute__((noinline)) void take(int *lock __attribute__((unused)))
{
    count();
    word = 1;
}

__attribute__((noinline)) void give(int *lock)
{
    *lock = 0;
}

int main(void)
{
    take(&word);
    give(&word);
    printf("%d\n", calls);
}
