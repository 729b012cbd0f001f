#include "checkers/stack_snapshots.h"

#include "libc_layout.h"
#include "symbolize/names/names.h"

#include <string.h>

enum { STACK_KEPT = 4096, MOST_SNAPSHOTS = 256 };

/* The target as it is now, but for the top of one stack. */
typedef struct {
    Target target;
    Target *present;
    uint64_t tag;
    Registers registers;
    Address sp;
    size_t size;
    uint8_t stack[STACK_KEPT];
} StackSnapshot;

static Target *present(const Target *target)
{
    return ((const StackSnapshot *)target)->present;
}

static size_t read_memory(Target *target, Address from, void *to, size_t size)
{
    const StackSnapshot *snapshot = (const StackSnapshot *)target;
    const size_t got = target_read_some(snapshot->present, from, to, size);
    const Mapping *stack = target_mapping_at(snapshot->present, snapshot->sp);
    if (stack ? stack != target_mapping_at(snapshot->present, from)
              : !address_within(from, address_add(snapshot->sp, -STACK_KEPT), 2ULL * STACK_KEPT))
        return got;
    /* The rest of that stack has moved on, and would only mislead. */
    for (size_t i = 0; i < size; i++) {
        const uint64_t offset = address_value(from) + i - address_value(snapshot->sp);
        ((uint8_t *)to)[i] = offset < snapshot->size ? snapshot->stack[offset] : 0;
    }
    return size;
}

static void list_mappings(Target *target, GArray *mappings)
{
    const GArray *all = target_mappings(present(target));
    g_array_append_vals(mappings, all->data, all->len);
}

static int open_file(Target *target, const Mapping *mapping)
{
    return target_open_file(present(target), mapping);
}

static uint64_t read_auxv(Target *target, uint64_t type)
{
    return target_auxv(present(target), type);
}

static void free_snapshot(Target *target)
{
    g_free(target);
}

static Registers registers_at(const Call *call, uint64_t return_address)
{
    Registers registers = {0};
    registers_set(&registers, DWARF_PC, return_address - 1);
    registers_set(&registers, DWARF_SP, address_value(call->sp) + sizeof return_address);
    registers_set(&registers, DWARF_FP, address_value(call->fp));
    for (size_t i = 0; !op_needs_result((Op)call->op) && i < PRESERVED_REGISTERS; i++)
        registers_set(&registers, preserved_registers[i], call->preserved[i]);
    return registers;
}

void glimpse_take(void *thread, const Call *call)
{
    static const TargetOps ops = {read_memory, list_mappings, open_file, read_auxv, free_snapshot};
    AddressSpace *memory = ((const Thread *)thread)->process->memory;
    const Address lock = address_of(call->arguments[0]);
    const ObjectKind kind = op_kind((Op)call->op);
    if (op_action((Op)call->op) != ACTION_LOCK || (kind != OBJECT_MUTEX && kind != OBJECT_RWLOCK) ||
        layout_locate(memory->layout, lock).module)
        return;
    if (!memory->snapshots)
        memory->snapshots = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)target_free);
    const StackSnapshot *earlier = g_hash_table_lookup(memory->snapshots, lock);
    if (!earlier && g_hash_table_size(memory->snapshots) == MOST_SNAPSHOTS)
        return;
    const uint64_t tag = target_read_u64(
        memory->target, address_add(lock, kind == OBJECT_MUTEX ? MUTEX_SPARE : RWLOCK_SPARE));
    if (earlier && earlier->tag == tag)
        return;
    StackSnapshot *snapshot = g_new(StackSnapshot, 1);
    *snapshot =
        (StackSnapshot){{.ops = &ops, .pid = memory->pid}, memory->target, tag, .sp = call->sp};
    snapshot->size = target_read_some(memory->target, call->sp, snapshot->stack, STACK_KEPT);
    snapshot->registers = registers_at(call, target_read_u64(&snapshot->target, call->sp));
    g_hash_table_insert(memory->snapshots, (gpointer)lock, snapshot);
}

char *glimpse_name(const AddressSpace *memory, Address lock, uint64_t tag, ObjectKind kind)
{
    StackSnapshot *snapshot =
        memory->snapshots ? g_hash_table_lookup(memory->snapshots, lock) : NULL;
    if (!snapshot || !tag || snapshot->tag != tag)
        return NULL;
    target_refresh_mappings(&snapshot->target);
    g_autoptr(Layout) layout = layout_new(&snapshot->target);
    g_autoptr(GArray) frames = unwind(layout, &snapshot->registers, STACK_FRAMES);
    g_autoptr(Namer) namer = namer_new(layout);
    namer_add_thread(namer, frames);
    return namer_name(namer, lock, kind);
}
