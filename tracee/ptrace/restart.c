#include "tracee/ptrace/restart.h"

#include "tracee/syscalls.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static bool goes_unnoticed(const Stop *stop)
{
    const SignalSet ignored_by_default =
        signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
    ProcStatus status;
    if (stop->kind != STOP_SIGNAL || stop->signo == 0)
        return true;
    return proc_status(stop->tid, &status) &&
           (status.ignored | (ignored_by_default & ~status.caught)) & signal_bit(stop->signo);
}

void restart_repair(const Stop *stop)
{
    MachineState machine;
    if ((stop->kind != STOP_SIGNAL && stop->kind != STOP_INTERRUPT) ||
        !machine_read(stop->tid, &machine) || !machine_is_native(&machine) ||
        machine_result(&machine) != -EINTR)
        return;
    const Syscall *known =
        syscall_in(&(ProcCall){CALL_BLOCKED, machine_syscall_number(&machine), {0}, NULL, NULL});
    if (!known || !(known->flags & (FAILS_AT_STOP | FAILS_IF_SOCKET_IS_TIMED)) ||
        !goes_unnoticed(stop))
        return;
    machine_set_result(&machine, -RESTART_UNLESS_HANDLED);
    machine_write(stop->tid, &machine);
}

StopCost restart_cost(const ProcCall *call)
{
    const Syscall *known = syscall_in(call);
    if (call->state != CALL_BLOCKED)
        return call->state == CALL_RUNNING ? COST_IF_IN_CALL : COST_HARM;
    if (known && known->flags & MAY_WRITE_SHORT)
        return COST_HARM;
    if ((call->number == SYS_recvfrom && call->arguments[3] & MSG_WAITALL) ||
        (call->number == SYS_recvmsg && call->arguments[2] & MSG_WAITALL))
        return COST_HARM;
    if (known && known->flags & RESTARTS_UNSEEN)
        return COST_NONE;
    return known && known->flags & FAILS_AT_STOP ? COST_TIMEOUT : COST_IF_TIMED;
}
