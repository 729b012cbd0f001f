#include "breakpoints/probes_state.h"

#include "base/each.h"
#include "breakpoints/channel/unwind_rules.h"
#include "breakpoints/inject/image.h"
#include "breakpoints/patch/plant.h"
#include "tracee/live.h"
#include "tracee/ptrace/pause.h"

static Layout *layout_of(const Probes *probes)
{
    return probes->channel->injector.layout;
}

static void describe_libc(Probes *probes)
{
    Roots *roots = &probes->channel->roots;
    const Roots before = *roots;
    roots->loader_state = probes->map.loader_state;
    roots->libc_file = probes->map.libc_file;
    roots->nests_calls = probes->map.libc == LIBC_MUSL;
    int callers = 0;
    EACH (const Site, site, probes->map.sites) {
        if (!(site->hook->flags & CALLS_TRY))
            continue;
        roots->try_callers[callers].start = site->function.address;
        roots->try_callers[callers++].size = site->function.size;
    }
    if (callers > 0 || roots->nests_calls != before.nests_calls ||
        roots->libc_file.start != before.libc_file.start ||
        roots->loader_state != before.loader_state)
        channel_publish(probes->channel);
}

static void hand_over(Probes *probes)
{
    Channel *channel = probes->channel;
    channel_process(channel)->sandboxed = remote_is_filtered(probes_target(probes)->pid);
    channel_inject(channel);
}

/* A recorder left by an earlier dlwatch is turned off, so that its memory can go and its code can
 * be used again. A thread that is still inside it keeps both, until the next time. */
static void reclaim(Channel *channel, SafePoint *point, bool reuse)
{
    Target *target = channel_target(channel);
    g_autoptr(GArray) images = g_array_new(false, false, sizeof(Address));
    image_find_all(target, IMAGE_OURS, images);
    const guint ours = images->len;
    image_find_all(target, IMAGE_OTHER_BUILD, images);
    if (reuse)
        g_array_append_vals(channel->images, images->data, ours);
    if (images->len > ours || safe_point_in_images(point, images))
        return;
    EACH (const Address, image, images) {
        const Roots off = {0};
        live_write(target, address_add(*image, offsetof(ImageHead, roots)), &off, sizeof off);
    }
    if (images->len > 0)
        inject_remove_arenas(&channel->injector);
}

/* Lends the injector a thread that is paused anyway. */
static void lend_paused_thread(Channel *channel, SafePoint *point)
{
    channel->injector.stop = NULL;
    EACH (Paused, thread, point->paused)
        if (!channel->injector.stop && pause_can_lend(thread))
            channel->injector.stop = &thread->stop;
}

static void end_safe_point(Channel *channel, SafePoint *point)
{
    channel->injector.stop = NULL;
    safe_point_end(point);
}

/* Waits briefly for a moment when no thread is inside a recorder. */
static SafePoint safe_point_outside_images(Channel *channel)
{
    enum { ATTEMPTS = 20 };
    Target *target = channel_target(channel);
    g_autoptr(GArray) images = g_array_new(false, false, sizeof(Address));
    image_find_all(target, IMAGE_OURS, images);
    SafePoint point = safe_point_begin(target);
    for (int attempt = 1; images->len && attempt < ATTEMPTS && safe_point_in_images(&point, images);
         attempt++) {
        safe_point_end(&point);
        point = safe_point_begin(target);
    }
    lend_paused_thread(channel, &point);
    return point;
}

/* Jumps that a killed dlwatch left would keep threads inside its recorder. */
static void restore_code(Probes *probes, bool whoever_patched)
{
    SafePoint point = safe_point_begin(probes_target(probes));
    EACH (Site, site, probes->map.sites)
        if (site->patch != PATCH_NONE ||
            (whoever_patched && patch_is_possible(probes_target(probes), site)))
            patch_apply(probes_target(probes), site, PATCH_NONE, false);
    patch_disarm_return(probes_target(probes), &probes->cave);
    safe_point_end(&point);
}

static void install_while_running(Probes *probes)
{
    Channel *channel = probes->channel;
    g_autoptr(GArray) leftovers = g_array_new(false, false, sizeof(Address));
    image_find_all(probes_target(probes), IMAGE_OURS, leftovers);
    if (leftovers->len > 0)
        restore_code(probes, true);
    SafePoint point = safe_point_outside_images(channel);
    reclaim(channel, &point, true);
    plant_displaced_code(probes);
    if (probes->settings.may_jump)
        hand_over(probes);
    if (probes_are_injected(probes) || probes->settings.may_trap)
        plant_at_safe_point(probes, &point);
    end_safe_point(channel, &point);
}

