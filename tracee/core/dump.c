#include "tracee/core/dump.h"

#include "arch/abi.h"
#include "base/each.h"
#include "base/lower_bound.h"
#include "tracee/core/compressed.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/procfs.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_NOTE_SEGMENTS = 16 };

static const char take_a_core[] = "give a core file written by the kernel or by gcore";

typedef struct {
    const char *path;
    uint64_t file_size;
    Elf *elf;
    Dump *dump;
    Core *core;
} DumpParser;

static Error *damaged(const DumpParser *parser, const char *what)
{
    return error_new("take the dump again, or copy it again from where it was written",
                     "%s is damaged: %s", parser->path, what);
}

static Error *check_within_file(const DumpParser *parser, uint64_t position, uint64_t size)
{
    if (size == 0 || (position <= parser->file_size && size <= parser->file_size - position))
        return NULL;
    return error_new("take the dump again with `ulimit -c unlimited` and enough free disk space",
                     "%s is truncated: it ends after %lu bytes, short of what its headers describe",
                     parser->path, parser->file_size);
}

static Error *refuse_other_format(const DumpParser *parser, const void *head)
{
    static const struct {
        const char *magic, *tool;
    } formats[] = {
        {"\x1f\x8b", "gzip"},
        {"\xfd\x37zXZ", "xz"},
        {"BZh", "bzip2"},
        {"\x04\x22\x4d\x18", "lz4"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (memcmp(head, formats[i].magic, strlen(formats[i].magic)) != 0)
            continue;
        g_autofree char *remedy =
            g_strdup_printf("unpack it with `%s -d`, or export it with `coredumpctl dump -o FILE`",
                            formats[i].tool);
        return error_new(remedy, "%s is compressed with %s", parser->path, formats[i].tool);
    }
    if (memcmp(head, "ProblemType:", strlen("ProblemType:")) == 0)
        return error_new("unpack it with `apport-unpack`, and give the CoreDump file",
                         "%s is an Apport report, not a core file", parser->path);
    return error_new(take_a_core, "%s is not a core file", parser->path);
}

static Error *check_header(const DumpParser *parser)
{
    g_autofree char *foreign =
        g_strdup_printf("dlwatch reads %s cores only; open this one with gdb", abi_processor_name);
    Elf64_Ehdr header = {0};
    if (pread(parser->dump->fd, &header, sizeof header, 0) < 0)
        return error_new(NULL, "cannot read %s: %s", parser->path, g_strerror(errno));
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return refuse_other_format(parser, &header);
    Error *error = check_within_file(parser, 0, sizeof header);
    if (error)
        return error;
    const bool swapped = header.e_ident[EI_DATA] == ELFDATA2MSB;
    if ((swapped ? GUINT16_SWAP_LE_BE(header.e_type) : header.e_type) != ET_CORE)
        return error_new("give the core file first, then the program: --core FILE [PROGRAM]",
                         "%s is a program or library, not a core file", parser->path);
    if (header.e_ident[EI_CLASS] == ELFCLASS32)
        return error_new(foreign, "%s is the core of a 32-bit process", parser->path);
    if (swapped || header.e_machine != abi_elf_machine)
        return error_new(foreign, "%s is a core from another architecture", parser->path);
    error = check_within_file(parser, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    /* With very many segments, their count is kept in a section header at the end. */
    if (!error && header.e_phnum == PN_XNUM)
        error = check_within_file(parser, header.e_shoff, sizeof(Elf64_Shdr));
    return error;
}

static bool parse_thread(DumpParser *parser, const char *bytes, size_t size)
{
    struct elf_prstatus status;
    if (size != sizeof status)
        return false;
    memcpy(&status, bytes, size);
    CoreThread thread = {.tid = status.pr_pid, .blocked = status.pr_sighold};
    G_STATIC_ASSERT(sizeof thread.machine >= sizeof status.pr_reg);
    memcpy(&thread.machine, status.pr_reg, sizeof status.pr_reg);
    g_array_append_val(parser->core->threads, thread);
    return thread.tid > 0;
}

static bool parse_process(DumpParser *parser, const char *bytes, size_t size)
{
    struct elf_prpsinfo info;
    if (size != sizeof info || parser->core->name)
        return false;
    memcpy(&info, bytes, size);
    parser->dump->pid = info.pr_pid;
    parser->core->name = g_strndup(info.pr_fname, sizeof info.pr_fname);
    parser->core->command_line = g_strchomp(g_strndup(info.pr_psargs, sizeof info.pr_psargs));
    return info.pr_pid > 0;
}

static void set_path(Mapping *mapping, const char *text)
{
    static const char deleted[] = " (deleted)";
    mapping->deleted = g_str_has_suffix(text, deleted);
    g_autofree char *path =
        g_strndup(text, strlen(text) - (mapping->deleted ? strlen(deleted) : 0));
    mapping->path = g_intern_string(path);
}

/* A count and a page size, that many ranges, then that many paths. */
static bool parse_files(DumpParser *parser, const char *bytes, size_t size)
{
    struct {
        uint64_t count, page_size;
    } head;
    struct {
        uint64_t start, end, page;
    } range;
    if (size < sizeof head || parser->dump->files->len > 0)
        return false;
    memcpy(&head, bytes, sizeof head);
    if (head.count > (size - sizeof head) / sizeof range)
        return false;
    const char *path = bytes + sizeof head + head.count * sizeof range;
    uint64_t reached = 0;
    for (size_t i = 0; i < head.count; i++) {
        const char *path_end = memchr(path, '\0', (size_t)(bytes + size - path));
        memcpy(&range, bytes + sizeof head + i * sizeof range, sizeof range);
        if (!path_end || range.start < reached || range.end <= range.start)
            return false;
        Mapping mapping = {.start = address_of(range.start),
                           .end = address_of(range.end),
                           .offset = range.page * head.page_size};
        set_path(&mapping, path);
        g_array_append_val(parser->dump->files, mapping);
        reached = range.end;
        path = path_end + 1;
    }
    return true;
}

static bool parse_note(DumpParser *parser, uint32_t type, const char *bytes, size_t size)
{
    switch (type) {
    case NT_PRSTATUS:
        return parse_thread(parser, bytes, size);
    case NT_PRPSINFO:
        return parse_process(parser, bytes, size);
    case NT_FILE:
        return parse_files(parser, bytes, size);
    case NT_AUXV:
        g_array_append_vals(parser->dump->auxv, bytes, (guint)(size / sizeof(Elf64_auxv_t)));
        return true;
    default:
        return true;
    }
}

/* A thread that went unread could be the one that ends a wait, so no note may be skipped. */
static Error *parse_notes(DumpParser *parser, const GElf_Phdr *header)
{
    static const char owner[] = "CORE";
    Elf_Data *data =
        elf_getdata_rawchunk(parser->elf, (int64_t)header->p_offset, header->p_filesz, ELF_T_NHDR);
    if (!data)
        return damaged(parser, "its notes cannot be read");
    const char *bytes = data->d_buf;
    for (size_t at = 0; at < data->d_size;) {
        GElf_Nhdr note;
        size_t name, body;
        at = gelf_getnote(data, at, &note, &name, &body);
        if (at == 0)
            return damaged(parser, "its notes break off");
        if (note.n_namesz == sizeof owner && memcmp(bytes + name, owner, sizeof owner) == 0 &&
            !parse_note(parser, note.n_type, bytes + body, note.n_descsz))
            return damaged(parser, "a note on its threads or files makes no sense");
        GArray *threads = parser->core->threads;
        if (threads->len > 0)
            machine_add_note(&g_array_index(threads, CoreThread, threads->len - 1).machine,
                             note.n_type, bytes + body, note.n_descsz);
    }
    return NULL;
}

static int compare_segments(const void *left, const void *right)
{
    const DumpSegment *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static Error *sort_segments(DumpParser *parser)
{
    g_array_sort(parser->dump->segments, compare_segments);
    Address reached = NULL;
    EACH (DumpSegment, segment, parser->dump->segments) {
        const Address end = address_add(segment->start, (int64_t)segment->size);
        if (segment->start < reached || end < segment->start || segment->dumped > segment->size)
            return damaged(parser, "its segments overlap");
        reached = end;
    }
    return NULL;
}

static Error *parse_segments(DumpParser *parser)
{
    size_t count, notes = 0;
    if (!parser->elf || elf_getphdrnum(parser->elf, &count) != 0)
        return damaged(parser, "its headers cannot be read");
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(parser->elf, (int)i, &header))
            return damaged(parser, "its headers cannot be read");
        Error *error = check_within_file(parser, header.p_offset, header.p_filesz);
        if (!error && header.p_type == PT_NOTE)
            error = ++notes > MAX_NOTE_SEGMENTS ? damaged(parser, "it has too many note segments")
                                                : parse_notes(parser, &header);
        if (error)
            return error;
        const DumpSegment segment = {address_of(header.p_vaddr), header.p_memsz, header.p_offset,
                                     header.p_filesz, header.p_flags};
        if (header.p_type == PT_LOAD && segment.size > 0)
            g_array_append_val(parser->dump->segments, segment);
    }
    return sort_segments(parser);
}

static Error *check_complete(const DumpParser *parser)
{
    if (parser->core->threads->len == 0 || !parser->core->name)
        return error_new(take_a_core, "%s does not describe a Linux process", parser->path);
    if (parser->dump->files->len == 0)
        return error_new("take the dump with gcore, or raise kernel.core_file_note_size_limit",
                         "%s does not list the files that the process had mapped", parser->path);
    g_autoptr(GHashTable) tids = g_hash_table_new(g_int_hash, g_int_equal);
    EACH (CoreThread, thread, parser->core->threads)
        if (!g_hash_table_add(tids, &thread->tid))
            return damaged(parser, "it lists a thread twice");
    return NULL;
}

static Error *open_core_file(DumpParser *parser)
{
    struct stat file;
    const bool exists = stat(parser->path, &file) == 0;
    if (exists && S_ISDIR(file.st_mode))
        return error_new(take_a_core, "%s is a directory", parser->path);
    if (exists && !S_ISREG(file.st_mode))
        return error_new("save the core to a file first", "%s is not a regular file", parser->path);
    if (!exists || (parser->dump->fd = open(parser->path, O_RDONLY | O_CLOEXEC)) < 0)
        return error_new("check the path and its permissions", "cannot open %s: %s", parser->path,
                         g_strerror(errno));
    Error *error = compressed_unpack(parser->path, &parser->dump->fd);
    if (error)
        return error;
    parser->file_size = (uint64_t)MAX(lseek(parser->dump->fd, 0, SEEK_END), 0);
    if (parser->file_size == 0)
        return error_new("take the dump again with `ulimit -c unlimited`, or with gcore",
                         "%s is empty", parser->path);
    return check_header(parser);
}

Error *dump_open(const char *path, Dump *dump, Core *core)
{
    *dump = (Dump){.fd = -1,
                   .segments = g_array_new(false, false, sizeof(DumpSegment)),
                   .files = g_array_new(false, false, sizeof(Mapping)),
                   .auxv = g_array_new(false, false, sizeof(Elf64_auxv_t))};
    DumpParser parser = {.path = path, .dump = dump, .core = core};
    Error *error = open_core_file(&parser);
    if (error)
        return error;
    elf_version(EV_CURRENT);
    parser.elf = elf_begin(dump->fd, ELF_C_READ, NULL);
    error = parse_segments(&parser);
    elf_end(parser.elf);
    return error ? error : check_complete(&parser);
}

void dump_close(Dump *dump)
{
    if (dump->fd >= 0)
        close(dump->fd);
    g_array_unref(dump->segments);
    g_array_unref(dump->files);
    g_array_unref(dump->auxv);
}

const DumpSegment *dump_segment_at(const Dump *dump, Address address)
{
    const DumpSegment *segments = (const void *)dump->segments->data;
    const size_t after = LOWER_BOUND(i, dump->segments->len, segments[i].start <= address);
    const DumpSegment *last = after ? &segments[after - 1] : NULL;
    return last && address_within(address, last->start, last->size) ? last : NULL;
}

size_t dump_read(const Dump *dump, Address from, void *to, size_t size)
{
    const DumpSegment *segment = dump_segment_at(dump, from);
    if (!segment || !address_within(from, segment->start, segment->dumped))
        return 0;
    const uint64_t skipped = address_value(from) - address_value(segment->start);
    const ssize_t got = pread(dump->fd, to, MIN(size, segment->dumped - skipped),
                              (off_t)(segment->position + skipped));
    return got < 0 ? 0 : (size_t)got;
}

uint64_t dump_auxv(const Dump *dump, uint64_t type)
{
    EACH (Elf64_auxv_t, entry, dump->auxv)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}
