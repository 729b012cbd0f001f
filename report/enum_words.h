/* Gives each value of a finding's enums its key in JSON and its words in prose. */
#pragma once

#include "report/finding.h"

typedef struct {
    const char *key;
    const char *noun, *nouns;
    const char *label; /* "M", for M1, M2... */
    const char *verb;  /* of a wait, without its "s" */
    const char *link;  /* between the verb and the object */
} ObjectWords;

typedef struct {
    const char *key, *title, *meaning;
    bool is_bug; /* as opposed to a suspicion */
} FindingWords;

const ObjectWords *object_words(ObjectKind kind);
/* Whether a variety is a type of its own, like "GMutex", and not an adjective, like "robust". */
bool variety_is_type(ObjectKind kind, const char *variety);
const FindingWords *finding_words(FindingKind kind);
/* Indexed by Activity, ThreadRole, LockMode and CycleClass. */
extern const char *const activity_keys[], *const role_keys[], *const mode_keys[],
                                                                  *const cycle_keys[];
