#include "runtimes/futex.h"

#include "base/each.h"
#include "runtimes/control_block.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

enum { LIBC_FRAMES = 6, OTHER_FRAMES = 12, STACK_WORDS = 64, LOCK_PI_2 = 13 };

static uint64_t read_word(void *target, Address from)
{
    return target_read_u64(target, from);
}

Libc control_block_at(Target *target, Address block)
{
    const uint64_t self = address_value(block);
    if (!block)
        return LIBC_NONE;
    const bool starts_with_self = target_read_u64(target, block) == self;
    /* The only thread of a musl process is its own neighbour on both sides. */
    if (starts_with_self == (GLIBC_THREAD_MOST_BELOW == 0) &&
        has_glibc_self_pointer(read_word, target, block) &&
        target_read_u64(target, address_add(block, MUSL_THREAD_NEXT)) != self)
        return LIBC_GLIBC;
    return starts_with_self ? LIBC_MUSL : LIBC_NONE;
}

pid_t thread_id_at(Target *target, Address block)
{
    const Libc libc = control_block_at(target, block);
    const Address id = address_add(block, libc == LIBC_GLIBC ? GLIBC_THREAD_TID : MUSL_THREAD_TID);
    return libc ? (pid_t)target_read_u32(target, id) : 0;
}

pid_t thread_id_of(Target *target, const MachineState *machine)
{
    const Address pointer = machine_thread_handle(machine);
    return thread_id_at(target, glibc_control_block(read_word, target, pointer)
                                    ?: musl_control_block(pointer));
}

const GArray *futex_frames(Futex *futex)
{
    if (!futex->frames) {
        Registers registers = proc_call_registers(futex->call);
        if (HAS_LINK_REGISTER && futex->machine)
            registers_set(&registers, DWARF_RETURN,
                          registers_from_machine(futex->machine).value[DWARF_RETURN]);
        futex->frames =
            unwind(futex->layout, &registers, futex->by_libc ? LIBC_FRAMES : OTHER_FRAMES);
    }
    return futex->frames;
}

bool place_is_named(Place place, const char *part)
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
        if (place_is_named(frame->place, part))
            return true;
    }
    return false;
}

GArray *futex_stack_reach(const Futex *futex, unsigned count)
{
    GArray *words = g_array_sized_new(false, false, sizeof(Address), count);
    const size_t got =
        target_read_some(futex->target, futex->call->sp, words->data, count * sizeof(Address));
    return g_array_set_size(words, (guint)(got / sizeof(Address)));
}

GArray *futex_stack_words(const Futex *futex)
{
    return futex_stack_reach(futex, STACK_WORDS);
}

bool wait_set_type(Wait *wait, ObjectKind kind, const char *type)
{
    wait->kind = kind;
    wait->variety = type;
    return true;
}

void wait_set_lock(Wait *wait, ObjectKind kind, const char *type, uint8_t size)
{
    wait_set_type(wait, kind, type);
    wait->search.holder_alone_releases = true;
    wait->search.size = size;
}

GArray *futex_saved_words(const Futex *futex)
{
    const Registers registers = registers_from_machine(futex->machine);
    GArray *words = g_array_prepend_val(futex_stack_words(futex), registers.value[DWARF_FP]);
    for (size_t i = PRESERVED_REGISTERS; i-- > 0;)
        g_array_prepend_val(words, registers.value[preserved_registers[i]]);
    return words;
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

Futex futex_from_call(Layout *layout, const ProcCall *call, const MachineState *machine)
{
    return (Futex){
        .layout = layout,
        .target = layout_target(layout),
        .call = call,
        .machine = machine,
        .word = address_of(call->arguments[0]),
        .command = command_of(call) == LOCK_PI_2 ? FUTEX_LOCK_PI : command_of(call),
        .value = (uint32_t)call->arguments[2],
        .shared = !(call->arguments[1] & FUTEX_PRIVATE_FLAG),
    };
}
