#include "checkers/race_finding.h"

#include "base/each.h"
#include "base/hash.h"
#include "report/frames.h"
#include "symbolize/names/names.h"
#include "symbolize/unwind/stacks.h"

struct Race {
    AddressSpace *space;
    const char *name;
    Address variable;
    Access accesses[2];
};

Race *race_new(AddressSpace *space, const char *name, Address variable, const Access *earlier,
               const Access *later)
{
    const Race race = {space_ref(space), name, variable, {access_ref(earlier), access_ref(later)}};
    return g_memdup2(&race, sizeof race);
}

void race_free(Race *race)
{
    access_clear(&race->accesses[0]);
    access_clear(&race->accesses[1]);
    space_unref(race->space);
    g_free(race);
}

StackId race_site(StackId stack)
{
    size_t count, depth = 0;
    const Place *places = stack_places(stack, &count);
    while (depth + 1 < count && !module_may_be_own_code(places[depth].module, places[depth].offset))
        depth++;
    return stack_intern(places, MIN(depth + 1, count));
}

uint64_t race_pair_key(const char *name, uint64_t site, uint64_t other_site)
{
    return hash_pair(hash_pair((uintptr_t)name, MIN(site, other_site)), MAX(site, other_site));
}

/* `total += 7` may be a load and a store, but it is one bug. */
static uint64_t source_line_key(StackId site)
{
    const Frame *top = trace_top(stack_trace(site));
    return top && top->file && top->line ? hash_pair(g_str_hash(top->file), (uint64_t)top->line)
                                         : site;
}

uint64_t race_source_key(const Race *race)
{
    return race_pair_key(race->name, source_line_key(race->accesses[0].site),
                         source_line_key(race->accesses[1].site));
}

static FindingObject *lock_object(Finding *finding, Namer *namer, const Hold *hold)
{
    EACH_POINTER (FindingObject, object, finding->objects)
        if (object->address == hold->lock && object->kind == hold->kind)
            return object;
    FindingObject *object = finding_add_object(finding, hold->kind, finding->pid, hold->lock);
    object->name = namer_name(namer, hold->lock, hold->kind);
    return object;
}

static void add_access(Finding *finding, const ProcessTree *tree, Namer *namer,
                       const Access *access)
{
    FindingThread *thread = tree_add_to_finding(tree, access->moment->identity, finding);
    thread->activity = ACTIVITY_ACCESSED;
    thread->object = g_ptr_array_index(finding->objects, 0);
    thread->mode = access->writes ? MODE_WRITE : MODE_READ;
    thread->stack = stack_trace(access->stack);
    EACH (const Hold, hold, access->holds)
        finding_add_hold(thread, lock_object(finding, namer, hold), hold->mode,
                         stack_trace(hold->site));
}

static char *last_round(Namer *namer, const Moment *moment)
{
    g_autofree char *name = namer_name(namer, moment->barrier, OBJECT_BARRIER);
    return name ? g_strdup_printf("round %" G_GUINT64_FORMAT " of %s", moment->round, name)
                : g_strdup_printf("round %" G_GUINT64_FORMAT " of the barrier at %p", moment->round,
                                  moment->barrier);
}

static void say_why_unordered(Finding *finding, const Race *race, Namer *namer)
{
    const Moment *a = race->accesses[0].moment, *b = race->accesses[1].moment;
    const Moment *passed = a->barrier ? a : b;
    g_autofree char *round = passed->barrier ? last_round(namer, passed) : NULL;
    if (round && a->barrier == b->barrier && a->round == b->round)
        finding_add_note(
            finding, NULL,
            "Nothing orders them: they are both after %s, and no lock excludes one from the other",
            round);
    else if (round)
        finding_add_note(finding, NULL,
                         "Nothing orders them: thread %d is after %s, which the other access did "
                         "not come before, and no lock excludes one from the other",
                         passed->identity->tid, round);
    else
        finding_add_note(finding, NULL,
                         "Nothing orders them: no lock excludes one from the other, and no create, "
                         "join, barrier or hand-off lies between");
}

Finding *race_describe(const Race *race, const ProcessTree *tree)
{
    AddressSpace *space = race->space;
    g_autoptr(Namer) namer = namer_new(space->layout);
    Finding *finding = finding_new(FINDING_DATA_RACE, space->pid);
    space_read_name(space);
    finding_add_process(finding, space->pid, 0, space->name, space->command_line);
    finding_add_object(finding, OBJECT_VARIABLE, space->pid, race->variable)->name =
        g_strdup(race->name);
    for (size_t i = 0; i < G_N_ELEMENTS(race->accesses); i++)
        add_access(finding, tree, namer, &race->accesses[i]);
    say_why_unordered(finding, race, namer);
    return finding;
}
