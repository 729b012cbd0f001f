/* The signals that probes cause: int3s, and the recorder's reads of memory that has gone. */
#include "breakpoints/probes_state.h"

#include "base/each.h"
#include "breakpoints/inject/image.h"
#include "breakpoints/recorder/in_supervisor.h"
#include "tracee/live.h"

/* The call returns to an int3 of ours. Its frame is on the stack, so a longjmp leaves no trace. */
static void catch_return(const Probes *probes, const Call *call, MachineState *machine)
{
    const struct {
        Address returns;
        TrapFrame frame;
    } pushed = {probes->cave.returns, {call->op, {call->arguments[0], call->arguments[1]}}};
    const Address sp = address_add(call->sp, -(int64_t)sizeof pushed);
    if (live_write(probes_target(probes), sp, &pushed, sizeof pushed))
        machine_set_sp(machine, sp);
}

static SignalVerdict enter(Probes *probes, const Site *site, MachineState *machine)
{
    /* It was restored while this thread's stop was waiting. */
    if (site->patch != PATCH_TRAP) {
        machine_set_pc(machine, site->function.address);
        return SIGNAL_WAS_OURS;
    }
    const Registers registers = registers_from_machine(machine);
    Call call = {.sp = machine_sp(machine), .fp = machine_fp(machine), .op = site->op};
    for (int i = 0; i < (int)G_N_ELEMENTS(call.arguments); i++)
        call.arguments[i] = machine_argument(machine, i);
    for (size_t i = 0; i < PRESERVED_REGISTERS; i++)
        call.preserved[i] = registers.value[preserved_registers[i]];
    machine_set_pc(machine, site->moved);
    const bool keep_waiting = supervisor_run_before(
        probes->channel, address_value(machine_thread_handle(machine)), &call);
    if (op_needs_result((Op)call.op))
        catch_return(probes, &call, machine);
    return keep_waiting ? SIGNAL_KEEP_WAITING : SIGNAL_WAS_OURS;
}

static SignalVerdict leave(Probes *probes, const MachineState *machine)
{
    const Address sp = machine_sp(machine);
    TrapFrame frame;
    if (target_read(probes_target(probes), sp, &frame, sizeof frame)) {
        const Call call = {{frame.arguments[0], frame.arguments[1]},
                           address_add(sp, sizeof frame),
                           machine_fp(machine),
                           frame.op,
                           {0}};
        supervisor_run_after(probes->channel, address_value(machine_thread_handle(machine)), &call,
                             (int)machine_result(machine));
    }
    return SIGNAL_WAS_OURS;
}

static SignalVerdict on_trap(Probes *probes, MachineState *machine)
{
    const Address at = address_add(machine_pc(machine), -TRAP_SIZE);
    if (at == probes->cave.returns)
        return leave(probes, machine);
    const Site *site = site_map_find(&probes->map, at);
    return site ? enter(probes, site, machine) : SIGNAL_IS_THEIRS;
}

/* A program may unmap a lock that it holds, or have unwind tables that lie. */
static SignalVerdict on_fault(const Probes *probes, MachineState *machine)
{
    const Address pc = machine_pc(machine);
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
        (is_trap && info.si_code != SI_KERNEL) || !machine_read(stop->tid, &machine))
        return SIGNAL_IS_THEIRS;
    const SignalVerdict verdict = is_trap ? on_trap(probes, &machine) : on_fault(probes, &machine);
    if (verdict == SIGNAL_IS_THEIRS)
        return verdict;
    machine_write(stop->tid, &machine);
    stop->signo = 0;
    if (is_trap)
        reader_drain(probes->channel->arena);
    return verdict;
}
