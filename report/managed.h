/* What a finding says about a managed runtime: a JVM or Go, which schedules threads and keeps locks
 * that dlwatch does not check. */
#pragma once

#include <stdbool.h>

typedef enum { MANAGED_NONE, MANAGED_JVM, MANAGED_GO } ManagedRuntime;

typedef enum {
    JAVA_WAIT_NONE,
    JAVA_WAIT_MONITOR,
    JAVA_WAIT_LOCK,   /* of java.util.concurrent */
    JAVA_WAIT_PARK,   /* on anything else */
    JAVA_WAIT_NOTIFY, /* in Object.wait() */
    JAVA_WAIT_SLEEP,
} JavaWait;

static inline bool java_wait_is_for_lock(JavaWait wait)
{
    return wait == JAVA_WAIT_MONITOR || wait == JAVA_WAIT_LOCK;
}

typedef struct {
    bool is_service; /* the runtime's own thread, in the runtime's own code */
    JavaWait wait;
    const char *class_name; /* interned; of what it waits on, if that is known */
} ManagedThread;

typedef enum {
    DUMP_BY_TOOL,   /* jcmd or jhsdb, which prints it */
    DUMP_BY_SIGNAL, /* SIGQUIT, which has the program print it */
    DUMP_BY_DELVE,  /* the command only opens the core */
} DumpMethod;

typedef struct {
    ManagedRuntime runtime;
    DumpMethod method;
    char *command;          /* for a shell, in printable UTF-8; NULL if it has no dump */
    bool is_dump_requested; /* dlwatch is about to send SIGQUIT itself */
} ManagedProcess;
