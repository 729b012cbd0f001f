/* The sentences that sum a finding up: escaped, and owned by the outline. */
#pragma once

#include "report/outline.h"

/* deadlock detected in bank (pid 8307) */
const char *verdict_title(Outline *outline);
/* 2 threads in a cycle, 5 stuck behind it; or, where nothing is proven, the likeliest cause */
const char *verdict_claim(Outline *outline);
/* Both, as one sentence. */
const char *verdict_message(Outline *outline);
/* Why a predicted cycle might not close, or NULL. */
const char *verdict_caveat(Outline *outline);
/* The fix where it is evident, or NULL. */
const char *verdict_hint(Outline *outline);
/* deadlock bank.cpp:13 in Account::transfer */
const char *verdict_summary(Outline *outline);
