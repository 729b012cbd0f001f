/* The signals that probes cause: int3s, and the recorder's reads of memory that has gone. */
#include "breakpoints/probes.h"

#include "base/each.h"
#include "breakpoints/inject/image.h"
#include "breakpoints/recorder/in_supervisor.h"
#include "tracee/live.h"

enum { LONGEST_INSTRUCTION = 15 };

/* The call returns to an int3 of ours. Its frame is on the stack, so a longjmp leaves no trace. */
static void catch_return(const Probes *probes, const Call *call, MachineState *machine)
{
    const struct {
        Address returns;
        TrapFrame frame;
    } pushed = {probes->cave.returns, {call->op, {call->arguments[0], call->arguments[1]}}};
    const Address sp = address_add(call->sp, -(int64_t)sizeof pushed);
    if (live_write(probes_target(probes), sp, &pushed, sizeof pushed))
        machine->rsp = address_value(sp);
}

static SignalVerdict enter(Probes *probes, const Site *site, MachineState *machine)
{
    /* It was promoted or restored while this thread's stop was waiting. */
    if (site->patch != PATCH_TRAP) {
        machine->rip = address_value(site->function.address);
        return SIGNAL_WAS_OURS;
    }
    const Call call = {{machine->rdi, machine->rsi, machine->rdx, machine->rcx},
                       address_of(machine->rsp),
                       address_of(machine->rbp),
                       hooks[site->hook].op,
                       {machine->rbx, machine->r12, machine->r13, machine->r14, machine->r15}};
    machine->rip = address_value(site->moved);
    const bool keep_waiting = supervisor_run_before(probes->channel, machine->fs_base, &call);
    if (op_needs_result((Op)call.op))
        catch_return(probes, &call, machine);
    return keep_waiting ? SIGNAL_KEEP_WAITING : SIGNAL_WAS_OURS;
}

static SignalVerdict leave(Probes *probes, const MachineState *machine)
{
    const Address sp = address_of(machine->rsp);
    TrapFrame frame;
    if (!probes_are_injected(probes) &&
        target_read(probes_target(probes), sp, &frame, sizeof frame)) {
        const Call call = {{frame.arguments[0], frame.arguments[1]},
                           address_add(sp, sizeof frame),
                           address_of(machine->rbp),
                           frame.op,
                           {0}};
        supervisor_run_after(probes->channel, machine->fs_base, &call, (int)machine->rax);
    }
    return SIGNAL_WAS_OURS;
}

static SignalVerdict on_trap(Probes *probes, MachineState *machine)
{
    const Address at = address_of(machine->rip - TRAP_SIZE);
    if (at == probes->cave.returns)
        return leave(probes, machine);
    const Site *site = site_map_find(&probes->map, at);
    return site ? enter(probes, site, machine) : SIGNAL_IS_THEIRS;
}

/* A program may unmap a lock that it holds, or have unwind tables that lie. */
static SignalVerdict on_fault(const Probes *probes, MachineState *machine)
{
    const Address pc = address_of(machine->rip);
    uint8_t bytes[LONGEST_INSTRUCTION];
    EACH (const Address, image, probes->channel->images)
        if (address_within(pc, address_add(*image, sizeof(ImageHead)),
                           image_size() - sizeof(ImageHead)) &&
            code_skip_load(bytes, target_read_some(probes_target(probes), pc, bytes, sizeof bytes),
                           machine))
            return SIGNAL_WAS_OURS;
    return SIGNAL_IS_THEIRS;
}

SignalVerdict probes_on_signal(Probes *probes, Stop *stop)
{
    const bool is_trap = stop->signo == SIGTRAP;
    siginfo_t info;
    MachineState machine;
    if ((!is_trap && stop->signo != SIGSEGV && stop->signo != SIGBUS) ||
        !trace_signal_info(stop->tid, &info) || info.si_code <= 0 ||
        (is_trap && info.si_code != SI_KERNEL) || !trace_get_machine(stop->tid, &machine))
        return SIGNAL_IS_THEIRS;
    const SignalVerdict verdict = is_trap ? on_trap(probes, &machine) : on_fault(probes, &machine);
    if (verdict == SIGNAL_IS_THEIRS)
        return verdict;
    trace_set_machine(stop->tid, &machine);
    stop->signo = 0;
    if (is_trap && !probes_are_injected(probes)) {
        reader_drain(probes->channel->arena);
        if (++probes->traps == probes->next_promotion && probes->settings.promote_when_hot &&
            verdict == SIGNAL_WAS_OURS && !probes->removed)
            probes_promote(probes, stop);
    }
    return verdict;
}
