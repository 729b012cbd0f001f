/* Builds the sentences that sum a finding up. Each is escaped, and is owned by the view. */
#pragma once

#include "report/view.h"

/* deadlock detected in bank (pid 8307) */
const char *summary_title(FindingView *view);
/* 2 threads in a cycle, 5 stuck behind it; or, where nothing is proven, the likeliest cause */
const char *summary_claim(FindingView *view);
/* Both, as one sentence. */
const char *summary_message(FindingView *view);
/* Why a predicted cycle might not close, or NULL. */
const char *summary_caveat(FindingView *view);
/* deadlock bank.cpp:13 in Account::transfer */
const char *summary_line(FindingView *view);
