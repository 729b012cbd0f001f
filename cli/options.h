/* Parses DLWATCH_OPTIONS and then the command line, which overrides it. */
#pragma once

#include "run/options.h"

/* The options point into `argv`, and into memory that is never freed. */
Error *options_parse(int argc, char *const *argv, Options *options);
void options_print_help(void);
