#include "breakpoints/channel/bare_tags.h"

#include "base/each.h"
#include "runtimes/runtime.h"

#include <sys/auxv.h>

/* The kernel puts AT_RANDOM at the top of the first stack, and libc a thread's control block at the
 * top of each other one. */
static bool may_be_on_stack(const Channel *channel, Address lock)
{
    Target *target = channel_target(channel);
    if (address_within(address_of(target_auxv(target, AT_RANDOM)), lock, STACK_REACH))
        return true;
    EACH_POINTER (const ThreadProbes, thread, channel->threads)
        if ((pid_t)thread->tid != target->pid && address_within(thread->handle, lock, STACK_REACH))
            return true;
    return false;
}

static bool will_end_visibly(const Channel *channel, Op op, Address lock)
{
    if (op & OP_UNLISTED) {
        channel_blind(channel, "it has too many locks that cannot be tagged, so potential "
                               "deadlocks through some of them may be missed");
        return false;
    }
    return op & OP_BORN || lock_type_at(op_type_number(op))->bare == BARE_WITH_CALLS ||
           (channel->settings.sees_frees && !may_be_on_stack(channel, lock));
}

/* A static lock's module tells it from one in a library that is loaded there later. */
uint64_t bare_tag(const Channel *channel, const HoldEntry *entry)
{
    const Address lock = unmarked_lock(entry->lock);
    const Module *module = layout_locate(channel->injector.layout, lock).module;
    const bool is_sure = module || will_end_visibly(channel, entry->op, lock);
    return BARE_TAG | (is_sure ? 0 : BARE_TAG_UNSURE) | op_type_number(entry->op) |
           ((uintptr_t)module << 4 & BARE_TAG_MODULE);
}
