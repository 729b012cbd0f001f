/* The command line, after DLWATCH_OPTIONS. */
#pragma once

#include "run/options.h"

/* What the options point to lasts for the run. */
Error *options_parse(int argc, char *const *argv, Options *options);
void options_print_help(void);
