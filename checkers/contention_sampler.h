/* Takes the samples of --contention. It only reads /proc and memory, and never stops a thread: one
 * that was asleep a moment ago may be in any system call by the time that the stop arrives. */
#pragma once

#include "checkers/contention_tally.h"
#include "run/process_tree.h"

typedef struct Sampler Sampler;

Sampler *sampler_new(const ProcessTree *tree, Tally *tally, Report *report);
void sampler_free(Sampler *sampler);
void sampler_forget(Sampler *sampler, const Process *process);
/* Samples every thread, and takes what each is doing to stand for the last `span_us`. */
void sampler_take_round(Sampler *sampler, int64_t span_us);
