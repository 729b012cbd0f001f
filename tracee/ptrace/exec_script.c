#include "tracee/ptrace/exec_script.h"

#include "tracee/live.h"
#include "tracee/ptrace/remote.h"

#include <string.h>
#include <sys/syscall.h>

enum { CLOSING_CALLS = 2, TEXT_SIZE = 48 };
enum { NAP_NS = 250000000, NUDGE_AFTER_US = 20000, STOP_WITHIN_US = 10 * G_USEC_PER_SEC };

/* As it lies under the stack pointer. The calls end with `words`. */
typedef struct {
    int64_t results[SCRIPT_CALLS];
    char texts[SCRIPT_CALLS][TEXT_SIZE];
    struct timespec nap;
    uint64_t words[(SCRIPT_CALLS + 1) * (2 * SYSCALL_ARGUMENTS + 3)];
} ScriptStack;

typedef struct {
    ScriptStack frame;
    Address base;
    size_t starts[SCRIPT_CALLS]; /* in `words` */
} Script;

static uint64_t in_target(const Script *script, const void *part)
{
    return address_value(script->base) + (uint64_t)((const char *)part - (const char *)script);
}

static Address start_of(const Script *script, size_t call)
{
    return address_of(in_target(script, &script->frame.words[script->starts[call]]));
}

/* Backwards, so that the places of later arguments are known. Returns where the words start. */
static size_t push_call(Script *script, size_t at, const ScriptCall *calls, size_t index,
                        size_t count)
{
    ScriptStack *frame = &script->frame;
    const ScriptCall *call = &calls[index];
    frame->words[--at] = 0;
    frame->words[--at] = in_target(script, &frame->results[index]);
    for (size_t later = index + 1; later < count; later++)
        for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
            if (calls[later].plus[i] == call)
                frame->words[--at] =
                    in_target(script, &frame->words[script->starts[later] + 1 + i]);
    at -= SYSCALL_ARGUMENTS;
    memcpy(&frame->words[at], call->arguments, sizeof call->arguments);
    if (call->text) {
        g_strlcpy(frame->texts[index], call->text, TEXT_SIZE);
        frame->words[at + 1] = in_target(script, frame->texts[index]);
    }
    frame->words[--at] = (uint64_t)call->number;
    return script->starts[index] = at;
}

/* It ends by sending itself a signal that only a tracer notices. The nap holds it in case a
 * security policy refuses that. */
static void compose(Script *script, const MachineState *own, pid_t local_tid, int signo,
                    ScriptCall *calls, size_t count)
{
    *script = (Script){.frame.nap = {0, NAP_NS},
                       .base = address_add(machine_sp(own), -(int64_t)sizeof(ScriptStack))};
    const uint64_t self = (uint64_t)local_tid;
    calls[count++] = (ScriptCall){SYS_tgkill, .arguments = {self, self, (uint64_t)signo}};
    calls[count++] =
        (ScriptCall){SYS_nanosleep, .arguments = {in_target(script, &script->frame.nap)}};
    size_t at = G_N_ELEMENTS(script->frame.words);
    script->frame.words[--at] = address_value(machine_pc(own));
    at -= 1 + SYSCALL_ARGUMENTS;
    for (size_t i = count; i-- > 0;)
        at = push_call(script, at, calls, i, count);
}

/* An exec leaves no handlers, so these do nothing unless they are blocked, and would linger. */
static int idle_signal(const ProcStatus *status)
{
    static const int ignored_by_default[] = {SIGURG, SIGWINCH, SIGCHLD};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored_by_default); i++)
        if (!(status->blocked & signal_bit(ignored_by_default[i])))
            return ignored_by_default[i];
    return 0;
}

static bool next_stop(Stop *stop)
{
    const pid_t tid = stop->tid;
    const int64_t now = g_get_monotonic_time();
    trace_request(PTRACE_CONT, tid, stop->kind == STOP_SIGNAL ? (uint64_t)stop->signo : 0);
    if (stops_await(tid, now + NUDGE_AFTER_US, stop) ||
        (trace_request(PTRACE_INTERRUPT, tid, 0) == 0 &&
         stops_await(tid, now + STOP_WITHIN_US, stop)))
        return true;
    *stop = (Stop){.kind = STOP_DEATH};
    return false;
}

/* Other signals take their course on the way. A group stop is put off, and resumes at the end. */
static bool run_past(Stop *stop, Address stub, Address last_call)
{
    bool was_stopped = false;
    MachineState machine;
    do {
        if (!next_stop(stop) || !machine_read(stop->tid, &machine))
            return false;
        if (!address_within(machine_pc(&machine), stub, SYSCALL_STUB_SIZE)) {
            stops_put_back(stop); /* it has started without us */
            *stop = (Stop){.kind = STOP_DEATH};
            return false;
        }
        was_stopped |= stop->kind == STOP_GROUP;
    } while (machine_sp(&machine) <= last_call);
    if (was_stopped)
        trace_request(PTRACE_INTERRUPT, stop->tid, 0);
    return true;
}

bool script_run(Target *target, Stop *stop, const ProcStatus *status, Address stub,
                ScriptCall calls[SCRIPT_CALLS], size_t count)
{
    const int signo = idle_signal(status);
    uint8_t covered[SYSCALL_STUB_SIZE];
    MachineState own;
    Script script;
    if (stop->kind != STOP_EXEC || !signo || !stub || count + CLOSING_CALLS > SCRIPT_CALLS ||
        !machine_read(stop->tid, &own) || !target_read(target, stub, covered, sizeof covered))
        return false;
    compose(&script, &own, status->local_tid, signo, calls, count);
    MachineState borrowed = own;
    machine_set_pc(&borrowed, stub);
    machine_set_sp(&borrowed, start_of(&script, 0));
    if (!live_write(target, script.base, &script.frame, sizeof script.frame) ||
        !live_write(target, stub, script_stub, sizeof script_stub) ||
        !machine_write(stop->tid, &borrowed) || !run_past(stop, stub, start_of(&script, count)))
        return false;
    if (stop->kind == STOP_SIGNAL && stop->signo == signo)
        stop->signo = 0;
    machine_set_result(&own, 0); /* the result of the exec */
    machine_write(stop->tid, &own);
    live_write(target, stub, covered, sizeof covered);
    if (!target_read(target, script.base, script.frame.results, sizeof script.frame.results))
        return false;
    for (size_t i = 0; i < count; i++)
        calls[i].result = script.frame.results[i];
    return true;
}
