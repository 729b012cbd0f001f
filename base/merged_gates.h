/* Merges the sets of locks under which one pair of locks is taken, so that the cost of a program
 * follows its pairs and not its sets. The recorder and the order graph both use it.
 *
 * A gate of a pair is any other lock that is held with it. Once a pair has been seen under many
 * sets, only the gates that all its later sets have in common are kept. What is recorded is then a
 * subset of what was held, which can add a cycle to the report but never remove one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    EXACT_SETS_PER_PAIR = 8,
    MERGED_GATES = 4,
    /* With more held, the pairs would cost more than the one set that implies them. */
    MOST_MERGED_HOLDS = 64,
};

/* Stands for a held lock. The lowest bit is set unless the lock is held for reading. */
typedef uint64_t HoldKey;
/* A bit for each of a thread's holds, the outermost lowest. */
typedef uint64_t HoldSet;
#define ALL_HOLDS (~(HoldSet)0)

/* All zero at first. */
typedef struct {
    HoldKey gates[MERGED_GATES];
    uint8_t count;
    bool started;
} MergedGates;

static inline HoldKey hold_key(uint64_t lock, bool is_read)
{
    return lock << 1 | !is_read;
}

/* Whether every gate is among the holds, and held at least as exclusively. */
static inline bool merged_gates_are_held(const MergedGates *merged, const HoldKey *holds,
                                         size_t count)
{
    for (size_t gate = 0; gate < merged->count && gate < MERGED_GATES; gate++) {
        size_t i = 0;
        while (i < count && holds[i] != merged->gates[gate] &&
               holds[i] != (merged->gates[gate] | 1))
            i++;
        if (i == count)
            return false;
    }
    return merged->started;
}

/* Drops the gates that are not held; the first call takes the outermost holds as gates. Returns the
 * holds to record for the pair whose held lock is `holds[own]`: that one and the gates. */
static inline HoldSet merged_gates_narrow(MergedGates *merged, const HoldKey *holds, size_t count,
                                          size_t own)
{
    const MergedGates before = *merged;
    HoldSet kept = (HoldSet)1 << own;
    size_t gates = 0;
    for (size_t i = 0; i < count && gates < MERGED_GATES; i++) {
        bool is_gate = !before.started;
        for (size_t gate = 0; gate < before.count && gate < MERGED_GATES; gate++)
            is_gate |= (before.gates[gate] | 1) == (holds[i] | 1);
        if (is_gate && i != own) {
            merged->gates[gates++] = holds[i];
            kept |= (HoldSet)1 << i;
        }
    }
    merged->count = (uint8_t)gates;
    merged->started = true;
    return kept;
}
