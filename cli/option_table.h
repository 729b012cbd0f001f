/* Lists every option once, for both the parser and --help. */
#pragma once

#include <stdbool.h>

/* In the order of --help. */
typedef enum {
    OPTION_PID,
    OPTION_WATCH,
    OPTION_CORE,
    OPTION_SYSROOT,
    OPTION_TIMEOUT,
    OPTION_STALL,
    OPTION_ON_DEADLOCK,
    OPTION_FAIL_ON,
    OPTION_HALT_ON_ERROR,
    OPTION_ERROR_EXITCODE,
    OPTION_PROBE,
    OPTION_CYCLES,
    OPTION_CLASSES,
    OPTION_LOCK,
    OPTION_SECOND_STACK,
    OPTION_MAX_MEMORY,
    OPTION_PROVOKE,
    OPTION_RACE,
    OPTION_CONTENTION,
    OPTION_SUPPRESSIONS,
    OPTION_BASELINE,
    OPTION_OUTPUT,
    OPTION_JSON,
    OPTION_SARIF,
    OPTION_DOT,
    OPTION_FOLDED,
    OPTION_REPORT_DIR,
    OPTION_DEBUG_DIR,
    OPTION_ALL,
    OPTION_COLOR,
    OPTION_VERBOSE,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
} OptionId;

typedef struct {
    const char *name;
    const char *letter;     /* "" if it has no short form */
    const char *value;      /* NULL: none. Choices are "a|b|c", in the order of their enum */
    const char *help;       /* lines that fit beside the names */
    bool value_is_optional; /* it must then follow an equals sign */
} OptionSpec;

extern const OptionSpec option_table[OPTION_COUNT];
