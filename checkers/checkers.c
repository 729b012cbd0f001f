#include "checkers/checkers.h"

#include "checkers/checker.h"

/* In the order in which they are called. Races come first, to clear the signals of watchpoints. */
#define ALL_CHECKERS(X)                                                                            \
    X(race_checker)                                                                                \
    X(hang_checker)                                                                                \
    X(lock_order_checker)                                                                          \
    X(class_checker)                                                                               \
    X(lock_coverage_checker)                                                                       \
    X(provoke_checker)                                                                             \
    X(contention_checker)

#define DECLARED(name) extern const Checker name;
#define LISTED(name) &(name),
ALL_CHECKERS(DECLARED)
static const Checker *const all[] = {ALL_CHECKERS(LISTED)};

struct Checkers {
    void *states[G_N_ELEMENTS(all)];
    unsigned events;
};

#define EACH_WITH(checkers, call)                                                                  \
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)                                                 \
        if ((checkers)->states[i] && all[i]->call)

Checkers *checkers_start(const Run *run)
{
    Checkers *checkers = g_new0(Checkers, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        /* The others may stop threads, and their findings change the exit status. */
        const bool is_wanted = run->options->task != TASK_SAMPLE || all[i] == &contention_checker;
        if (is_wanted && (checkers->states[i] = all[i]->start(run)))
            checkers->events |= all[i]->events;
    }
    return checkers;
}

void checkers_free(Checkers *checkers)
{
    EACH_WITH (checkers, free)
        all[i]->free(checkers->states[i]);
    g_free(checkers);
}

News checkers_on_event(const Checkers *checkers, Thread *thread, const Event *event)
{
    history_catch_up(thread->history);
    if (checkers->events & EVENT_BIT(event->type))
        EACH_WITH (checkers, events & EVENT_BIT(event->type))
            all[i]->on_event(checkers->states[i], thread, event);
    return history_apply(thread->history, event);
}

Reply checkers_on_query(const Checkers *checkers, Thread *thread, const Query *query)
{
    Reply combined = REPLY_YES;
    EACH_WITH (checkers, on_query) {
        const Reply reply = all[i]->on_query(checkers->states[i], thread, query);
        combined = MAX(combined, reply);
    }
    return combined;
}

bool checkers_on_stop(const Checkers *checkers, Thread *thread, Stop *stop)
{
    bool taken = false;
    EACH_WITH (checkers, on_stop)
        taken |= all[i]->on_stop(checkers->states[i], thread, stop);
    return taken;
}

void checkers_on_thread_end(const Checkers *checkers, Thread *thread)
{
    EACH_WITH (checkers, on_thread_end)
        all[i]->on_thread_end(checkers->states[i], thread);
}

void checkers_on_process_end(const Checkers *checkers, const Process *process)
{
    EACH_WITH (checkers, on_process_end)
        all[i]->on_process_end(checkers->states[i], process);
}

int64_t checkers_on_tick(const Checkers *checkers)
{
    int64_t next = INT64_MAX;
    EACH_WITH (checkers, on_tick) {
        const int64_t due = all[i]->on_tick(checkers->states[i], g_get_monotonic_time());
        next = MIN(next, due);
    }
    return next;
}

void checkers_finish(const Checkers *checkers)
{
    EACH_WITH (checkers, finish)
        all[i]->finish(checkers->states[i]);
    EACH_WITH (checkers, conclude)
        all[i]->conclude(checkers->states[i]);
}
