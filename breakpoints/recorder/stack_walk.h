/* Walks a stack with the rules that the supervisor has supplied, once per return address. */
#pragma once

#include "breakpoints/recorder/platform.h"

/* Both of the recorder's tables have two-word entries that start with their key. Gives the entry
 * with this key, or the empty one where it would be. */
HOT const void *find_entry(const void *table, uint64_t mask, uint64_t key, uint64_t home,
                           bool *found)
{
    const uint64_t(*entries)[2] = table;
    uint64_t slot = home & mask;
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
} WalkResult;

typedef struct {
    const Rule *rules;
    uint64_t mask;
    Address return_slot, fp;
    uint64_t pc;
    uint64_t *frames; /* may be NULL */
    WalkResult walk;
} Walker;

HOT void take_frame(Walker *walker)
{
    walker->pc = load64(walker->return_slot, 0);
    walker->walk.hash = hash_more(walker->walk.hash, walker->pc);
    if (walker->frames)
        walker->frames[walker->walk.count] = walker->pc;
    walker->walk.count++;
}

/* The mask is 0 while the recorder is off. */
HOT Walker begin_walk(const Roots *roots, Address return_slot, Address fp, uint64_t *frames)
{
    Walker walker = {.mask = __atomic_load_n(&roots->rule_mask, __ATOMIC_ACQUIRE),
                     .return_slot = return_slot,
                     .fp = fp,
                     .frames = frames};
    walker.rules = roots->rules;
    take_frame(&walker);
    return walker;
}

/* Address 0 finds an empty entry, which ends the stack. */
HOT const Rule *find_rule(Walker *walker)
{
    bool found;
    const Rule *rule =
        find_entry(walker->rules, walker->mask, walker->pc, rule_slot(walker->pc), &found);
    if (UNLIKELY(!found))
        walker->walk.unknown = walker->pc;
    return LIKELY(found) ? rule : NULL;
}

HOT bool step(Walker *walker, const Rule *rule)
{
    if (UNLIKELY(!rule))
        return false;
    Address slot = address_add(walker->return_slot, rule->cfa_offset);
    if (rule->flags & RULE_FROM_FP) {
        slot = address_add(walker->fp, rule->cfa_offset - 8);
        if (UNLIKELY(!address_within(slot, walker->return_slot, LARGEST_FRAME)))
            return false;
    } else if (UNLIKELY(!(rule->flags & RULE_FROM_SP))) {
        return false;
    }
    if (rule->saved_fp)
        walker->fp = address_of(load64(slot, 8 + rule->saved_fp));
    walker->return_slot = slot;
    take_frame(walker);
    return true;
}

/* Takes any library frames on top, then `own_frames` more. */
HOT WalkResult walk_on(Walker *walker, uint32_t own_frames)
{
    const Rule *rule = find_rule(walker);
    while (rule && rule->flags & RULE_LIBRARY) {
        if (UNLIKELY(!step(walker, rule) || walker->walk.count > RECORDED_FRAMES - SITE_OWN_FRAMES))
            return walker->walk;
        rule = find_rule(walker);
    }
    if (own_frames == SITE_OWN_FRAMES) {
        _Static_assert(SITE_OWN_FRAMES == 3, "two steps from the first own frame");
        if (LIKELY(step(walker, rule)))
            step(walker, find_rule(walker));
        return walker->walk;
    }
    while (step(walker, rule) && walker->walk.count < RECORDED_FRAMES)
        rule = find_rule(walker);
    return walker->walk;
}

/* `own_frames` is SITE_OWN_FRAMES or RECORDED_FRAMES. `frames` may be NULL. */
HOT WalkResult walk_stack(const Roots *roots, Address return_slot, Address fp, uint32_t own_frames,
                          uint64_t *frames)
{
    Walker walker = begin_walk(roots, return_slot, fp, frames);
    return walk_on(&walker, own_frames);
}

/* Fails unless the rule has exactly these flags, but for those ignored. */
HOT bool step_plainly(Walker *walker, const Rule *rule, uint16_t flags, uint16_t ignored)
{
    if (UNLIKELY(!rule || (rule->flags & ~ignored) != flags))
        return false;
    walker->return_slot = address_add(walker->return_slot, rule->cfa_offset);
    take_frame(walker);
    return true;
}

/* The hash that walk_stack() gives for a call site, in the common case of optimised code: no frame
 * pointers, and at most one library frame on top. Fails otherwise. */
HOT bool walk_plainly(const Roots *roots, Address return_slot, uint64_t *hash)
{
    Walker walker = begin_walk(roots, return_slot, NULL, NULL);
    if (UNLIKELY(!walker.mask))
        return false;
    const Rule *first = find_rule(&walker);
    if (UNLIKELY(!step_plainly(&walker, first, RULE_FROM_SP, 0)) &&
        !(step_plainly(&walker, first, RULE_FROM_SP | RULE_LIBRARY, 0) &&
          step_plainly(&walker, find_rule(&walker), RULE_FROM_SP, 0)))
        return false;
    if (UNLIKELY(!step_plainly(&walker, find_rule(&walker), RULE_FROM_SP, (uint16_t)~RULE_FROM_SP)))
        return false;
    *hash = walker.walk.hash;
    return true;
}
