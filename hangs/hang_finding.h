/* Gathers the stacks, locks and names that a finding about a hang shows. */
#pragma once

#include "hangs/tree_sample.h"

/* ThreadSamples, by role. */
typedef struct {
    GPtrArray *causes, *behind, *bystanders;
} Roles;

Roles roles_new(void);
void roles_clear(Roles *roles);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Roles, roles_clear)

Finding *hang_finding_new(const TreeSample *tree, FindingKind kind, const Roles *roles);

/* Adds what is known about misuse of a lock as evidence. */
void finding_note_misuse(Finding *finding, const AddressSpace *space, const FindingObject *lock);
