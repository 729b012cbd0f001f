/* A function's name, then a suppression file. Matching must agree with fnmatch(). */
#include "report/suppressions.h"
#include "tests/fuzz/memory_file.h"
#include "tests/fuzz/targets.h"

#include <fnmatch.h>
#include <string.h>

enum { REFUSED, SHOWN, HIDDEN, ALL_OUTCOMES };

static bool pattern_matches(const char *pattern, const char *name)
{
    const bool at_start = *pattern == '^';
    /* As in ThreadSanitizer, a lone $ stands for the empty name. */
    g_autoptr(GString) glob = g_string_new(at_start || *pattern == '$' ? "" : "*");
    for (pattern += at_start; *pattern && *pattern != '$'; pattern++)
        g_string_append_c(g_string_append(glob, *pattern == '*' ? "" : "\\"), *pattern);
    g_string_append(glob, *pattern == '$' ? "" : "*");
    return *name && fnmatch(glob->str, name, 0) == 0;
}

static const Suppression *first_to_match(GArray *rules, FindingKind kind, const char *name)
{
    EACH (const Suppression, rule, rules) {
        const bool applies = kind == FINDING_DATA_RACE ? g_str_has_prefix(rule->type, "race")
                                                       : g_str_equal(rule->type, "deadlock");
        if (applies && pattern_matches(rule->pattern, name))
            return rule;
    }
    return NULL;
}

static Outcomes match(GArray *rules, FindingKind kind, const char *name)
{
    const Trace trace = {&(Frame){.function = name}, 1};
    g_autoptr(Finding) finding = finding_new(kind, 1);
    finding_add_thread(finding, 1, 1, NULL)->stack = &trace;
    const Suppression *rule = suppressions_match(rules, finding);
    g_assert_true(rule == first_to_match(rules, kind, name));
    return OUTCOME(rule ? HIDDEN : SHOWN);
}

static Outcomes run(Input *input)
{
    const char *name = input_text(input);
    g_auto(MemoryFile) file = memory_file_new(input->next, input->left);
    g_autoptr(GArray) rules = suppressions_new();
    g_autoptr(Error) error = suppressions_read(rules, file.path);
    if (error) {
        g_assert_true(strstr(error->cause, file.path) && error->remedy);
        return OUTCOME(REFUSED);
    }
    return match(rules, FINDING_POTENTIAL_DEADLOCK, name) | match(rules, FINDING_DATA_RACE, name);
}

static void add_seeds(GPtrArray *seeds)
{
    SEED_TEXT(seeds, "take_both\0# known\ndeadlock:^take_*$\nrace:total\nthread:x\n");
    SEED_TEXT(seeds, "a::b(c)\0\xef\xbb\xbfrace_top : a*b*c\xc2\xa0\r\ncalled_from_lib:libz.so\r");
}

const FuzzTarget fuzz_suppressions = {
    .name = "suppressions",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(ALL_OUTCOMES) - 1,
    .rounds = 5000,
};
