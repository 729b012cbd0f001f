/* A name for the bug behind a finding, the same in every run and after a rebuild. */
#pragma once

#include "report/outline.h"

/* 32 hexadecimal digits, owned by the outline. */
const char *fingerprint_of(Outline *outline);
