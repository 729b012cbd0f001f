#include "symbolize/unwind/trapped_access.h"

typedef struct {
    Target *target;
    Address sp;
} TrappedThread;

Extent trapped_lead_up(Place last_byte)
{
    const uint64_t end = last_byte.offset + 1;
    uint64_t recent[LONGEST_LEAD_UP] = {0}, last_entry = 0;
    size_t count = 0;
    bool found = false, all_entries_seen = true;
    Extent function;
    if (!module_function_at(last_byte.module, last_byte.offset, &function))
        return (Extent){0};
    InstructionSummary next;
    for (uint64_t at = function.offset; at - function.offset < function.size; at = next.end) {
        if (!code_summarize(module_code(last_byte.module), at, &next)) {
            all_entries_seen = false;
            break;
        }
        const bool jumps = flow_jumps(next.flow);
        all_entries_seen &= !jumps || next.target; /* a switch may land anywhere */
        if (jumps && next.target < end)
            last_entry = MAX(last_entry, next.target);
        if ((next.flow == FLOW_CALL || next.flow == FLOW_SYSCALL) && next.end < end)
            last_entry = MAX(last_entry, next.end);
        if (at < end)
            recent[count++ % LONGEST_LEAD_UP] = at;
        found |= next.end == end;
    }
    if (!found)
        return (Extent){0};
    uint64_t start = recent[(count - 1) % LONGEST_LEAD_UP];
    for (size_t i = 0; all_entries_seen && i < MIN(count, LONGEST_LEAD_UP); i++)
        if (recent[i] >= last_entry)
            start = MIN(start, recent[i]);
    return (Extent){start, end - start};
}

/* Only constants and the thread's own frame can be trusted to be as they were. */
static bool reload(void *context, Address from, void *to, size_t size, bool stored_since)
{
    enum { FRAME_BYTES = 4096 };
    const TrappedThread *thread = context;
    if (address_within(from, address_add(thread->sp, -STACK_RED_ZONE), FRAME_BYTES))
        return !stored_since && target_read(thread->target, from, to, size);
    const Mapping *mapping = target_mapping_at(thread->target, from);
    return mapping && !mapping->writable && !mapping->shared &&
           target_read(thread->target, from, to, size);
}

bool trapped_access(Module *module, Extent lead_up, Target *target, const MachineState *after,
                    MemoryUse *use)
{
    TrappedThread thread = {target, machine_sp(after)};
    return code_memory_use(&(LeadUp){module_code(module), lead_up, after, reload, &thread}, use);
}
