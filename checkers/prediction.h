/* Lock-order cycles on their way to the report. One is held back while its request may be about to
 * deadlock for real, and while more keep coming from the same call sites. */
#pragma once

#include "supervisor/session.h"

typedef struct {
    AddressSpace *memory;
    Address address;
    Place place; /* the module is NULL unless the lock is static */
    ObjectKind kind;
    uint64_t tag;
} PredictedLock;

typedef struct {
    PredictedLock held, requested;
    LockSerial requested_serial;
    LockMode held_mode, mode;
    StackId held_site, request_site, stack;
    bool queued;
    ThreadIdentity *identity;
} PredictedEdge;

typedef struct {
    GArray *edges; /* the request that closed it comes first */
    CycleClass judgement;
    PredictedLock gate;
    uint64_t count, count_told;
    int64_t found_us, counted_us;
    bool settled;     /* reported, or overtaken by a real deadlock */
    bool resisted;    /* --provoke could not make it happen */
    Finding *finding; /* once it has been described */
} Prediction;

Predictions *predictions_new(Session *session);
void predictions_free(Predictions *predictions);

/* The order graph's listener. */
bool predictions_offer(const Cycle *cycle, void *predictions);
void predictions_flush_due(Predictions *predictions);
/* The process is about to exit, and with it what the names of its heap locks depend on. */
void predictions_flush_for(Predictions *predictions, const AddressSpace *memory);
void predictions_drop_come_true(Predictions *predictions, const TreeSample *tree);
/* Reports the rest, and the closing lines. */
void predictions_finish(Predictions *predictions);

/* Every Prediction so far. With --provoke, none is reported before the finish. */
const GPtrArray *predictions_all(const Predictions *predictions);
