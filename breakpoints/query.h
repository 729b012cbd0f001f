/* The reasons for which a thread waits in the recorder until the supervisor replies. */
#pragma once

typedef enum {
    QUERY_NOTHING,
    QUERY_RING, /* these four never leave breakpoints/ */
    QUERY_HOLDS,
    QUERY_PAIRS,
    QUERY_DRAIN,
    QUERY_NEW_SITE, /* it makes its first call from somewhere, and needs unwind rules */
    QUERY_STEER,    /* it is about to make a new request; with REPLY_YES it stops asking about it */
    QUERY_LEAK_CHECK,
    QUERY_LEAK_EXIT,
    QUERY_EXIT,
    QUERY_UNDUMPABLE,
    QUERY_PTRACE,
    QUERY_KINDS,
} QueryKind;
