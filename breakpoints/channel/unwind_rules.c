#include "breakpoints/channel/unwind_rules.h"

#include "base/each.h"

/* Enough for a program's start and end, and little to copy. */
enum { MOST_PASSED_ON = 256 };

typedef struct {
    Module *module;
    GArray *rules; /* each pc is an offset in the module */
} Heritage;

/* By path, so that no file is opened only to find that it has none. */
static GHashTable *heritages(void)
{
    static GHashTable *all;
    if (!all)
        all = g_hash_table_new(NULL, NULL);
    return all;
}

static void pass_rule_on(Place place, Rule rule)
{
    const gpointer path = (gpointer)module_path(place.module);
    Heritage *heritage = g_hash_table_lookup(heritages(), path);
    if (!heritage) {
        g_hash_table_insert(heritages(), path, heritage = g_new0(Heritage, 1));
        heritage->rules = g_array_new(false, false, sizeof(Rule));
    }
    if (heritage->module != place.module)
        g_array_set_size(heritage->rules, 0);
    heritage->module = place.module;
    rule.pc = place.offset + 1;
    EACH (const Rule, known, heritage->rules)
        if (known->pc == rule.pc)
            return;
    if (heritage->rules->len < MOST_PASSED_ON)
        g_array_append_val(heritage->rules, rule);
}

static Rule rule_at(Place place, uint64_t pc)
{
    Rule rule = {.pc = pc};
    StepRule step;
    if (place.module && module_step_rule(place.module, place.offset, &step) &&
        step.saved_frame_pointer == (int16_t)step.saved_frame_pointer && step.cfa_offset > 0 &&
        step.cfa_offset < LARGEST_FRAME)
        rule = (Rule){pc, step.cfa_offset, (int16_t)step.saved_frame_pointer,
                      step.from_frame_pointer ? RULE_FROM_FP : RULE_FROM_SP};
    if (place.module && !module_may_be_own_code(place.module, place.offset))
        rule.flags |= RULE_LIBRARY;
    return rule;
}

bool rules_learn(Recording *recording, uint64_t pc, bool pass_on)
{
    if (!pc)
        return false;
    const Place place = layout_locate(recording->injector.layout, address_of(pc - 1));
    const Rule rule = rule_at(place, pc);
    if (pass_on && place.module)
        pass_rule_on(place, rule);
    return recording_add_rules(recording, &rule, 1);
}

void rules_inherit(Recording *recording)
{
    Layout *layout = recording->injector.layout;
    g_autoptr(GArray) rules = g_array_new(false, false, sizeof(Rule));
    EACH (const LoadedFile, file, layout_files(layout)) {
        const Heritage *heritage = g_hash_table_lookup(heritages(), file->path);
        const Place start = heritage ? layout_locate(layout, file->start) : (Place){0};
        if (!heritage || start.module != heritage->module)
            continue;
        EACH (const Rule, known, heritage->rules) {
            Rule rule = *known;
            rule.pc += address_value(file->start) - start.offset;
            g_array_append_val(rules, rule);
        }
    }
    recording_add_rules(recording, (const Rule *)(void *)rules->data, rules->len);
}
