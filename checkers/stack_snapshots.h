/* A prediction comes long after the frames that could name its heap and stack locks have gone. So
 * the first time a lock call is made from somewhere, while the thread waits for us anyway, a copy
 * of its stack is kept. No debug info is read unless that lock turns up in a finding. */
#pragma once

#include "supervisor/session.h"

void glimpse_take(void *thread, const Call *call);
/* NULL unless this very lock was glimpsed, and a variable there names it. */
char *glimpse_name(const AddressSpace *memory, Address lock, uint64_t tag, ObjectKind kind);
