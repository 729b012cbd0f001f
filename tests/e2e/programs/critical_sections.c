/* Two threads nest OpenMP critical sections in opposite orders, one after the other. */
#include "../../cases/case.h"

static int rows, arrived, turns;

static void add_row(void)
{
#pragma omp critical(table)
#pragma omp critical
    rows++;
}

static void drop_row(void)
{
#pragma omp critical
#pragma omp critical(table)
    rows--;
}

int main(void)
{
#pragma omp parallel num_threads(2)
    if (bump(&arrived) == 1) {
        add_row();
        bump(&turns);
    } else {
        await_count(&turns, 1);
        drop_row();
    }
    return rows;
}