static void hook_new_code(Probes *probes)
{
    channel_unshare_stacks(probes->channel);
    if (layout_refresh(layout_of(probes)))
        channel_forget_code(probes->channel);
    if (probes->removed)
        return;
    /* No thread is in a library that has only just been loaded. */
    const guint known = probes->map.sites->len;
    site_map_update(&probes->map, layout_of(probes));
    if (probes->map.has_second_libc)
        channel_blind(probes->channel,
                      "it has loaded a second C library, where only hangs are found");
    if (probes->map.sites->len == known)
        return;
    rules_add_cached(probes->channel);
    describe_libc(probes);
    if (probes->channel->images->len > 0)
        plant_displaced_code(probes);
    plant_in_fresh_code(probes);
}

static void on_loader(Probes *probes)
{
    const ProbeHandlers *handlers = probes->settings.handlers;
    hook_new_code(probes);
    handlers->on_code_loaded(handlers->context, probes->channel->owner);
}

/* At an exec it is still off. glibc turns it on later, and only if a tunable asks for that. */
static bool uses_shadow_stack(pid_t pid, const ProcStatus *status)
{
    g_autofree char *tunables =
        status->may_have_shadow_stack ? proc_environment_value(pid, "GLIBC_TUNABLES") : NULL;
    return status->shadow_stack ||
           (tunables && g_regex_match_simple("[=,]SHSTK|x86_shstk=on", tunables, 0, 0));
}

static const char *why_unhookable(Layout *layout, const SiteMap *map, const ProcStatus *status)
{
    Module *program = layout_program(layout);
    if (program && !module_is_native(program))
        return "it is not an x86-64 program, so it is not watched";
    if (!program && map->sites->len == 0)
        return status->has_memory
                   ? "its file or memory cannot be read, so it is not watched; run dlwatch with "
                     "CAP_SYS_PTRACE"
                   : NULL; /* it ended while we attached */
    if (map->is_static && !map->has_threads_library && !module_has_symbol_table(program) &&
        !module_is_pure_go(program))
        return "it is static and stripped, so it has no lock symbols and only hangs are found; "
               "keep its symbols to check lock orders";
    return uses_shadow_stack(layout_target(layout)->pid, status)
               ? "it uses a shadow stack, so only hangs are found"
               : NULL;
}

static void install_at_stop(Probes *probes)
{
    plant_displaced_code(probes);
    if (probes->settings.may_jump && !probes_are_injected(probes))
        hand_over(probes);
    if (probes_are_injected(probes) || probes->settings.may_trap)
        plant_in_fresh_code(probes);
}

/* Returns what stood in the way, if anything did. */
static const char *install(Probes *probes, const Injector *injector, const ProcStatus *status,
                           AddressSpace *owner)
{
    const ProbeSettings *settings = &probes->settings;
    const Roots roots = {
        .own_frames = settings->second_stack ? RECORDED_FRAMES : SITE_OWN_FRAMES,
        .every_event = settings->every_event,
        .steered = settings->steered,
        .saw_start = !probes->attached,
        .loader_state = probes->map.loader_state,
    };
    const ExecMappings mapped =
        injector->stop && injector->stop->kind == STOP_EXEC && settings->may_jump
            ? inject_at_exec(injector, status,
                             g_array_index(probes->map.sites, Site, 0).function.address,
                             image_size())
            : (ExecMappings){0};
    probes->channel = channel_new(injector, &mapped, &roots, owner);
    if (!probes->channel)
        return "there is no memory for its records, so only hangs are found; raise ulimit -v and "
               "-f";
    probes->channel->handlers = settings->handlers;
    probes->channel->on_loader = on_loader;
    probes->channel->probes = probes;
    channel_process(probes->channel)->orders_off = settings->orders_off;
    if (probes->map.is_static)
        rules_add_cached(probes->channel);
    describe_libc(probes);
    if (injector->stop)
        install_at_stop(probes);
    else
        install_while_running(probes);
    probes->channel->injector.stop = NULL;
    return !settings->may_trap && !probes_are_injected(probes)
               ? "it does not allow the recorder to be mapped (a seccomp filter?), so only hangs "
                 "are found; run dlwatch as root, or use --probe=trap"
               : NULL;
}

