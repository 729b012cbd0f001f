/* Pieces of sentences about threads, objects and places: escaped, and owned by the outline. */
#pragma once

#include "report/outline.h"

const char *phrase_text(Outline *outline, const char *untrusted);
const char *phrase_count(Outline *outline, size_t count, const char *one, const char *many);
const char *phrase_duration(Outline *outline, int64_t milliseconds);
/* "a, b and c" from the first `items` of `total`; the rest become "and 7 more". */
const char *phrase_list(Outline *outline, const GPtrArray *items, size_t total);

/* bank (pid 8307) */
const char *phrase_process(Outline *outline, pid_t pid);
/* "xfer-0" (8309), main (8307) or thread 8310 */
const char *phrase_thread(Outline *outline, const FindingThread *thread);
/* 4 threads "http" */
const char *phrase_threads(Outline *outline, const GPtrArray *threads);

/* Its name where that is short and no other object's; else a label such as M1. */
const char *phrase_label(Outline *outline, const FindingObject *object);
/* The label, after a noun where the label alone would not tell what it is. */
const char *phrase_object(Outline *outline, const FindingObject *object);
/* recursive mutex */
const char *phrase_object_type(Outline *outline, const FindingObject *object);
/* M1 for reading */
const char *phrase_hold(Outline *outline, const FindingHold *hold);
/* 2 of 3 arrived at sweep_barrier */
const char *phrase_arrivals(Outline *outline, const FindingObject *barrier);

/* "waits for" or "wait to read": what leads up to the thread's object. */
const char *phrase_wait_verb(Outline *outline, const FindingThread *thread, bool plural);
/* "held by": what leads from its object to its blockers. */
const char *phrase_relation(const FindingThread *thread);
/* The child or the thread that it waits for, else its object. */
const char *phrase_awaited(Outline *outline, const FindingThread *thread);
/* waits for M1; has exited */
const char *phrase_activity(Outline *outline, const FindingThread *thread);
/* A whole clause for threads with the same kind of wait: 4 threads "http" wait for M1 */
const char *phrase_group(Outline *outline, const GPtrArray *threads);

/* " in f (a.c:3), from g, main" with up to `callers` callers; "" for an empty trace. */
const char *phrase_place(Outline *outline, const Trace *trace, size_t callers);
