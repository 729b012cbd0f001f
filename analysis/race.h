/* Keeps the accesses to one word of memory, and finds the pairs of them that nothing orders. */
#pragma once

#include "analysis/clocks.h"

typedef struct {
    Moment *moment;
    StackId stack, site;
    uint8_t bytes; /* one bit for each byte of the word that it touched */
    bool inexact;  /* it touched only some of those bytes, and it is not known which */
    size_t size;   /* of the whole access; 0 if that is not known */
    bool writes, locked;
    bool published; /* whatever comes later is ordered after it, by means that are not seen */
    GArray *holds;  /* for the report; may be NULL */
} Access;

/* A copy that has its own references, until access_clear(). */
Access access_ref(const Access *access);
void access_clear(Access *access);

typedef GArray AccessLog; /* of Access */
/* Unless it is `certain`, the two may have touched neighbouring bytes. */
typedef void RaceListener(const Access *earlier, const Access *later, bool certain, void *context);

AccessLog *access_log_new(void);
/* Takes its own references. */
void access_log_add(AccessLog *log, const Access *access, RaceListener *found, void *context);
