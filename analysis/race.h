/* The accesses to one word of memory, and the pairs of them that nothing orders. */
#pragma once

#include "analysis/clocks.h"

typedef struct {
    Moment *moment;
    StackId stack, site;
    uint8_t bytes; /* one bit for each byte of the word that it touched */
    bool writes, locked;
    bool published; /* whatever comes later is ordered after it, by means that are not seen */
    GArray *holds;  /* for the report; may be NULL */
} Access;

typedef struct AccessLog AccessLog;
typedef void RaceListener(const Access *earlier, const Access *later, void *context);

AccessLog *access_log_new(void);
void access_log_free(AccessLog *log);
/* Takes its own references. */
void access_log_add(AccessLog *log, const Access *access, RaceListener *found, void *context);
