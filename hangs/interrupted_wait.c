#include "hangs/interrupted_wait.h"

#include <linux/futex.h>
#include <sys/syscall.h>

bool interrupted_wait_goes_on(Target *target, const ProcCall *call)
{
    const int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    uint32_t word;
    if (call->number != SYS_futex ||
        !target_read(target, address_of(call->arguments[0]), &word, sizeof word))
        return false;
    if (operation == FUTEX_LOCK_PI)
        return (word & FUTEX_TID_MASK) != 0;
    return (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
           word == (uint32_t)call->arguments[2];
}
