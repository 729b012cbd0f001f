#include "report/overwrite_check.h"

#include "report/sink.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool is_among(const char *const *paths, const struct stat *file)
{
    for (; paths && *paths; paths++)
        if (path_names_file(*paths, file))
            return true;
    return false;
}

bool overwrite_is_baseline(const struct stat *file, const ReportOptions *options)
{
    return S_ISREG(file->st_mode) && is_among(options->baseline_paths, file);
}

static bool is_in_command(char *const *command, const struct stat *file)
{
    for (; command && *command; command++) {
        const char *equals = strchr(*command, '=');
        if (path_names_file(*command, file) || (equals && path_names_file(equals + 1, file)))
            return true;
    }
    return false;
}

enum { START_BYTES = 16 };

/* Leaves `start` as it is if the file cannot be read. */
static void read_start(const char *path, char start[START_BYTES + 1])
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return;
    const ssize_t size = read(descriptor, start, START_BYTES);
    start[MAX(size, 0)] = '\0';
    close(descriptor);
}

static bool is_report(const char *start)
{
    return g_str_has_prefix(start, "dlwatch: ") || g_str_has_prefix(start, "{\"schema\":") ||
           g_str_has_prefix(start, "{\"$schema\":") || g_str_has_prefix(start, "digraph ");
}

/* NULL if the file may be replaced. */
static const char *reason_to_keep(const char *path, const ReportOptions *options)
{
    struct stat file, input;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return NULL;
    char start[START_BYTES + 1] = "";
    read_start(path, start);
    /* On FAT and on Windows drives every file is executable, a new one and the last report too. */
    if (file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH) && file.st_size > 0 && !is_report(start))
        return "an executable";
    if (is_in_command(options->command, &file))
        return "named in the command";
    if (path_names_file(options->core_path, &file) || path_names_file(options->core_program, &file))
        return "an input of --core";
    if (is_among(options->suppression_paths, &file))
        return "a suppression file";
    if (overwrite_is_baseline(&file, options))
        return "a baseline";
    if (fstat(STDIN_FILENO, &input) == 0 && same_file(&input, &file))
        return "standard input";
    if (g_str_has_prefix(start, "#!"))
        return "a script";
    return g_str_has_prefix(start, ELFMAG) ? "a program, a library or a core" : NULL;
}

Error *overwrite_check(const char *path, const char *option, const ReportOptions *options)
{
    const char *reason = reason_to_keep(path, options);
    if (!reason)
        return NULL;
    g_autofree char *remedy = g_strdup_printf("put a new file's name right after %s", option);
    return error_new(remedy, "%s would overwrite %s, which is %s", option, path, reason);
}
