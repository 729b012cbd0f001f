/* Gathers the stacks, locks and names that a finding about a hang shows. */
#pragma once

#include "supervisor/session.h"

/* SeenThreads, by role. */
typedef struct {
    GPtrArray *causes, *behind, *bystanders;
} Cast;

Cast cast_new(void);
void cast_clear(Cast *cast);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cast, cast_clear)

Finding *portray(const Scene *scene, FindingKind kind, const Cast *cast);

/* Adds what is known about misuse of a lock as evidence. */
void portray_misuse(Finding *finding, const Memory *memory, const FindingObject *lock);
