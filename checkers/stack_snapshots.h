/* A prediction comes long after the frames that could name its heap and stack locks have gone. So
 * the first time a lock call is made from somewhere, while the thread waits for us anyway, a copy
 * of its stack is kept. No debug info is read unless that lock turns up in a finding. */
#pragma once

#include "run/address_space.h"

void stack_snapshots_take(AddressSpace *space, const Query *new_site);
/* NULL unless there is a snapshot for this very lock, and a variable there names it. */
char *stack_snapshots_name(AddressSpace *space, Address lock, uint64_t tag, ObjectKind kind);
