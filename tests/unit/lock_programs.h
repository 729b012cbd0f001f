/* Random lock programs, and the truth about them from a search of every interleaving. */
#pragma once

#include "base/locks.h"

#include <glib.h>
#include <stdbool.h>

enum { THREADS = 4, LOCKS = 5, MOST_OPS = 127 };

typedef enum { PLAIN, RECURSIVE, READER_FIRST, WRITER_FIRST } LockType;
typedef enum { END, LOCK, TRY, UNLOCK, CREATE, JOIN, BARRIER } Verb;
typedef enum { NESTED, HAND_OVER_HAND, CREATE_UNDER_LOCK } Shape;

typedef struct {
    Verb verb;
    int object; /* a lock, a thread, or the set of a barrier's parties */
    LockMode mode;
    int on_failure;           /* where a failed try goes on */
    unsigned owned, readable; /* the locks held before it */
} Op;

typedef struct {
    Op ops[THREADS][MOST_OPS + 1];
    int length[THREADS], creator[THREADS], created_at[THREADS];
    LockType types[LOCKS];
    int threads, locks;
    unsigned tried;
    Shape shape;
    GRand *random;
} Program;

static inline int below(GRand *random, int limit)
{
    return g_rand_int_range(random, 0, limit);
}

static inline Op *emit(Program *program, int thread, Verb verb, int object, LockMode mode)
{
    g_assert(program->length[thread] < MOST_OPS);
    Op *op = &program->ops[thread][program->length[thread]++];
    op->verb = verb;
    op->object = object;
    op->mode = mode;
    op[1] = (Op){.owned = op->owned, .readable = op->readable};
    if (verb == LOCK || verb == TRY)
        *(mode == MODE_READ ? &op[1].readable : &op[1].owned) |= 1U << object;
    return op;
}

/* Undoes `taking`; a relock leaves the lock held. */
static inline void emit_unlock(Program *program, int thread, const Op *acquisition)
{
    Op *next = emit(program, thread, UNLOCK, acquisition->object, acquisition->mode) + 1;
    next->owned &= ~(1U << acquisition->object) | acquisition->owned;
    next->readable &= ~(1U << acquisition->object) | acquisition->readable;
}

/* NULL if the lock that came up would make the thread wait for itself. */
static inline Op *emit_taking(Program *program, int thread, Verb verb)
{
    const Op *here = &program->ops[thread][program->length[thread]];
    const int lock = below(program->random, program->locks);
    const bool is_rwlock = program->types[lock] >= READER_FIRST;
    if (here->owned >> lock & 1 && program->types[lock] != RECURSIVE)
        return NULL;
    const bool reads = here->readable >> lock & 1 || below(program->random, 2);
    program->tried |= (unsigned)(verb == TRY) << lock;
    return emit(program, thread, verb, lock,
                !is_rwlock ? MODE_EXCLUSIVE
                : reads    ? MODE_READ
                           : MODE_WRITE);
}

static inline void emit_block(Program *program, int thread, int depth)
{
    Op *outer = emit_taking(program, thread, below(program->random, 6) ? LOCK : TRY);
    if (!outer)
        return;
    if (program->shape == HAND_OVER_HAND && outer->verb == LOCK && below(program->random, 2)) {
        Op *inner = emit_taking(program, thread, LOCK);
        if (inner && inner->object != outer->object) {
            emit_unlock(program, thread, outer);
            outer = inner;
        } else if (inner) {
            emit_unlock(program, thread, inner);
        }
    }
    for (int blocks = depth > 1 ? 1 + !below(program->random, 5) : 0; blocks > 0; blocks--)
        emit_block(program, thread, depth - 1);
    emit_unlock(program, thread, outer);
    outer->on_failure = program->length[thread];
}

static inline void emit_create(Program *program, int creator, int thread)
{
    const Op *held =
        program->shape == CREATE_UNDER_LOCK ? emit_taking(program, creator, LOCK) : NULL;
    program->creator[thread] = creator;
    program->created_at[thread] = program->length[creator];
    emit(program, creator, CREATE, thread, MODE_EXCLUSIVE);
    if (held) {
        emit_block(program, creator, 2);
        emit_unlock(program, creator, held);
    }
}

