#include "runtimes/futex.h"

#include "base/each.h"
#include "libc_layout.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

enum { FRAMES_NAMED = 6, STACK_WORDS = 64, LOCK_PI_2 = 13, GUARD_CONTENDED = 0x10100 };

typedef enum { CALLER_GLIBC, CALLER_MUSL, CALLER_UNKNOWN_LIBC, CALLER_OTHER } Caller;

Registers wait_registers(const ProcCall *call)
{
    Registers registers = {0};
    registers_set(&registers, DWARF_SP, address_value(call->sp));
    registers_set(&registers, DWARF_PC, address_value(call->pc));
    return registers;
}

ProcCall wait_call_from_machine(const MachineState *machine)
{
    const int64_t error = -machine_result(machine);
    ProcCall call = {CALL_RUNNING, machine_syscall_number(machine), .sp = machine_sp(machine),
                     .pc = machine_pc(machine)};
    /* Any other result means that the call had ended by itself. */
    if (call.number >= 0 &&
        (error == EINTR || (error >= RESTART_FIRST && error <= RESTART_FROM_BLOCK)))
        call.state = CALL_BLOCKED;
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        call.arguments[i] = machine_syscall_argument(machine, i);
    return call;
}

/* A control block starts with its own address; glibc's repeats it. */
pid_t wait_thread_id_at(Target *target, Address block)
{
    enum { GLIBC_SECOND_SELF = 16, MUSL_LIST_NEXT = 24 };
    const uint64_t self = address_value(block);
    if (!block || target_read_u64(target, block) != self)
        return 0;
    /* The only thread of a musl process is its own neighbour on both sides. */
    const bool glibc = target_read_u64(target, address_add(block, GLIBC_SECOND_SELF)) == self &&
                       target_read_u64(target, address_add(block, MUSL_LIST_NEXT)) != self;
    return (pid_t)target_read_u32(target,
                                  address_add(block, glibc ? GLIBC_THREAD_TID : MUSL_THREAD_TID));
}

const GArray *futex_frames(Futex *futex)
{
    if (!futex->frames) {
        const Registers registers = wait_registers(futex->call);
        futex->frames = unwind(futex->layout, &registers, FRAMES_NAMED);
    }
    return futex->frames;
}

static bool is_named(Place place, const char *part)
{
    Extent extent;
    const char *name = place.module ? module_symbol_at(place.module, place.offset, &extent) : NULL;
    return name && strstr(name, part);
}

bool futex_called_from(Futex *futex, const char *part)
{
    EACH (const LiveFrame, frame, futex_frames(futex)) {
        if (!module_is_library_code(frame->place.module, frame->place.offset)) {
            const char *entry = module_import_called_at(frame->place.module, frame->place.offset);
            return entry && strstr(entry, part);
        }
        if (is_named(frame->place, part))
            return true;
    }
    return false;
}

GArray *futex_stack_words(const Futex *futex)
{
    GArray *words = g_array_sized_new(false, false, sizeof(Address), STACK_WORDS);
    const size_t got = target_read_some(futex->target, futex->call->sp, words->data,
                                        STACK_WORDS * sizeof(Address));
    return g_array_set_size(words, (guint)(got / sizeof(Address)));
}

GArray *futex_saved_words(const Futex *futex)
{
    const Registers registers = registers_from_machine(futex->machine);
    GArray *words = g_array_prepend_val(futex_stack_words(futex), registers.value[DWARF_FP]);
    for (size_t i = PRESERVED_REGISTERS; i-- > 0;)
        g_array_prepend_val(words, registers.value[preserved_registers[i]]);
    return words;
}

static bool code_at_is(Target *target, Address pc, bool (*test)(const uint8_t *code))
{
    uint8_t code[2 * CODE_CONTEXT];
    return target_read(target, address_add(pc, -CODE_CONTEXT), code, sizeof code) && test(code);
}

