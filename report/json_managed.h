/* Gives the JSON for what a finding says about a JVM or a Go program. */
#pragma once

#include "report/finding.h"

#include <jansson.h>

/* Null for any other process. */
json_t *json_from_managed_process(const ManagedProcess *process);
/* Adds its keys to the thread's object. */
void json_add_managed_thread(json_t *object, const ManagedThread *thread);
