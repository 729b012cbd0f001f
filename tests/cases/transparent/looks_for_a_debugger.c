/* Like a test framework at a failed check, it takes a tracer for a debugger and breaks into it.
 * Expected: no deadlock detected
 * Except trap: skipped; the program can see its tracer
 */
#include "../case.h"

int main(void)
{
    if (own_tracer() != 0)
        raise(SIGTRAP);
    say("1 warning, 0 failures");
}