static Caller who_calls(Futex *futex)
{
    const Place place = layout_locate(futex->layout, futex->call->pc);
    if (code_at_is(futex->target, futex->call->pc, code_is_syscall_function) ||
        is_named(place, "syscall") != is_named(place, "_syscall"))
        return CALLER_OTHER;
    if (!place.module)
        return CALLER_UNKNOWN_LIBC;
    g_autofree char *file = g_path_get_basename(module_path(place.module));
    if (strstr(file, "musl") || strcmp(file, "libc.so") == 0)
        return CALLER_MUSL;
    if (g_str_has_prefix(file, "libc.so") || g_str_has_prefix(file, "libc-") ||
        g_str_has_prefix(file, "libpthread"))
        return CALLER_GLIBC;
    if (place.module != layout_program(futex->layout) || target_auxv(futex->target, AT_BASE))
        return CALLER_OTHER;
    if (!module_has_symbol_table(place.module))
        return CALLER_UNKNOWN_LIBC;
    if (!module_is_library_code(place.module, place.offset))
        return CALLER_OTHER;
    return module_find_symbol(place.module, "__init_libc", NULL) ? CALLER_MUSL : CALLER_GLIBC;
}

static int command_of(const ProcCall *call)
{
    return (int)call->arguments[1] & FUTEX_CMD_MASK;
}

/* After a stop, a timed wait shows as restart_syscall with its original arguments. */
bool futex_is_wait(const ProcCall *call)
{
    const int command = command_of(call);
    const bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
    if (call->number == SYS_restart_syscall)
        return waits && call->arguments[1] & FUTEX_PRIVATE_FLAG && call->arguments[1] < 0x200 &&
               call->arguments[3];
    return call->number == SYS_futex && (waits || command == FUTEX_LOCK_PI || command == LOCK_PI_2);
}

Wait futex_decode(Layout *layout, const ProcCall *call, const MachineState *machine)
{
    Futex futex = {
        .layout = layout,
        .target = layout_target(layout),
        .call = call,
        .machine = machine,
        .word = address_of(call->arguments[0]),
        .command = command_of(call) == LOCK_PI_2 ? FUTEX_LOCK_PI : command_of(call),
        .value = (uint32_t)call->arguments[2],
        .shared = !(call->arguments[1] & FUTEX_PRIVATE_FLAG),
    };
    const Wait raw = {
        .kind = OBJECT_FUTEX,
        .address = futex.word,
        .timed = call->arguments[3] != 0,
        .in_futex = true,
        .shared = futex.shared,
        .word_changed =
            futex.command != FUTEX_LOCK_PI && futex_read(&futex, futex.word, 0) != futex.value,
    };
    Wait wait = raw;
    const Caller caller = who_calls(&futex);
    futex.from_libc = caller == CALLER_GLIBC || caller == CALLER_MUSL;
    const bool may_be_glibc = caller == CALLER_GLIBC || caller == CALLER_UNKNOWN_LIBC;
    const bool may_be_musl = caller == CALLER_MUSL || caller == CALLER_UNKNOWN_LIBC;
    if (caller == CALLER_OTHER && futex.value == GUARD_CONTENDED && futex.shared)
        wait.kind = OBJECT_STATIC_GUARD;
    else if (!(may_be_glibc && glibc_decode(&futex, &wait)) &&
             !(may_be_musl && musl_decode(&futex, &wait)))
        wait = raw;
    /* Without symbols, a bare word may be anybody's: a Go or Rust lock has the same values. */
    if (caller == CALLER_UNKNOWN_LIBC && !wait.owner &&
        (wait.kind == OBJECT_LIBC_LOCK || wait.kind == OBJECT_ONCE))
        wait = raw;
    wait.cancellable =
        !wait.destroys && (wait.kind == OBJECT_THREAD || wait.kind == OBJECT_CONDVAR ||
                           wait.kind == OBJECT_SEMAPHORE);
    g_clear_pointer(&futex.frames, g_array_unref);
    return wait;
}

bool wait_is_in_spin_lock(Layout *layout, Address pc)
{
    return is_named(layout_locate(layout, pc), "pthread_spin_lock");
}

Wait wait_on_spinlock(Layout *layout, const MachineState *machine)
{
    /* Elsewhere in the function, the thread may just have got the lock. */
    if (!code_at_is(layout_target(layout), machine_pc(machine), code_is_spin_wait))
        return (Wait){0};
    /* A waiter has taken glibc's word below 0, and musl's holds EBUSY. */
    const Address lock = address_of(machine_argument(machine, 0));
    const int32_t word = (int32_t)target_read_u32(layout_target(layout), lock);
    if (word >= 0 && word != MUSL_MUTEX_BUSY)
        return (Wait){0};
    return (Wait){.kind = OBJECT_SPINLOCK, .address = lock, .shared = true};
}
