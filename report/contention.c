#include "report/contention.h"

#include "report/enum_words.h"
#include "report/escape.h"
#include "report/frames.h"
#include "report/function_name.h"
#include "report/phrases.h"
#include "report/text_sections.h"

#include <inttypes.h>

enum { LOCKS_SHOWN = 10, LOCKS_DETAILED = 3, SHARES_SHOWN = 3, FRAMES_SHOWN = 4 };

/* Not escaped. */
static char *lock_title(const FindingObject *lock)
{
    if (lock->name)
        return g_strdup(lock->name);
    return g_strdup_printf("%s at %p", object_words(lock->kind)->noun, (const void *)lock->address);
}

static const char *phrase_lock(FindingView *view, const ContendedLock *lock)
{
    const char *title = phrase_text(view, view_own(view, lock_title(lock->object)));
    if (lock->object->pid == view->finding->pid)
        return title;
    return view_printf(view, "%s in %s (pid %d)", title, phrase_text(view, lock->program),
                       lock->object->pid);
}

static const char *phrase_time(FindingView *view, int64_t microseconds)
{
    return phrase_duration(view, microseconds / 1000);
}

static int percent(int64_t part, int64_t whole)
{
    return (int)(100.0 * (double)part / (double)MAX(whole, 1) + 0.5);
}

static const char *claim(FindingView *view, const Contention *contention)
{
    const char *elapsed = phrase_time(view, contention->elapsed_us);
    const char *process = phrase_process(view, view->finding->pid);
    if (contention->locks->len == 0)
        return view_printf(view, "no thread was seen waiting for a lock in %s of %s", elapsed,
                           process);
    const ContendedLock *worst = &g_array_index(contention->locks, ContendedLock, 0);
    return view_printf(view, "threads waited %s for %s in %s of %s",
                       phrase_time(view, worst->waited_us), phrase_lock(view, worst), elapsed,
                       process);
}

char *contention_message(const Contention *contention)
{
    g_autoptr(FindingView) view = view_new(contention->subject, false);
    return g_strdup(claim(view, contention));
}

static void write_ranking(GString *out, FindingView *view, const Contention *contention)
{
    static const char row[] = "  %8s %6s %8s %8s  %s\n";
    int64_t rest_us = contention->waited_us;
    if (contention->locks->len > 0)
        g_string_append_printf(out, row, "Waited", "Share", "Longest", "Waiters", "Lock");
    EACH (const ContendedLock, lock, contention->locks) {
        if (lock_index == view_limit(view, LOCKS_SHOWN))
            break;
        rest_us -= lock->waited_us;
        g_string_append_printf(
            out, row, phrase_time(view, lock->waited_us),
            view_printf(view, "%d%%", percent(lock->waited_us, contention->waited_us)),
            lock->longest_us ? phrase_time(view, lock->longest_us) : "brief",
            view_printf(view, "%u", lock->most_waiters), phrase_lock(view, lock));
    }
    if (rest_us > 0)
        g_string_append_printf(out, row, phrase_time(view, rest_us),
                               view_printf(view, "%d%%", percent(rest_us, contention->waited_us)),
                               "", "", "other locks");
    text_end_paragraph(out);
}

static const char *phrase_holder(FindingView *view, const ContentionShare *share)
{
    const char *thread = view_own(view, escape_quoted(share->thread));
    if (share->call)
        return view_printf(view, "the holder, %s, was in %s", thread,
                           phrase_text(view, share->call));
    return view_printf(view, "the holder, %s, was running%s", thread,
                       trace_is_empty(share->taken) ? "" : ", and had taken it here");
}

static void write_shares(GString *out, FindingView *view, const ContendedLock *lock,
                         const GArray *shares)
{
    const bool of_holders = shares == lock->holders;
    int64_t unknown_us = lock->waited_us, hidden_us = 0;
    EACH (const ContentionShare, share, shares) {
        unknown_us -= share->waited_us;
        if (share_index >= view_limit(view, SHARES_SHOWN)) {
            hidden_us += share->waited_us;
            continue;
        }
        const Trace *stack = share->stack ?: share->taken;
        text_line(out, 2, "For %d%% of that time, %s%s", percent(share->waited_us, lock->waited_us),
                  of_holders ? phrase_holder(view, share) : "they waited here",
                  trace_is_empty(stack) ? "." : ":");
        text_stack(out, view, stack, (StackStyle){FRAMES_SHOWN, share_index == 0, false});
    }
    if (hidden_us)
        text_line(out, 2, "For %d%%, %s elsewhere (--all shows where).",
                  percent(hidden_us, lock->waited_us),
                  of_holders ? "the holder was" : "they waited");
    if (percent(unknown_us, lock->waited_us) > 0)
        text_line(out, 2, "For %d%%, %s.", percent(unknown_us, lock->waited_us),
                  of_holders ? "the holder is unknown" : "the waiter's stack is unknown");
}

