#pragma once

#include <check.h>
#include <stdlib.h>

/* `seconds` is the limit for each test. */
static inline int run_cases_within(const char *name, TCase *tests, double seconds)
{
    tcase_set_timeout(tests, seconds);
    Suite *suite = suite_create(name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static inline int run_cases(const char *name, TCase *tests)
{
    return run_cases_within(name, tests, 300);
}

/* For hot loops: ck_assert writes to a file even when it passes. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : (void)ck_abort_msg(__VA_ARGS__))
