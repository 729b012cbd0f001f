#include "runtimes/wait.h"

#include "libc_layout.h"
#include "runtimes/descriptor_wait.h"
#include "runtimes/kernel.h"
#include "runtimes/runtime.h"
#include "tracee/syscalls.h"

#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>

bool wait_is_of_interest(const ProcCall *call)
{
    const Syscall *known = syscall_in(call);
    return call->state == CALL_BLOCKED &&
           (futex_is_wait(call) || kernel_is_wait(call) || (known && known->kind != OBJECT_NONE));
}

static bool read_code_around(Target *target, Address pc, uint8_t code[2 * CODE_CONTEXT])
{
    return target_read(target, address_add(pc, -CODE_CONTEXT), code, 2 * (size_t)CODE_CONTEXT);
}

/* False if no C library made the call. `libc` is LIBC_NONE if symbols do not say which did. */
static bool may_be_from_libc(const Futex *futex, Place place, Libc *libc)
{
    *libc = LIBC_NONE;
    if (futex->by_syscall_function)
        return false;
    if (!place.module)
        return true;
    const LibcFile file = libc_file(module_path(place.module));
    if (file.parts & PART_THREADS) {
        *libc = file.libc;
        return true;
    }
    if (place.module != layout_program(futex->layout) || target_auxv(futex->target, AT_BASE))
        return false;
    if (!module_has_symbol_table(place.module))
        return true;
    *libc = libc_linked_into(place.module);
    return module_is_library_code(place.module, place.offset);
}

static Wait decode_futex(Futex futex)
{
    const Wait raw = {
        .kind = OBJECT_FUTEX,
        .address = futex.word,
        .timed = futex.call->arguments[3] != 0,
        .in_futex = true,
        .futex_word = futex.word,
        .shared = futex.shared,
        .word_changed =
            futex.command != FUTEX_LOCK_PI && futex_read(&futex, futex.word, 0) != futex.value,
    };
    const Place place = layout_locate(futex.layout, futex.call->pc);
    uint8_t code[2 * CODE_CONTEXT];
    futex.by_syscall_function =
        (read_code_around(futex.target, futex.call->pc, code) && code_is_syscall_function(code)) ||
        place_is_named(place, "syscall") != place_is_named(place, "_syscall");
    Libc libc;
    const bool by_libc = may_be_from_libc(&futex, place, &libc);
    futex.by_libc = by_libc;
    futex.from_libc = by_libc && libc;
    Wait wait = raw;
    for (const Runtime *const *each = runtimes; *each; each++) {
        const Runtime *runtime = *each;
        const bool fits = runtime->libc ? by_libc && (!libc || libc == runtime->libc) : !by_libc;
        if (fits && runtime->decode && runtime->decode(&futex, &wait))
            break;
        wait = raw;
    }
    /* Without symbols, a bare word may be anybody's: a Go or Rust lock has the same values. */
    if (by_libc && !libc && !wait.owner &&
        (wait.kind == OBJECT_LIBC_LOCK || wait.kind == OBJECT_ONCE))
        wait = raw;
    for (const Runtime *const *each = runtimes; by_libc && *each; each++)
        if ((*each)->wrapping_type)
            wait.variety = (*each)->wrapping_type(&futex, wait.kind) ?: wait.variety;
    wait.cancellable = by_libc && !wait.destroys &&
                       (wait.kind == OBJECT_THREAD || wait.kind == OBJECT_CONDVAR ||
                        wait.kind == OBJECT_SEMAPHORE);
    g_clear_pointer(&futex.frames, g_array_unref);
    return wait;
}

bool wait_is_in_spin_lock(Layout *layout, Address pc)
{
    return place_is_named(layout_locate(layout, pc), "pthread_spin_lock");
}

Wait wait_on_spinlock(Layout *layout, const MachineState *machine)
{
    uint8_t code[2 * CODE_CONTEXT];
    /* Elsewhere in the function, the thread may just have got the lock. */
    const Address lock = read_code_around(layout_target(layout), machine_pc(machine), code)
                             ? machine_spins_on(machine, code)
                             : NULL;
    const int32_t word = lock ? (int32_t)target_read_u32(layout_target(layout), lock) : 0;
    if ((word < GLIBC_SPIN_AWAITED_FROM || word > GLIBC_SPIN_AWAITED_TO) && word != MUSL_MUTEX_BUSY)
        return (Wait){0};
    return (Wait){OBJECT_SPINLOCK, .address = lock, .shared = true, .anyone_may_unlock = true};
}

Wait wait_decode(Layout *layout, pid_t tid, const ProcCall *call, const MachineState *machine)
{
    const Syscall *known = syscall_in(call);
    if (call->state == CALL_BLOCKED && futex_is_wait(call))
        return decode_futex(futex_from_call(layout, call, machine));
    if (kernel_is_wait(call))
        return kernel_decode(layout_target(layout), call);
    if (!known || known->kind == OBJECT_NONE || !tid)
        return (Wait){0};
    if (known->flags & ON_DESCRIPTOR)
        return wait_on_descriptor(layout_target(layout), tid, call, known);
    const pid_t child = call->number == SYS_wait4          ? (pid_t)call->arguments[0]
                        : (int)call->arguments[0] == P_PID ? (pid_t)call->arguments[1]
                                                           : 0;
    return (Wait){OBJECT_CHILD, .cancellable = true, .child = MAX(child, 0)};
}

bool wait_is_for_lock(const Wait *wait)
{
    if (wait->destroys)
        return true;
    switch (wait->kind) {
    case OBJECT_MUTEX:
    case OBJECT_RWLOCK:
    case OBJECT_SPINLOCK:
    case OBJECT_ONCE:
    case OBJECT_STATIC_GUARD:
    case OBJECT_LIBC_LOCK:
    case OBJECT_BARRIER:
    case OBJECT_FILE_LOCK:
        return true;
    default:
        return false;
    }
}
