#include "report/finding_folder.h"

#include "base/each.h"
#include "report/escape.h"
#include "report/json.h"
#include "report/sink.h"
#include "report/text.h"
#include "report/write_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { LONGEST_PROGRAM_NAME = 64 };

struct FindingFolder {
    char *path;
    int failure; /* errno */
};

static Error *unwritable(const char *path, int cause)
{
    return error_new("give --report-dir a directory that you can write",
                     "cannot write reports in %s: %s", path, g_strerror(cause));
}

/* 0, or why nothing can be made in it or in its nearest parent that exists. */
static int check_writable(const char *path)
{
    g_autofree char *inside = g_build_filename(path, ".", NULL);
    if (access(inside, W_OK | X_OK) == 0)
        return 0;
    const int cause = errno;
    g_autofree char *parent = g_path_get_dirname(path);
    return cause == ENOENT && !g_str_equal(parent, path) ? check_writable(parent) : cause;
}

Error *finding_folder_open(const char *path, FindingFolder **folder)
{
    g_autofree char *expanded = sink_expand_path(path);
    const int cause = check_writable(expanded);
    if (cause)
        return unwritable(expanded, cause);
    *folder = g_new(FindingFolder, 1);
    **folder = (FindingFolder){g_steal_pointer(&expanded), 0};
    return NULL;
}

/* The program chooses its own name, which may have slashes or controls. */
static char *file_stem(const Finding *finding, GDateTime *now)
{
    const char *name = NULL;
    EACH_POINTER (const FindingProcess, process, finding->processes)
        if (process->pid == finding->pid)
            name = process->name;
    g_autofree char *program = g_strndup(name && *name ? name : "unknown", LONGEST_PROGRAM_NAME);
    g_strcanon(program, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._+-", '_');
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%S.%fZ");
    return g_strdup_printf("%s-%s-%d", time, program, finding->pid);
}

static bool write_new_file(FindingFolder *folder, const char *stem, const char *suffix,
                           const char *text)
{
    g_autofree char *path = g_strconcat(folder->path, "/", stem, suffix, NULL);
    atomic_int failure = 0;
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        failure = errno;
    } else {
        write_queue_add(descriptor, text, &failure);
        if (close(descriptor) != 0 && !failure)
            failure = errno;
        if (failure)
            unlink(path);
    }
    if (!folder->failure)
        folder->failure = failure;
    return !failure;
}

bool finding_folder_add(FindingFolder *folder, const Finding *finding, bool unfold)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *stem = file_stem(finding, now);
    g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%SZ");
    g_autofree char *host = escape_text(g_get_host_name());
    g_autofree char *body = text_render(finding, unfold, false);
    g_autofree char *text = g_strdup_printf("%sReported at %s on %s.\n", body, time, host);
    g_autofree char *json = json_render(finding);
    g_mkdir_with_parents(folder->path, 0777);
    /* The JSON comes last, so whatever watches for it finds both. */
    const bool has_text = write_new_file(folder, stem, ".txt", text);
    return write_new_file(folder, stem, ".json", json) && has_text;
}

Error *finding_folder_close(FindingFolder *folder)
{
    Error *error = folder->failure ? unwritable(folder->path, folder->failure) : NULL;
    g_free(folder->path);
    g_free(folder);
    return error;
}
