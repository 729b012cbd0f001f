#include "report/sarif.h"

#include "base/version.h"
#include "report/enum_words.h"
#include "report/fingerprint.h"
#include "report/frames.h"
#include "report/hint.h"
#include "report/json.h"
#include "report/lock_wrappers.h"
#include "report/phrases.h"
#include "report/summary.h"

#include <stdlib.h>
#include <string.h>

/* Code-scanning services refuse or cut results with many more. */
enum { PLACES_SHOWN = 50, FRAMES_SHOWN = 64 };

static const char ROOT_ID[] = "SRCROOT";

typedef struct {
    FindingView *view;
    const char *root;
    json_t *related, *stacks;
} SarifWriter;

/* In a message, braces mark placeholders and [text](target) is a link. */
static json_t *message(const char *text)
{
    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "{", "{{", 0);
    g_string_replace(plain, "}", "}}", 0);
    g_string_replace(plain, "](", "] (", 0);
    return json_pack("{so}", "text", json_from_text(plain->str));
}

static json_t *uri(const char *scheme, const char *path, const char *ending)
{
    g_autofree char *encoded = g_uri_escape_string(path, "/", false);
    return json_sprintf("%s%s%s", scheme, encoded, ending);
}

static char *below(const char *root, const char *path)
{
    const size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    return strncmp(path, root, length) == 0 && path[length] == '/' ? g_strdup(path + length + 1)
                                                                   : NULL;
}

/* NULL if it lies outside. The build and the run may have come through different symlinks. */
static char *relative_path(const char *root, const char *path)
{
    g_autofree char *tidy = g_canonicalize_filename(path, root);
    char *relative = below(root, tidy);
    if (relative)
        return relative;
    g_autofree char *real_root = realpath(root, NULL);
    g_autofree char *real = realpath(tidy, NULL);
    return real_root ? below(real_root, real ? real : tidy) : NULL;
}

static json_t *artifact(const char *root, const char *path)
{
    g_autofree char *relative = relative_path(root, path);
    if (relative)
        return json_pack("{so ss}", "uri", uri("", relative, ""), "uriBaseId", ROOT_ID);
    g_autofree char *tidy = g_canonicalize_filename(path, root);
    return json_pack("{so}", "uri", uri("file://", tidy, ""));
}

static json_t *location(const SarifWriter *writer, const Frame *frame)
{
    json_t *value = json_object();
    const char *path = frame->file ? frame->file : frame->module;
    if (path) {
        json_t *physical = json_pack("{so}", "artifactLocation", artifact(writer->root, path));
        if (frame->file && frame->line > 0)
            json_object_set_new(physical, "region", json_pack("{si}", "startLine", frame->line));
        else if (!frame->file)
            json_object_set_new(physical, "address",
                                json_pack("{sI}", "relativeAddress", (json_int_t)frame->offset));
        json_object_set_new(value, "physicalLocation", physical);
    }
    if (frame->function)
        json_object_set_new(value, "logicalLocations",
                            json_pack("[{so ss}]", "fullyQualifiedName",
                                      json_from_text(frame->function), "kind", "function"));
    return value;
}

/* A service can place only what is in the repository, so such a frame beats the top one. */
static const Frame *frame_in_source_root(const SarifWriter *writer, const Trace *whole)
{
    const Trace outside = wrappers_skip(writer->view, whole), *trace = &outside;
    const Frame *frames[FRAMES_SHOWN];
    const size_t count = trace_relevant_frames(trace, frames, FRAMES_SHOWN);
    for (size_t i = 0; i < count; i++) {
        if (frames[i]->library || !frames[i]->file || frames[i]->line <= 0)
            continue;
        g_autofree char *relative = relative_path(writer->root, frames[i]->file);
        if (relative)
            return frames[i];
    }
    return trace_top(trace);
}

static const Frame *frame_in_a_file(const SarifWriter *writer, const Trace *trace)
{
    const Frame *frame = frame_in_source_root(writer, trace);
    return frame && (frame->file || frame->module) ? frame : NULL;
}

/* GitHub refuses the whole file if one result is in no file. The program is the last resort. */
static json_t *main_location(const SarifWriter *writer)
{
    const FindingView *view = writer->view;
    const Frame *frame = view->blamed ? frame_in_a_file(writer, view->blamed->stack) : NULL;
    EACH_POINTER (const FindingThread, thread, view->finding->threads)
        if (!frame && !thread->managed.is_service && !thread->managed.wait)
            frame = frame_in_a_file(writer, thread->stack);
    if (frame)
        return location(writer, frame);
    const FindingProcess *process = view_process(view, view->finding->pid);
    const char *name = process && process->name && *process->name ? process->name : "unknown";
    return json_pack("{s{so}}", "physicalLocation", "artifactLocation",
                     artifact(writer->root, name));
}