Probes *probes_new(Layout *layout, const ProbeSettings *settings, Stop *stop, AddressSpace *owner)
{
    Probes *probes = g_new(Probes, 1);
    *probes = (Probes){*settings, NULL,
                       site_map_new(FOR_RECORDER | (settings->every_event ? FOR_RACES : 0)),
                       .attached = !stop};
    site_map_update(&probes->map, layout);
    ProcStatus status;
    proc_status(layout_target(layout)->pid, &status);
    const char *obstacle = why_unhookable(layout, &probes->map, &status);
    if (!obstacle && probes->map.sites->len > 0)
        obstacle =
            install(probes, &(Injector){layout, settings->trace_options, stop}, &status, owner);
    if (obstacle && !settings->will_retry)
        settings->handlers->on_blind(settings->handlers->context, owner, obstacle);
    if (!obstacle && probes->channel)
        return probes;
    probes_free(probes);
    return NULL;
}

bool probes_were_inherited(const Probes *parent, Target *child)
{
    if (!parent->attached || parent->removed)
        return true;
    EACH (const Site, site, parent->map.sites)
        if (site->patch != PATCH_NONE && !patch_is_in_place(child, site))
            return false;
    return true;
}

Probes *probes_fork(Probes *parent, Layout *layout, unsigned trace_options, Stop *stop,
                    AddressSpace *owner)
{
    Channel *channel =
        parent->removed
            ? NULL
            : channel_fork(parent->channel, &(Injector){layout, trace_options, stop}, owner);
    if (channel) {
        channel->injector.stop = NULL;
        Probes *probes = g_memdup2(parent, sizeof *parent);
        probes->channel = channel;
        channel->probes = probes;
        probes->map = site_map_copy(&parent->map);
        return probes;
    }
    EACH (const Site, site, parent->map.sites)
        patch_apply(layout_target(layout), &(Site[]){*site}[0], PATCH_NONE, false);
    patch_disarm_return(layout_target(layout), &parent->cave);
    if (!parent->removed)
        parent->settings.handlers->on_blind(
            parent->settings.handlers->context, owner,
            "there is no room for its records, so only hangs are found");
    return NULL;
}

void probes_remove(Probes *probes)
{
    Channel *channel = probes->channel;
    if (probes->removed)
        return;
    probes->removed = true;
    restore_code(probes, false);
    reader_drain(channel->arena);
    ProcessState *process = channel_process(channel);
    __atomic_store_n(&process->released, true, __ATOMIC_SEQ_CST);
    arena_wake(&process->process_replies);
    EACH_POINTER (ThreadProbes, track, channel->tracks)
        if (!track->kept_waiting)
            reader_reply_late(track, false);
    if (probes->attached && probes_are_injected(probes)) {
        layout_refresh(layout_of(probes));
        SafePoint point = safe_point_outside_images(channel);
        reclaim(channel, &point, false);
        end_safe_point(channel, &point);
    }
}

void probes_free(Probes *probes)
{
    if (probes->channel)
        reader_drain(probes->channel->arena);
    g_clear_pointer(&probes->channel, channel_free);
    site_map_clear(&probes->map);
    g_free(probes);
}

void probes_note_fork(Probes *parent)
{
    parent->channel->arena->may_stay_mapped = true;
}

void probes_set_trace_options(Probes *probes, unsigned options)
{
    probes->channel->injector.trace_options = options;
}

ProbeStatus probes_status(const Probes *probes)
{
    if (!probes)
        return (ProbeStatus){0};
    return (ProbeStatus){
        .active = !probes->removed,
        .from_start = !probes->removed && !probes->attached,
        .uses_traps = !probes_are_injected(probes),
        .sees_locks = probes->map.has_threads_library,
        .awaits_loader = !probes->map.is_static,
        .sequence = probes->channel->arena->drained,
    };
}

bool probes_in_spin_lock(const Probes *probes, Address pc)
{
    EACH (const Site, site, probes->map.sites)
        if (site->slot == QUICK_SPIN_LOCK && address_within(pc, site->moved, site->moved_size))
            return true;
    return false;
}
