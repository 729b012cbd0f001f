/* Runs the recorder for a target that is stopped: at an int3, or having made a thread or a process.
 */
#include "breakpoints/probes_state.h"

#include "breakpoints/recorder/in_supervisor.h"
#include "tracee/live.h"

/* The call returns to an int3 of ours. Its frame is on the stack, so a longjmp leaves no trace. */
static void catch_return(const Probes *probes, const Call *call, MachineState *machine)
{
    const struct {
        Address returns;
        TrapFrame frame;
    } pushed = {probes->cave.returns,
                {call->op, {call->arguments[0], call->arguments[1], call->arguments[2]}}};
    const Address sp = address_add(call->sp, -(int64_t)sizeof pushed);
    if (live_write(probes_target(probes), sp, &pushed, sizeof pushed))
        machine_set_return(machine, sp, pushed.returns);
}

static SignalVerdict enter(Probes *probes, const Site *site, MachineState *machine)
{
    /* It was restored while this thread's stop was waiting. */
    if (site->patch != PATCH_TRAP) {
        machine_set_pc(machine, site->function.address);
        return SIGNAL_WAS_OURS;
    }
    const Registers registers = registers_from_machine(machine);
    Call call = {.sp = machine_return_slot(machine), .fp = machine_fp(machine), .op = site->op};
    if (HAS_LINK_REGISTER)
        live_write(probes_target(probes), call.sp, &registers.value[DWARF_RETURN], sizeof(Address));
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

static SignalVerdict leave(Probes *probes, MachineState *machine)
{
    machine_set_pc(machine, address_add(probes->cave.returns, TRAP_SIZE));
    const Address sp = machine_sp(machine);
    TrapFrame frame;
    if (target_read(probes_target(probes), sp, &frame, sizeof frame)) {
        Call call = {{frame.arguments[0], frame.arguments[1], frame.arguments[2]},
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
    const Address at = address_add(machine_pc(machine), -PC_PAST_TRAP);
    if (at == probes->cave.returns)
        return leave(probes, machine);
    const Site *site = site_map_find(&probes->map, at);
    return site ? enter(probes, site, machine) : SIGNAL_IS_THEIRS;
}

SignalVerdict probes_on_signal(Probes *probes, Stop *stop)
{
    siginfo_t info;
    MachineState machine;
    if (stop->signo != SIGTRAP || !trace_signal_info(stop->tid, &info) ||
        info.si_code != TRAP_SIGNAL_CODE || !machine_read(stop->tid, &machine))
        return SIGNAL_IS_THEIRS;
    const SignalVerdict verdict = on_trap(probes, &machine);
    if (verdict == SIGNAL_IS_THEIRS)
        return verdict;
    machine_write(stop->tid, &machine);
    stop->signo = 0;
    probes_flush_process(probes);
    return verdict;
}

static bool runs_in_supervisor(const Probes *probes, const MachineState *thread)
{
    return !probes_are_injected(probes) && !probes->removed && machine_thread_handle(thread);
}

void probes_note_thread(Probes *probes, const MachineState *creator, const MachineState *started)
{
    if (runs_in_supervisor(probes, started))
        supervisor_run_start(probes->channel, address_value(machine_thread_handle(creator)),
                             address_value(machine_thread_handle(started)));
    probes_flush_process(probes);
}

void probes_note_vfork(Probes *probes, const MachineState *creator)
{
    if (runs_in_supervisor(probes, creator))
        supervisor_run_start_epoch(probes->channel, address_value(machine_thread_handle(creator)));
    probes_flush_process(probes);
}

ForkPoint *probes_note_fork(Probes *probes, const MachineState *creator)
{
    Channel *channel = probes->channel;
    const Address handle = machine_thread_handle(creator);
    if (runs_in_supervisor(probes, creator))
        supervisor_run_before(channel, address_value(handle),
                              &(Call){.sp = machine_sp(creator), .op = OP(ACTION_FORK, 0, 0, 0)});
    probes_flush_process(probes);
    return family_claim_fork(channel->family, channel->id, handle, UINT32_MAX, channel->loads);
}

void probes_free_fork(ForkPoint *fork)
{
    family_free_fork(fork->parent->family, fork);
}
