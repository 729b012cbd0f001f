/* The fork comes before any parallel loop, so each process starts a pool of its own.
 * Expected: no deadlock detected
 * Build: -fopenmp
 */
#include "../case.h"

static void sum_of_squares(void)
{
    long sum = 0;
#pragma omp parallel for num_threads(3) reduction(+ : sum)
    for (int i = 0; i < 10; i++)
        sum += (long)i * i;
    CHECK(sum == 285);
}

int main(void)
{
    pid_t child = start_child(sum_of_squares);
    sum_of_squares();
    return finish_child(child);
}
