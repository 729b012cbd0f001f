/* Variables that --race must refuse, and one in a library that two threads write. */
#include "../../cases/case.h"

void count_in_library(void);

#ifdef PLUGIN
static volatile int library_total;

void count_in_library(void)
{
    library_total = 1;
}
#else
volatile long one, two, three, four, five;
volatile char wide[4096];
_Thread_local int per_thread;

static int count_reads(void)
{
    static volatile int calls;
    return ++calls;
}

static int count_writes(void)
{
    static volatile int calls;
    return ++calls;
}

int main(void)
{
    say("started");
    per_thread = count_reads() + count_writes();
#ifdef LINKED
    take_turn(count_in_library);
    take_turn(count_in_library);
#endif
}
#endif
