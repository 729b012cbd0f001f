#include "breakpoints/channel/unwind_rules.h"

#include "base/each.h"

/* Enough for a program's start and end, and little to copy. */
enum { MOST_CACHED = 256 };

typedef struct {
    Module *module;
    GArray *rules; /* each pc is an offset in the module */
} RuleCache;

static void free_cache(void *cache)
{
    g_array_unref(((RuleCache *)cache)->rules);
    g_free(cache);
}

/* By path, so that no file is opened only to find that it has none. */
static GHashTable *rule_caches(void)
{
    static GHashTable *all;
    if (!all)
        all = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_cache);
    return all;
}

static void forget_rules(void *module)
{
    const RuleCache *cache = g_hash_table_lookup(rule_caches(), module_path(module));
    if (cache && cache->module == module)
        g_hash_table_remove(rule_caches(), module_path(module));
}

static void cache_rule(Place place, Rule rule)
{
    const gpointer path = (gpointer)module_path(place.module);
    RuleCache *cache = g_hash_table_lookup(rule_caches(), path);
    if (!cache || cache->module != place.module) {
        cache = g_new(RuleCache, 1);
        *cache = (RuleCache){place.module, g_array_new(false, false, sizeof(Rule))};
        g_hash_table_replace(rule_caches(), path, cache);
        module_on_free(place.module, forget_rules, place.module);
    }
    rule.pc = place.offset + 1;
    EACH (const Rule, known, cache->rules)
        if (known->pc == rule.pc)
            return;
    if (cache->rules->len < MOST_CACHED)
        g_array_append_val(cache->rules, rule);
}

static Rule rule_at(Place place, uint64_t pc)
{
    Rule rule = {.pc = pc};
    StepRule step;
    const bool is_found = place.module && module_step_rule(place.module, place.offset, &step) &&
                          step.return_address < 0 && step.cfa_offset > 0 &&
                          step.cfa_offset < LARGEST_FRAME;
    const int64_t depth = is_found ? -(step.return_address + (int64_t)sizeof(Address)) : 0;
    const int64_t saved_fp =
        is_found && step.saved_frame_pointer ? step.saved_frame_pointer + depth : 0;
    if (is_found && saved_fp == (int16_t)saved_fp) {
        rule.cfa_offset = step.cfa_offset;
        rule.saved_fp = (int16_t)saved_fp;
        rule.flags = step.from_frame_pointer ? RULE_FROM_FP : RULE_FROM_SP;
        if (HAS_LINK_REGISTER)
            rule.return_depth[0] = (uint64_t)depth;
    }
    if (place.module && !module_may_be_own_code(place.module, place.offset))
        rule.flags |= RULE_LIBRARY;
    return rule;
}

bool rules_learn(Channel *channel, uint64_t pc, bool pass_on)
{
    if (!pc)
        return false;
    const Place place = layout_locate(channel->injector.layout, address_of(pc - 1));
    const Rule rule = rule_at(place, pc);
    if (pass_on && place.module)
        cache_rule(place, rule);
    return channel_add_rules(channel, &rule, 1);
}

void rules_add_cached(Channel *channel)
{
    Layout *layout = channel->injector.layout;
    g_autoptr(GArray) rules = g_array_new(false, false, sizeof(Rule));
    EACH (const LoadedFile, file, layout_files(layout)) {
        const RuleCache *cache = g_hash_table_lookup(rule_caches(), file->path);
        const Place start = cache ? layout_locate(layout, file->start) : (Place){0};
        if (!cache || start.module != cache->module)
            continue;
        EACH (const Rule, known, cache->rules) {
            Rule rule = *known;
            rule.pc += address_value(file->start) - start.offset;
            g_array_append_val(rules, rule);
        }
    }
    channel_add_rules(channel, (const Rule *)(void *)rules->data, rules->len);
}
