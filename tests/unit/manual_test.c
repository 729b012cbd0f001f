/* --help, the man page and both completions must list the options of the table, and no others. */
#include "base/version.h"
#include "cli/option_table.h"
#include "cli/options.h"
#include "tests/unit/run_cases.h"

#include <check.h>
#include <stdio.h>

static char *read_file(const char *path)
{
    char *text;
    ck_assert_msg(g_file_get_contents(path, &text, NULL, NULL), "cannot read %s", path);
    return text;
}

static char *replace(const char *pattern, const char *text, const char *replacement)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    return g_regex_replace(regex, text, -1, 0, replacement, 0, NULL);
}

static char *help_text(void)
{
    char *text;
    size_t size;
    FILE *const real = stdout;
    stdout = open_memstream(&text, &size);
    options_print_help();
    fclose(stdout);
    stdout = real;
    return text;
}

static char *manual_text(void)
{
    g_autofree char *source = read_file("man/dlwatch.1");
    return replace("\\\\-", source, "-");
}

static char *bash_text(void)
{
    return read_file("completions/dlwatch.bash");
}

static char *zsh_text(void)
{
    return read_file("completions/_dlwatch");
}

static const struct {
    const char *name;
    char *(*read)(void);
    const char *listing;   /* matches the parts that list options */
    const char *separator; /* between choices */
} documents[] = {
    {"--help", help_text, "^ {2,6}-\\S+( --\\S+)?", "|"},
    {"the man page", manual_text, "^\\.TP\n\\.B.*", "|"},
    {"the bash completion", bash_text, "(valued|plain)\\+?='.*", " "},
    {"the zsh completion", zsh_text, "^    '[^[]*", " "},
};

static GPtrArray *matches(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        g_ptr_array_add(found, g_match_info_fetch(match, 0));
    return found;
}

static GHashTable *listed_options(const char *listing, const char *text)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) parts = matches(listing, text);
    for (guint i = 0; i < parts->len; i++) {
        g_autoptr(GPtrArray) found = matches("(?<![\\w-])--?[a-zA-Z][a-z-]*", parts->pdata[i]);
        for (guint j = 0; j < found->len; j++)
            g_hash_table_add(names, g_strdup(found->pdata[j]));
    }
    return names;
}

START_TEST(it_lists_exactly_the_options)
{
    const char *name = documents[_i].name;
    g_autofree char *text = documents[_i].read();
    g_autoptr(GHashTable) listed = listed_options(documents[_i].listing, text);
    for (const OptionSpec *spec = option_table; spec < option_table + OPTION_COUNT; spec++) {
        g_autofree char *long_form = g_strconcat("--", spec->name, NULL);
        g_autofree char *short_form = g_strconcat("-", spec->letter, NULL);
        ck_assert_msg(g_hash_table_remove(listed, long_form), "%s lacks %s", name, long_form);
        ck_assert_msg(!*spec->letter || g_hash_table_remove(listed, short_form), "%s lacks %s",
                      name, short_form);
    }
    g_autofree char **left = (char **)g_hash_table_get_keys_as_array(listed, NULL);
    ck_assert_msg(!left[0], "%s has the unknown option %s", name, left[0]);
}
END_TEST

START_TEST(it_lists_exactly_the_choices)
{
    g_autofree char *text = documents[_i].read();
    for (const OptionSpec *spec = option_table; spec < option_table + OPTION_COUNT; spec++) {
        if (!spec->value || !strchr(spec->value, '|'))
            continue;
        g_autofree char *choices = replace("\\|", spec->value, documents[_i].separator);
        g_autofree char *pattern =
            g_strdup_printf("--%s.*[=('](\\Q%s\\E)([)']|$)", spec->name, choices);
        ck_assert_msg(g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0),
                      "%s does not give --%s as %s", documents[_i].name, spec->name, choices);
    }
}
END_TEST

START_TEST(bash_knows_which_options_take_a_value)
{
    g_autofree char *text = bash_text();
    g_autoptr(GHashTable) valued = listed_options("valued\\+?='.*", text);
    for (const OptionSpec *spec = option_table; spec < option_table + OPTION_COUNT; spec++) {
        g_autofree char *long_form = g_strconcat("--", spec->name, NULL);
        ck_assert_msg(g_hash_table_contains(valued, long_form) ==
                          (spec->value && !spec->value_is_optional),
                      "%s is in the wrong list", long_form);
    }
}
END_TEST

START_TEST(help_fits_a_terminal)
{
    g_autofree char *text = help_text();
    g_autoptr(GPtrArray) wide = matches("^.{81,}", text);
    ck_assert_msg(wide->len == 0, "too wide: %s", wide->len ? (char *)wide->pdata[0] : "");
}
END_TEST

START_TEST(the_documents_have_this_version)
{
    g_autofree char *manual = manual_text();
    g_autofree char *changes = read_file("CHANGELOG.md");
    ck_assert_ptr_nonnull(strstr(manual, "\"dlwatch " DLWATCH_VERSION "\""));
    ck_assert_ptr_nonnull(strstr(changes, "## " DLWATCH_VERSION "\n"));
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("manual");
    tcase_add_loop_test(tests, it_lists_exactly_the_options, 0, G_N_ELEMENTS(documents));
    tcase_add_loop_test(tests, it_lists_exactly_the_choices, 0, G_N_ELEMENTS(documents));
    tcase_add_test(tests, bash_knows_which_options_take_a_value);
    tcase_add_test(tests, help_fits_a_terminal);
    tcase_add_test(tests, the_documents_have_this_version);
    return run_cases_within("manual", tests, 4);
}
