#include "symbolize/names/names.h"
#include "symbolize/names/variables.h"
#include "tests/unit/fixtures/names/fixture.h"
#include "tracee/live.h"

#include <sys/ptrace.h>

#define C_SOURCES FIXTURES "objects.c " FIXTURES "other.c"
#define CXX_SOURCES "-std=c++17 " FIXTURES "objects.cpp"

static const char *const builds[] = {
    "gcc -O0 " C_SOURCES,
    "gcc -O2 " C_SOURCES,
    "clang -O0 " C_SOURCES,
    "clang -O2 " C_SOURCES,
    "gcc -O2 -gdwarf-4 -gz -static " C_SOURCES,
    "gcc -O2 -gsplit-dwarf " C_SOURCES,
    "g++ -O0 " CXX_SOURCES,
    "g++ -O2 " CXX_SOURCES,
    "clang++ -O0 " CXX_SOURCES,
    "clang++ -O2 " CXX_SOURCES,
};

typedef struct {
    Layout *layout;
    Namer *namer;
    GPtrArray *threads;
    GString *failures;
} Subject;

static GArray *stop_and_unwind(Layout *layout, pid_t tid)
{
    MachineState machine;
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, tid, NULL, NULL), 0);
    ck_assert_int_eq(ptrace(PTRACE_INTERRUPT, tid, NULL, NULL), 0);
    ck_assert_int_eq(waitpid(tid, NULL, __WALL), tid);
    ck_assert(machine_read(tid, &machine));
    ck_assert_int_eq(ptrace(PTRACE_DETACH, tid, NULL, NULL), 0);
    const Registers registers = registers_from_machine(&machine);
    return unwind(layout, &registers, UNWIND_DEPTH);
}

static ObjectKind kind_called(const char *word)
{
    static const char *const words[] = {
        [OBJECT_MUTEX] = "mutex",
        [OBJECT_RWLOCK] = "rwlock",
        [OBJECT_SPINLOCK] = "spinlock",
        [OBJECT_ONCE] = "once",
        [OBJECT_STATIC_GUARD] = "static_guard",
        [OBJECT_CONDVAR] = "condvar",
        [OBJECT_BARRIER] = "barrier",
        [OBJECT_SEMAPHORE] = "semaphore",
        [OBJECT_LIBC_LOCK] = "libc",
        [OBJECT_FUTEX] = "futex",
        [OBJECT_VARIABLE] = "variable_address",
    };
    for (size_t kind = 0; kind < G_N_ELEMENTS(words); kind++)
        if (g_strcmp0(words[kind], word) == 0)
            return (ObjectKind)kind;
    return OBJECT_NONE;
}

static char *guard_line(const Subject *subject, Address lock)
{
    EACH_POINTER (const GArray, frames, subject->threads) {
        const Trace *trace = namer_guard_site(subject->namer, frames, lock);
        if (trace)
            return g_strdup_printf("%d", trace->frames[0].line);
    }
    return g_strdup("0");
}

/* The question is "SIZE NAME". */
static char *found_variable(const Subject *subject, Address address, bool atomic,
                            const char *question)
{
    const char *name = strchr(question, ' ') + 1;
    Variable variable;
    g_autoptr(Error) error = variable_find(subject->layout, name, &variable);
    if (error)
        return g_strdup(error->cause);
    if (layout_address(subject->layout, variable.place) != address || variable.atomic != atomic)
        return g_strdup("another address or atomicity");
    return g_strdup_printf("%lu %s", variable.size, name);
}

/* The question is "NAME|WORDS OF THE ERROR". */
static char *refusal(const Subject *subject, const char *question)
{
    g_auto(GStrv) parts = g_strsplit(question, "|", 2);
    Variable variable;
    g_autoptr(Error) error = variable_find(subject->layout, parts[0], &variable);
    if (!error)
        return g_strdup("accepted");
    return g_strdup(error->remedy && strstr(error->cause, parts[1]) ? question : error->cause);
}

static char *answer(const Subject *subject, const char *what, Address address, const char *question)
{
    if (g_str_has_prefix(what, "guard"))
        return guard_line(subject, address);
    if (g_str_equal(what, "refused"))
        return refusal(subject, question);
    if (g_str_equal(what, "variable") || g_str_equal(what, "atomic"))
        return found_variable(subject, address, g_str_equal(what, "atomic"), question);
    char *name = namer_name(subject->namer, address, kind_called(what));
    return name ? name : g_strdup("-");
}

static void check_line(const Subject *subject, const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    g_autofree char *got =
        answer(subject, words[0], address_of(strtoull(words[1], NULL, 16)), words[2]);
    const bool lost = g_str_equal(words[0], "guard_if_kept") && g_str_equal(got, "0");
    if (!lost && !g_str_equal(got, words[2]))
        g_string_append_printf(subject->failures, "\n  %s: expected %s, got %s", words[0], words[2],
                               got);
}

static void check_program(const char *name, const char *build)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    const pid_t pid = start_fixture(name, lines);
    g_autoptr(Target) target = live_target_new(pid);
    g_autoptr(Layout) layout = layout_new(target);
    g_autoptr(Namer) namer = namer_new(layout);
    g_autoptr(GPtrArray) threads = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    g_autoptr(GString) failures = g_string_new(NULL);
    g_autoptr(GArray) tids = proc_numbers("%d/task", pid);
    EACH (int, tid, tids) {
        g_ptr_array_add(threads, stop_and_unwind(layout, *tid));
        namer_add_thread(namer, threads->pdata[tid_index]);
    }
    EACH_POINTER (const char, line, lines)
        check_line(&(Subject){layout, namer, threads, failures}, line);
    end_fixture(pid, SIGKILL);
    ck_assert_uint_gt(lines->len, 0);
    ck_assert_msg(failures->len == 0, "%s%s", build, failures->str);
}

START_TEST(names_what_the_program_declares)
{
    g_autofree char *name = g_strdup_printf("objects%d", _i);
    shell("%s -g -pthread -o %s", builds[_i], in_scratch(name));
    check_program(name, builds[_i]);
}
END_TEST

START_TEST(uses_symbols_and_libraries)
{
    const char *library = in_scratch("library.so");
    shell("gcc -g -O2 -shared -fPIC " FIXTURES "library.c -o %s", library);
    shell("gcc -O2 " FIXTURES "plain.c %s -o %s", library, in_scratch("plain"));
    check_program("plain", "without debug info");
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("names");
    tcase_add_loop_test(tests, names_what_the_program_declares, 0, G_N_ELEMENTS(builds));
    tcase_add_test(tests, uses_symbols_and_libraries);
    return run_in_scratch("names", tests);
}