/* Events are dealt out in one global order, so create, join and barriers alone never hang. */
static inline void generate(Program *program, GRand *random, Shape shape)
{
    *program = (Program){.threads = 1, .shape = shape, .random = random};
    program->locks = 2 + below(random, LOCKS - 1);
    const int kinds = below(random, 3) ? 4 : 2;
    for (int lock = 0; lock < program->locks; lock++)
        program->types[lock] = below(random, kinds);
    unsigned alive = 1;
    for (int blocks = 2 + below(random, 5), events = 0; blocks > 0 && events < 24;) {
        const int thread = below(random, program->threads), other = below(random, program->threads);
        const int choice = below(random, 12);
        const unsigned parties = (unsigned)below(random, 1 << THREADS) & alive;
        if (!(alive >> thread & 1))
            continue;
        events++;
        if (program->threads < THREADS && choice < (program->threads == 1 ? 10 : 5)) {
            alive |= 1U << program->threads;
            emit_create(program, thread, program->threads++);
        } else if (choice == 5 && other != thread && alive >> other & 1) {
            alive &= ~(1U << other);
            emit(program, thread, JOIN, other, MODE_EXCLUSIVE);
        } else if (choice == 6) {
            for (int party = 0; party < program->threads; party++)
                if (parties >> party & 1)
                    emit(program, party, BARRIER, (int)parties, MODE_EXCLUSIVE);
        } else if (program->length[thread] < MOST_OPS / 3) {
            emit_block(program, thread, 2 + !below(random, 3));
            blocks--;
        }
    }
}

static inline const char *describe(const Program *program)
{
    static const char *const verbs[] = {"", "lock", "try", "unlock", "create", "join", "barrier"};
    GString *text = g_string_new("types");
    for (int lock = 0; lock < program->locks; lock++)
        g_string_append_printf(text, " %d", program->types[lock]);
    for (int thread = 0; thread < program->threads; thread++) {
        g_string_append_printf(text, "\n%d:", thread);
        for (const Op *op = program->ops[thread]; op->verb != END; op++)
            g_string_append_printf(text, " %s%d%.*s", verbs[op->verb], op->object,
                                   op->mode == MODE_READ, "r");
    }
    return g_string_free(text, false);
}

typedef union {
    struct {
        uint8_t at : 7, queued : 1;
    } threads[THREADS];
    uint32_t key;
} State;

static inline const Op *next_op(const Program *program, State state, int thread)
{
    return &program->ops[thread][state.threads[thread].at];
}

static inline bool has_started(const Program *program, State state, int thread)
{
    return thread == 0 || state.threads[program->creator[thread]].at > program->created_at[thread];
}

static inline bool is_available(const Program *program, State state, int thread)
{
    const Op *op = next_op(program, state, thread);
    for (int other = 0; other < program->threads; other++) {
        const Op *theirs = next_op(program, state, other);
        const unsigned in_the_way = theirs->owned | (op->mode == MODE_READ ? 0 : theirs->readable);
        if (other != thread && (in_the_way >> op->object & 1 ||
                                (op->mode == MODE_READ && state.threads[other].queued &&
                                 theirs->object == op->object)))
            return false;
    }
    return true;
}

static inline bool pass_barrier(const Program *program, State *state, int parties)
{
    for (int party = 0; party < program->threads; party++) {
        const Op *op = next_op(program, *state, party);
        if (!(parties >> party & 1))
            continue;
        if (op->verb != BARRIER || op->object != parties || !has_started(program, *state, party))
            return false;
        state->threads[party].at++;
    }
    return true;
}

/* Returns false, and spoils the state, if the thread cannot move. */
static inline bool step(const Program *program, State *state, int thread)
{
    const Op *op = next_op(program, *state, thread);
    if (op->verb == END || !has_started(program, *state, thread))
        return false;
    if (op->verb == BARRIER)
        return pass_barrier(program, state, op->object);
    if (op->verb == JOIN && (!has_started(program, *state, op->object) ||
                             next_op(program, *state, op->object)->verb != END))
        return false;
    if (op->verb == TRY && !is_available(program, *state, thread)) {
        state->threads[thread].at = (uint8_t)op->on_failure;
        return true;
    }
    if (op->verb == LOCK && !is_available(program, *state, thread)) {
        const bool queues = op->mode == MODE_WRITE && program->types[op->object] == WRITER_FIRST &&
                            !state->threads[thread].queued;
        state->threads[thread].queued = true;
        return queues;
    }
    state->threads[thread].queued = false;
    state->threads[thread].at++;
    return true;
}

static inline bool has_finished(const Program *program, State state)
{
    for (int thread = 0; thread < program->threads; thread++)
        if (next_op(program, state, thread)->verb != END)
            return false;
    return true;
}

static inline bool deadlocks_from(const Program *program, State state, GHashTable *seen)
{
    if (!g_hash_table_add(seen, GUINT_TO_POINTER(state.key)))
        return false;
    bool moved = false;
    for (int thread = 0; thread < program->threads; thread++) {
        State next = state;
        if (!step(program, &next, thread))
            continue;
        moved = true;
        if (deadlocks_from(program, next, seen))
            return true;
    }
    return !moved && !has_finished(program, state);
}

static inline bool can_deadlock(const Program *program)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    return deadlocks_from(program, (State){.key = 0}, seen);
}