static void add_place(SarifWriter *writer, const Trace *trace, const char *text)
{
    const size_t id = json_array_size(writer->related) + 1;
    if (trace_is_empty(trace) || id > PLACES_SHOWN)
        return;
    json_t *place = location(writer, frame_in_source_root(writer, trace));
    json_object_set_new(place, "id", json_integer((json_int_t)id));
    json_object_set_new(place, "message", message(text));
    json_array_append_new(writer->related, place);

    json_t *frames = json_array();
    for (size_t i = 0; i < MIN(trace->count, FRAMES_SHOWN); i++) {
        const Frame *frame = &trace->frames[i];
        json_t *entry = json_pack("{so}", "location", location(writer, frame));
        if (frame->module)
            json_object_set_new(entry, "module", json_from_text(frame->module));
        json_array_append_new(frames, entry);
    }
    /* The number keeps the stacks distinct, as the schema demands. */
    const char *title = view_printf(writer->view, "%zu. %s", id, text);
    json_array_append_new(writer->stacks,
                          json_pack("{so so}", "message", message(title), "frames", frames));
}

static void add_threads(SarifWriter *writer, const GPtrArray *threads)
{
    FindingView *view = writer->view;
    g_autoptr(GPtrArray) groups = view_group(view, threads);
    EACH_POINTER (const GPtrArray, group, groups) {
        const FindingThread *thread = g_ptr_array_index(group, 0);
        const FindingHold *hold = view_key_hold(view, thread);
        add_place(writer, thread->stack, phrase_group(view, group));
        if (hold)
            add_place(writer, hold->taken,
                      view_printf(view, "%s took %s", phrase_thread(view, thread),
                                  phrase_hold(view, hold)));
    }
}

/* A reader of the result has no legend, so the message spells out labels such as M1. */
static const char *full_message(FindingView *view)
{
    GString *text = g_string_new(summary_message(view));
    const char *caveat = summary_caveat(view), *hint = hint_for(view);
    if (caveat)
        g_string_append_printf(text, ". %s", caveat);
    if (hint)
        g_string_append_printf(text, ". Hint: %s", hint);
    EACH_POINTER (const FindingObject, object, view->labelled) {
        const char *label = phrase_label(view, object);
        if (object->name && strcmp(label, phrase_text(view, object->name)) != 0)
            g_string_append_printf(text, ". %s is %s", label, phrase_text(view, object->name));
    }
    return view_own(view, g_string_free(g_string_append_c(text, '.'), false));
}

static const char *level(FindingKind kind)
{
    return kind == FINDING_STALL ? "warning" : "error";
}

char *sarif_render(const Finding *finding, const char *root, bool first, const char *baseline_state)
{
    g_autoptr(FindingView) view = view_new(finding, false);
    SarifWriter writer = {view, root, json_array(), json_array()};
    json_t *result = json_pack("{ss si ss so}", "ruleId", finding_words(finding->kind)->key,
                               "ruleIndex", (int)finding->kind, "level", level(finding->kind),
                               "message", message(full_message(view)));
    json_object_set_new(result, "locations", json_pack("[o]", main_location(&writer)));
    json_object_set_new(
        result, "partialFingerprints",
        json_pack("{ss}", "dlwatch/v" G_STRINGIFY(FINGERPRINT_VERSION), fingerprint_of(view)));
    if (baseline_state)
        json_object_set_new(result, "baselineState", json_string(baseline_state));
    json_object_set_new(result, "properties", json_circumstances(finding));
    json_object_set_new(result, "occurrenceCount",
                        json_integer((json_int_t)MAX(finding->count, 1)));

    add_threads(&writer, view->key_threads);
    EACH (const FindingNote, note, finding->notes)
        add_place(&writer, note->where, phrase_text(view, note->text));
    add_threads(&writer, view->behind);
    if (view->shape == SHAPE_UNPROVEN)
        add_threads(&writer, view->bystanders);
    json_object_set_new(result, "relatedLocations", writer.related);
    json_object_set_new(result, "stacks", writer.stacks);
    return json_finish(first ? "\n" : ",\n", result, "");
}

static json_t *tool(void)
{
    json_t *rules = json_array();
    for (FindingKind kind = FINDING_DEADLOCK; kind < FINDING_SNAPSHOT; kind++) {
        const FindingWords *words = finding_words(kind);
        json_array_append_new(rules,
                              json_pack("{ss so so so s{ss}}", "id", words->key, "shortDescription",
                                        message(words->title), "fullDescription",
                                        message(words->meaning), "help", message(words->meaning),
                                        "defaultConfiguration", "level", level(kind)));
    }
    return json_pack("{s{ss ss so}}", "driver", "name", "dlwatch", "version", DLWATCH_VERSION,
                     "rules", rules);
}

char *sarif_header(const char *root)
{
    json_t *bases = json_pack("{s{so}}", ROOT_ID, "uri",
                              uri("file://", root, g_str_has_suffix(root, "/") ? "" : "/"));
    g_autofree char *start =
        json_finish("{\"$schema\":\"https://json.schemastore.org/sarif-2.1.0.json\","
                    "\"version\":\"2.1.0\",\"runs\":[{\"tool\":",
                    tool(), ",\"originalUriBaseIds\":");
    return json_finish(start, bases, ",\"results\":[");
}
