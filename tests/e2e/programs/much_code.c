/* Loads or runs one new copy of some code after another. Each copy is a file that has no name.
 * Arguments: a story (see main), and how many copies pass in the middle of it. Without a story of a
 * fault, it prints "ready" after that many, and repeats them for each line of input. */
#include "../../cases/case.h"

#include <dlfcn.h>
#include <sys/sendfile.h>

typedef void Work(pthread_mutex_t *one, pthread_mutex_t *other);

#ifdef PLUGIN
Work passing_work, early_work, take_and_keep, start_worker, enter_own_lock, leave_own_lock;

static pthread_mutex_t plugin_lock;

void passing_work(pthread_mutex_t *one, pthread_mutex_t *other)
{
    nest(one, other);
}

void early_work(pthread_mutex_t *one, pthread_mutex_t *other)
{
    nest(one, other);
}

void take_and_keep(pthread_mutex_t *one, pthread_mutex_t *other)
{
    pthread_mutex_lock(one);
    CHECK(one != other);
}

void start_worker(pthread_mutex_t *one, pthread_mutex_t *other)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, dlsym(RTLD_DEFAULT, "worker"), one) == 0 && other);
}

void enter_own_lock(pthread_mutex_t *one, pthread_mutex_t *other)
{
    nest(one, &plugin_lock);
    CHECK(one != other);
}

void leave_own_lock(pthread_mutex_t *one, pthread_mutex_t *other)
{
    nest(&plugin_lock, other);
    CHECK(one != other);
}
#else
void *worker(void *lock);

static pthread_mutex_t left, right, spare[2];
static char plugin_path[4096];
static const char *story;
static int count, steps;
static void *plugin;

static bool story_is(const char *name)
{
    return strcmp(story, name) == 0;
}

static int copy_of(const char *path)
{
    const int from = open(path, O_RDONLY), copy = memfd_create("copy", MFD_CLOEXEC);
    CHECK(from >= 0 && copy >= 0 && sendfile(copy, from, NULL, 1 << 30) > 0);
    close(from);
    return copy;
}

static void load(void)
{
    char path[64];
    const int copy = copy_of(plugin_path);
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    CHECK((plugin = dlopen(path, RTLD_NOW)) != NULL);
    close(copy);
}

static void call(const char *function, pthread_mutex_t *one, pthread_mutex_t *other)
{
    ((Work *)dlsym(plugin, function))(one, other);
}

static void use_plugin(const char *function, pthread_mutex_t *one, pthread_mutex_t *other)
{
    load();
    call(function, one, other);
    dlclose(plugin);
}

static void run_program(const char *its_story)
{
    const int copy = copy_of("/proc/self/exe");
    const pid_t child = fork();
    if (child == 0)
        fexecve(copy, (char *[]){"copy", (char *)its_story, "0", NULL}, environ);
    CHECK(child > 0 && finish_child(child) == 0);
    close(copy);
}

static void let_code_pass(void)
{
    for (int i = 0; i < count; i++) {
        if (story_is("programs") || story_is("finished"))
            run_program("passing");
        else if (story_is("sharing_programs"))
            run_program("sharing");
        else if (story_is("new_locks") || story_is("crowded"))
            use_plugin("passing_work", &spare[0], calloc(1, sizeof(pthread_mutex_t)));
        else
            use_plugin("passing_work", &spare[0], &spare[1]);
    }
}

static void early_order(void)
{
    use_plugin("early_work", &left, &right);
}

static void late_order(void)
{
    nest(&right, &left);
}

static void into_plugin(void)
{
    call("enter_own_lock", &left, &right);
}

static void out_of_plugin(void)
{
    call("leave_own_lock", &left, &right);
}

void *worker(void *lock)
{
    bump(&steps);
    await_count(&steps, 2);
    pthread_mutex_lock(&right);
    bump(&steps);
    pthread_mutex_lock(lock);
    return NULL;
}

/* Two locks in a file, which the programs that it runs inherit. */
static pthread_mutex_t *shared_locks(bool is_first)
{
    enum { FILE_NUMBER = 99, SIZE = 4096 };
    if (is_first)
        CHECK(dup2(memfd_create("locks", 0), FILE_NUMBER) >= 0 &&
              ftruncate(FILE_NUMBER, SIZE) == 0);
    pthread_mutex_t *locks = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, FILE_NUMBER, 0);
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    for (int i = 0; is_first && i < 2; i++)
        pthread_mutex_init(&locks[i], &shared);
    return locks;
}

static __attribute__((noinline)) void early_program(void)
{
    pthread_mutex_t *locks = shared_locks(false);
    nest(&locks[0], &locks[1]);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    snprintf(plugin_path, sizeof plugin_path, "%s.so", argv[0]);
    story = argv[1];
    count = atoi(argv[2]);
    if (story_is("passing")) {
        nest(&left, &right);
    } else if (story_is("sharing")) {
        nest(&left, shared_locks(true));
    } else if (story_is("early")) {
        early_program();
    } else if (story_is("finished")) {
        pthread_mutex_t *locks = shared_locks(true);
        touch(&locks[0]);
        run_program("early");
        let_code_pass();
        nest(&locks[1], &locks[0]);
    } else if (story_is("order") || story_is("crowded")) {
        take_turn(early_order);
        let_code_pass();
        take_turn(late_order);
        let_code_pass();
    } else if (story_is("own_lock")) {
        load();
        take_turn(into_plugin);
        take_turn(out_of_plugin);
        dlclose(plugin);
        let_code_pass();
        take_turn(late_order);
    } else if (story_is("hang")) {
        use_plugin("start_worker", &left, &right);
        use_plugin("take_and_keep", &left, &right);
        let_code_pass();
        bump(&steps);
        await_count(&steps, 3);
        pthread_mutex_lock(&right);
    } else {
        char line[8];
        do {
            let_code_pass();
            say("ready");
        } while (fgets(line, sizeof line, stdin));
    }
}
#endif
