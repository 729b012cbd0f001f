/* The parent runs a parallel loop and forks. The child's next loop waits for the pool's threads,
 * which the fork did not copy.
 * Expected: deadlock detected
 * Report names: sum_of_squares fork
 * Build: -fopenmp
 * Except core: proven without fork; a core does not show the parent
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
    sum_of_squares();
    return finish_child(start_child(sum_of_squares));
}