static void write_lock(GString *out, FindingView *view, const ContendedLock *lock)
{
    text_line(out, 0, "Threads waited %s for " STYLE_STRONG "%s" STYLE_END " (%s, %s).",
              phrase_time(view, lock->waited_us), phrase_lock(view, lock),
              phrase_object_type(view, lock->object),
              phrase_count(view, lock->samples, "sample", "samples"));
    write_shares(out, view, lock, lock->waiters);
    if (lock->object->kind != OBJECT_BARRIER)
        write_shares(out, view, lock, lock->holders);
    text_end_paragraph(out);
}

static void write_notes(GString *out, FindingView *view, const Contention *contention)
{
    text_line(out, 0, "Times are estimates from %s of sampling, summed over threads.",
              phrase_count(view, contention->rounds, "round", "rounds"));
    if (contention->unrecognized_us)
        text_line(out, 0,
                  "Note: threads also spent %s in futex waits that are not known to be for locks.",
                  phrase_time(view, contention->unrecognized_us));
    EACH (const ContendedLock, lock, contention->locks)
        if (percent(lock->longest_us, contention->elapsed_us) >= 90) {
            text_line(out, 0,
                      "Note: one wait for %s lasted nearly the whole time; -p without "
                      "--contention tells whether that is a deadlock.",
                      phrase_lock(view, lock));
            break;
        }
}

char *contention_text(const Contention *contention, bool unfold, bool color)
{
    g_autoptr(FindingView) view = view_new(contention->subject, unfold);
    GString *out = g_string_new(NULL);
    text_line(out, 0,
              STYLE_WARNING "dlwatch: contention:" STYLE_END " " STYLE_STRONG "%s" STYLE_END,
              claim(view, contention));
    text_end_paragraph(out);
    write_ranking(out, view, contention);
    EACH (const ContendedLock, lock, contention->locks)
        if (lock_index < view_limit(view, LOCKS_DETAILED))
            write_lock(out, view, lock);
    write_notes(out, view, contention);
    if (!color)
        text_strip_styles(out);
    return g_string_free(out, false);
}

/* A semicolon would start another frame, and a newline another stack. */
static void append_frame(GString *line, const char *untrusted)
{
    g_autofree char *safe = escape_text(*untrusted ? untrusted : "[unknown]");
    g_string_append_printf(line, "%s%s", line->len ? ";" : "", g_strdelimit(safe, ";", ':'));
}

static void write_folded(GString *out, const ContendedLock *lock, const Trace *stack,
                         int64_t waited_us)
{
    g_autoptr(GString) line = g_string_new(NULL);
    append_frame(line, lock->program);
    if (trace_is_empty(stack))
        append_frame(line, "");
    for (size_t i = stack ? stack->count : 0; i-- > 0;) {
        const Frame *frame = &stack->frames[i];
        g_autofree char *name =
            frame->function ? function_brief(frame->function) : frame_location(frame);
        append_frame(line, name);
    }
    g_autofree char *title = lock_title(lock->object);
    g_autofree char *leaf = g_strdup_printf("[%s]", title);
    append_frame(line, leaf);
    g_string_append_printf(out, "%s %" PRId64 "\n", line->str, waited_us);
}

char *contention_folded(const Contention *contention)
{
    GString *out = g_string_new(NULL);
    int64_t unlisted_us = contention->waited_us;
    EACH (const ContendedLock, lock, contention->locks) {
        int64_t unknown_us = lock->waited_us;
        unlisted_us -= lock->waited_us;
        EACH (const ContentionShare, share, lock->waiters) {
            write_folded(out, lock, share->stack, share->waited_us);
            unknown_us -= share->waited_us;
        }
        if (unknown_us > 0)
            write_folded(out, lock, NULL, unknown_us);
    }
    if (unlisted_us > 0)
        g_string_append_printf(out, "[other locks] %" PRId64 "\n", unlisted_us);
    return g_string_free(out, false);
}
