/* Checks that garbage in an arena cannot keep the supervisor busy. */
#include "breakpoints/channel/answers.h"
#include "tests/unit/run_cases.h"

static void count_call(void *calls, const Caller *caller G_GNUC_UNUSED)
{
    ++*(unsigned *)calls;
}

START_TEST(a_loop_of_queries_ends_where_it_comes_round)
{
    unsigned calls = 0;
    const ProbeHandlers handlers = {.on_exec_failed = count_call, .context = &calls};
    Family *family = family_new(arena_new(), &handlers);
    const Piece piece = arena_take(family->arena, sizeof(QueryState));
    QueryState *query = arena_at(family->arena, piece, sizeof *query);
    *query = (QueryState){piece, .kind = QUERY_EXEC_FAILED};
    family->arena->header->queries = piece;
    answers_serve(family);
    ck_assert(calls == 1 || calls == 2);
    families_collect(true);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("channel");
    tcase_add_test(tests, a_loop_of_queries_ends_where_it_comes_round);
    return run_cases("channel", tests);
}
