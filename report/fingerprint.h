/* Hashes a finding, so that one bug has one identifier in every run and after a rebuild. */
#pragma once

#include "report/view.h"

/* Raise it whenever a finding's fingerprint may come out differently. */
#define FINGERPRINT_VERSION 2

enum { FINGERPRINT_DIGITS = 32 };

/* Hexadecimal digits, owned by the view. */
const char *fingerprint_of(FindingView *view);
/* The frame that stands for a stack in the fingerprint, or NULL. */
const Frame *fingerprint_site(const FindingView *view, const Trace *trace);
/* The program's next frame out from that one, which the fingerprint leaves out; or NULL. */
const Frame *fingerprint_caller(const FindingView *view, const Trace *trace);
/* Whether the name of any key object counts in the fingerprint. */
bool fingerprint_names_an_object(const FindingView *view);
/* Strings whose identifiers are in the names of the functions or objects of every finding that has
 * this one's fingerprint. The caller unrefs the array. */
GPtrArray *fingerprint_names(const FindingView *view);
