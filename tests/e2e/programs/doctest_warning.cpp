// A suite that passes with a warning. doctest breaks into any tracer there.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

TEST_CASE("a warning is no failure")
{
    WARN(1 + 1 == 3);
}
