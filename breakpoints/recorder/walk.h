/* Walks a stack with the rules that the supervisor has supplied, once per return address. */
#pragma once

#include "breakpoints/recorder/runner.h"

enum { LARGEST_FRAME = 16 << 20 };

HOT const Rule *find_rule(const Roots *roots, uint64_t pc)
{
    const uint64_t mask = __atomic_load_n(&roots->rule_mask, __ATOMIC_ACQUIRE);
    const Rule *const rules = roots->rules;
    if (UNLIKELY(!rules))
        return NULL;
    /* The bound matters only while a table is being replaced. */
    for (uint64_t slot = home_slot(pc), tries = 0; tries <= mask; slot++, tries++) {
        const Rule *rule = &rules[slot & mask];
        const uint64_t key = __atomic_load_n(&rule->pc, __ATOMIC_ACQUIRE);
        if (LIKELY(key == pc))
            return rule;
        if (!key)
            break;
    }
    return NULL;
}

typedef struct {
    uint64_t hash;
    uint32_t count;
    uint64_t unknown; /* the return address that has no rule yet; 0 if the walk is complete */
} Walk;

/* Takes any library frames on top, then `own_frames` more. `frames` may be NULL. */
HOT Walk walk_stack(const Roots *roots, Address return_slot, Address fp, uint32_t own_frames,
                    uint64_t *frames)
{
    Walk walk = {0, 0, 0};
    Address cfa = address_add(return_slot, 8);
    for (uint32_t left = own_frames;;) {
        const uint64_t pc = load64(cfa, -8);
        if (UNLIKELY(!pc))
            return walk;
        walk.hash = hash_pair(walk.hash, pc);
        if (frames)
            frames[walk.count] = pc;
        if (++walk.count == STACK_FRAMES || left == 1)
            return walk;
        const Rule *rule = find_rule(roots, pc);
        if (UNLIKELY(!rule)) {
            walk.unknown = pc;
            return walk;
        }
        left -= left < own_frames || !(rule->flags & RULE_LIBRARY);
        const Address sp = cfa;
        cfa = address_add(rule->flags & RULE_FROM_FP ? fp : sp, rule->cfa_offset);
        if (UNLIKELY(rule->flags & RULE_LAST || !address_within(cfa, sp, LARGEST_FRAME)))
            return walk;
        if (rule->saved_fp)
            fp = address_of(load64(cfa, rule->saved_fp));
    }
}
