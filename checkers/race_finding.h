/* Keeps a data race until no target is stopped, and then makes its finding. */
#pragma once

#include "analysis/race.h"
#include "run/process_tree.h"

typedef struct Race Race;

Race *race_new(AddressSpace *space, const char *name, Address variable, const Access *earlier,
               const Access *later);
void race_free(Race *race);
/* The same for all races on one variable between two source lines. Loads debug info. */
uint64_t race_source_key(const Race *race);
Finding *race_describe(const Race *race, const ProcessTree *tree);

/* Does not depend on which site is which. */
uint64_t race_pair_key(const char *name, uint64_t site, uint64_t other_site);

/* The frames up to the program's first own function: one place in the source. */
StackId race_site(StackId stack);
