/* Walks a stack with the rules that the supervisor has supplied, once per return address. */
#pragma once

#include "breakpoints/recorder/runner.h"

enum { LARGEST_FRAME = 16 << 20 };

/* Both of the recorder's tables have two-word entries that start with their key. Gives the entry
 * with this key, or the empty one where it would be. */
HOT const void *find_entry(const void *table, uint64_t mask, uint64_t key, bool *found)
{
    const uint64_t(*entries)[2] = table;
    uint64_t slot = home_slot(key) & mask;
    *found = true;
    for (uint64_t tries = 0; UNLIKELY(__atomic_load_n(entries[slot], __ATOMIC_ACQUIRE) != key);
         tries++) {
        /* A target may hang itself by filling a table with garbage, but not the supervisor. */
        if (!entries[slot][0] || (!RUNS_IN_TARGET && tries > mask)) {
            *found = false;
            break;
        }
        slot = (slot + 1) & mask;
    }
    return entries[slot];
}

typedef struct {
    uint64_t hash;
    uint32_t count;
    uint64_t unknown; /* the return address that stopped the walk; 0 if it is complete */
} Walk;

HOT const Rule *find_rule(const Roots *roots, uint64_t pc, bool *found)
{
    const uint64_t mask = __atomic_load_n(&roots->rule_mask, __ATOMIC_ACQUIRE);
    return find_entry(roots->rules, mask, pc, found);
}

/* Takes any library frames on top, then `own_frames` more. `frames` may be NULL. */
HOT Walk walk_stack(const Roots *roots, Address return_slot, Address fp, uint32_t own_frames,
                    uint64_t *frames)
{
    Walk walk = {0, 0, 0};
    Address cfa = address_add(return_slot, 8);
    for (uint32_t left = own_frames;;) {
        const uint64_t pc = load64(cfa, -8);
        walk.hash = hash_more(walk.hash, pc);
        if (frames)
            frames[walk.count] = pc;
        if (++walk.count == STACK_FRAMES || left == 1 || !pc)
            return walk;
        bool found;
        const Rule *rule = find_rule(roots, pc, &found);
        if (UNLIKELY(!found)) {
            walk.unknown = pc;
            return walk;
        }
        const Address sp = cfa;
        left -= left < own_frames || !(rule->flags & RULE_LIBRARY);
        cfa = address_add(rule->flags & RULE_FROM_FP ? fp : sp, rule->cfa_offset);
        if (UNLIKELY(rule->flags & RULE_LAST || !address_within(cfa, sp, LARGEST_FRAME)))
            return walk;
        if (rule->saved_fp)
            fp = address_of(load64(cfa, rule->saved_fp));
    }
}

/* Steps to the caller unless the rule is missing or has one of the flags that are `refused`. */
HOT const Rule *step_plainly(const Roots *roots, uint16_t refused, Address *return_slot,
                             uint64_t *hash)
{
    bool found;
    const Rule *rule = find_rule(roots, load64(*return_slot, 0), &found);
    if (UNLIKELY(!found || rule->flags & refused))
        return NULL;
    *return_slot = address_add(*return_slot, rule->cfa_offset);
    *hash = hash_more(*hash, load64(*return_slot, 0));
    return rule;
}

/* The hash that walk_stack() gives for a call site, in the common case of optimised code: no frame
 * pointers, and at most one library frame on top. Fails otherwise. */
HOT bool walk_plainly(const Roots *roots, Address return_slot, uint64_t *hash)
{
    enum { UNUSUAL = RULE_FROM_FP | RULE_LAST };
    _Static_assert(SITE_OWN_FRAMES == 3, "two steps from the first own frame");
    *hash = hash_more(0, load64(return_slot, 0));
    const Rule *first = step_plainly(roots, UNUSUAL, &return_slot, hash);
    if (UNLIKELY(!first || (UNLIKELY(first->flags & RULE_LIBRARY) &&
                            !step_plainly(roots, UNUSUAL | RULE_LIBRARY, &return_slot, hash))))
        return false;
    return step_plainly(roots, UNUSUAL, &return_slot, hash) != NULL;
}
