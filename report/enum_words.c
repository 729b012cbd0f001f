#include "report/enum_words.h"

#include <string.h>

const ObjectWords *object_words(ObjectKind kind)
{
    static const ObjectWords words[] = {
        [OBJECT_NONE] = {"unknown", "object", "objects", "X", "wait", " on"},
        [OBJECT_MUTEX] = {"mutex", "mutex", "mutexes", "M", "wait", " for"},
        [OBJECT_RWLOCK] = {"rwlock", "rwlock", "rwlocks", "RW", "wait", " for"},
        [OBJECT_SPINLOCK] = {"spinlock", "spinlock", "spinlocks", "SP", "spin", " on"},
        [OBJECT_ONCE] = {"once", "once-control", "once-controls", "O", "wait", " for"},
        [OBJECT_STATIC_GUARD] = {"static-guard", "static initialiser", "static initialisers", "G",
                                 "wait", " for"},
        [OBJECT_CONDVAR] = {"condvar", "condition variable", "condition variables", "C", "wait",
                            " on"},
        [OBJECT_BARRIER] = {"barrier", "barrier", "barriers", "B", "wait", " at"},
        [OBJECT_SEMAPHORE] = {"semaphore", "semaphore", "semaphores", "S", "wait", " on"},
        [OBJECT_LIBC_LOCK] = {"libc-lock", "libc lock", "libc locks", "L", "wait", " for"},
        [OBJECT_FUTEX] = {"futex", "futex", "futexes", "F", "wait", " on"},
        [OBJECT_FUTURE] = {"future", "future", "futures", "FU", "wait", " for"},
        [OBJECT_CHANNEL] = {"channel", "channel", "channels", "Q", "wait", " on"},
        [OBJECT_EVENT] = {"event", "event", "events", "E", "wait", " on"},
        [OBJECT_THREAD] = {"thread", "thread", "threads", "T", "join", ""},
        [OBJECT_CHILD] = {"child", "child process", "child processes", "CH", "wait", " for"},
        [OBJECT_PIPE] = {"pipe", "pipe", "pipes", "P", "wait", " on"},
        [OBJECT_FILE_LOCK] = {"file-lock", "file lock", "file locks", "FL", "wait", " for"},
        [OBJECT_VARIABLE] = {"variable", "variable", "variables", "V", "use", ""},
    };
    return &words[kind];
}

bool variety_is_type(ObjectKind kind, const char *variety)
{
    return variety && kind != OBJECT_FILE_LOCK && kind != OBJECT_PIPE &&
           (g_ascii_isupper(variety[0]) || strpbrk(variety, ":_"));
}

const FindingWords *finding_words(FindingKind kind)
{
    static const FindingWords words[] = {
        [FINDING_DEADLOCK] = {"deadlock", "deadlock detected", "These threads cannot wake.", true},
        [FINDING_POTENTIAL_DEADLOCK] = {"potential-deadlock", "potential deadlock detected",
                                        "Locks were taken in a cycle, so another schedule may "
                                        "deadlock.",
                                        true},
        [FINDING_DATA_RACE] = {"data-race", "data race detected",
                               "Nothing seen orders two accesses, one of them a write.", true},
        [FINDING_TIMEOUT] = {"timeout", "timeout", "The time limit passed with no deadlock proven.",
                             false},
        [FINDING_STALL] = {"stall", "stall", "A wait has lasted long enough to suggest a hang.",
                           false},
        [FINDING_SNAPSHOT] = {"snapshot", "no deadlock proven", "What each thread was doing.",
                              false},
    };
    return &words[kind];
}

const char *const activity_keys[] = {
    [ACTIVITY_WAITING] = "waiting",   [ACTIVITY_IN_CALL] = "in-call",
    [ACTIVITY_POLLING] = "polling",   [ACTIVITY_RUNNING] = "running",
    [ACTIVITY_SPINNING] = "spinning", [ACTIVITY_STOPPED] = "stopped",
    [ACTIVITY_EXITED] = "exited",     [ACTIVITY_LEFT_AT_FORK] = "left-at-fork",
    [ACTIVITY_OUTSIDE] = "outside",   [ACTIVITY_REQUESTED] = "requested",
    [ACTIVITY_ACCESSED] = "accessed",
};

const char *const role_keys[] = {
    [ROLE_CAUSE] = "cause", [ROLE_BEHIND] = "behind", [ROLE_BYSTANDER] = "bystander"};

const char *const mode_keys[] = {
    [MODE_EXCLUSIVE] = "exclusive", [MODE_READ] = "read", [MODE_WRITE] = "write"};

const char *const cycle_keys[] = {[CYCLE_CONCURRENT] = "concurrent",
                                  [CYCLE_ONE_THREAD] = "one-thread",
                                  [CYCLE_GATED] = "gated",
                                  [CYCLE_ORDERED] = "ordered"};
