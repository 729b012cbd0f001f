/* Parallel loops with a critical section: the longest Collatz chain. */
#include <stdio.h>

int main(void)
{
    enum { BLOCKS = 30, BLOCK = 100000 };
    int longest = 0;
    for (long block = 0; block < BLOCKS; block++) {
#pragma omp parallel for schedule(dynamic, 1000) num_threads(4)
        for (long start = block * BLOCK + 1; start <= (block + 1) * BLOCK; start++) {
            int steps = 0;
            for (long n = start; n > 1; steps++)
                n = n % 2 ? 3 * n + 1 : n / 2;
#pragma omp critical
            longest = steps > longest ? steps : longest;
        }
    }
    printf("%d\n", longest);
    return 0;
}
