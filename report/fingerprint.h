/* Hashes a finding, so that one bug has one identifier in every run and after a rebuild. */
#pragma once

#include "report/view.h"

/* 32 hexadecimal digits, owned by the view. */
const char *fingerprint_of(FindingView *view);
