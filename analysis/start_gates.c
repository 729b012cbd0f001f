#include "analysis/start_gates.h"

struct StartGate {
    Address lock;
    LockMode mode;
    Moment *last; /* of the latest request under it; NULL if there was none */
};

static void clear_gate(void *data)
{
    moment_unref(((StartGate *)data)->last);
}

static void drop(StartGate **gate)
{
    if (*gate)
        g_rc_box_release_full(g_steal_pointer(gate), clear_gate);
}

void start_gates_clear(StartGates *gates)
{
    for (size_t i = 0; i < START_GATES; i++) {
        drop(&gates->kept[i]);
        drop(&gates->ahead[i]);
    }
    drop(&gates->asked_for);
}

static StartGate *gate_for(const StartGates *creator, const Acquisition *held)
{
    for (size_t i = 0; held->across_create && i < START_GATES; i++)
        if (creator->kept[i] && creator->kept[i]->lock == held->lock.address)
            return g_rc_box_acquire(creator->kept[i]);
    StartGate gate = {held->lock.address, held->mode, NULL};
    return g_rc_box_dup(sizeof gate, &gate);
}

void start_gates_create(StartGates *creator, StartGates *child, const Acquisition *held,
                        size_t count)
{
    size_t given = 0;
    for (; given < MIN(count, START_GATES); given++)
        child->ahead[given] = gate_for(creator, &held[given]);
    for (size_t i = 0; i < START_GATES; i++) {
        drop(&creator->kept[i]);
        creator->kept[i] = child->ahead[i] ? g_rc_box_acquire(child->ahead[i]) : NULL;
    }
    for (size_t i = 0; i < START_GATES && given < START_GATES; i++)
        if (creator->ahead[i])
            child->ahead[given++] = g_rc_box_acquire(creator->ahead[i]);
}

void start_gates_note_order(StartGates *gates, const HoldStack *holds, size_t depth,
                            Timeline *timeline)
{
    for (size_t i = 0; i < START_GATES; i++) {
        if (gates->kept[i] && !hold_stack_has_across_create(holds, depth, gates->kept[i]->lock)) {
            drop(&gates->kept[i]);
            timeline_advance(timeline);
        }
    }
    for (size_t i = 0; i < START_GATES; i++) {
        if (gates->kept[i]) {
            moment_unref(gates->kept[i]->last);
            gates->kept[i]->last = moment_ref(timeline_now(timeline));
        }
    }
}

void start_gates_ask(StartGates *gates, Address lock, LockMode mode)
{
    for (size_t i = 0; i < START_GATES && !gates->asked_for; i++)
        if (gates->ahead[i] && gates->ahead[i]->lock == lock &&
            (mode != MODE_READ || gates->ahead[i]->mode != MODE_READ))
            gates->asked_for = g_steal_pointer(&gates->ahead[i]);
}

void start_gates_catch_up(StartGates *gates, Timeline *timeline)
{
    if (gates->asked_for && gates->asked_for->last)
        timeline_follow(timeline, gates->asked_for->last);
    drop(&gates->asked_for);
}

void start_gates_disown(StartGates *gates, Address lock)
{
    for (size_t i = 0; i < START_GATES; i++)
        if (gates->ahead[i] && gates->ahead[i]->lock == lock)
            drop(&gates->ahead[i]);
    if (gates->asked_for && gates->asked_for->lock == lock)
        drop(&gates->asked_for);
}
