#include "tracee/core/compressed.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zstd.h>

enum { BLOCK = 128 << 10, PAGE = 4096 };
/* After its last segment, a core has at most section headers. */
enum { LONGEST_TAIL = 64 << 20, LONGEST_HEADERS = 256 << 20 };
/* Other programs need the disk too. */
enum { SPARE_BYTES = 64 << 20 };

static const char TAKE_AGAIN[] = "copy it again from where it was written";

typedef struct {
    const char *path, *folder;
    int from, to;
    ZSTD_DCtx *stream;
    ZSTD_inBuffer input;
    uint64_t size;
    bool is_between_frames, at_end;
    char packed[BLOCK], plain[BLOCK];
} Unpacker;

static bool is_zstd(int fd)
{
    uint32_t magic = 0;
    if (pread(fd, &magic, sizeof magic, 0) != sizeof magic)
        return false;
    magic = GUINT32_FROM_LE(magic);
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static Error *no_room(const Unpacker *unpacker, int cause)
{
    return error_new("set TMPDIR to a directory with room for it", "cannot unpack %s in %s: %s",
                     unpacker->path, unpacker->folder, g_strerror(cause));
}

/* /tmp is often in memory, which a large core would fill. */
static Error *create_file(Unpacker *unpacker)
{
    const char *chosen = g_getenv("TMPDIR");
    unpacker->folder = chosen && *chosen ? chosen : access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
    unpacker->to = open(unpacker->folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (unpacker->to >= 0)
        return NULL;
    g_autofree char *name = g_build_filename(unpacker->folder, "dlwatch-XXXXXX", NULL);
    unpacker->to = g_mkstemp_full(name, O_RDWR | O_CLOEXEC, 0600);
    return unpacker->to < 0 || unlink(name) != 0 ? no_room(unpacker, errno) : NULL;
}

static bool is_zero_page(const char *bytes, size_t left)
{
    static const char zeros[PAGE];
    return memcmp(bytes, zeros, MIN(left, PAGE)) == 0;
}

/* Most of a core is the untouched part of its stacks, which is left as holes. */
static Error *append(Unpacker *unpacker, size_t size)
{
    struct statvfs disk;
    for (size_t start = 0, end = 0; start < size; start = end + PAGE) {
        for (end = start; end < size && !is_zero_page(unpacker->plain + end, size - end);)
            end = MIN(end + PAGE, size);
        if (end == start)
            continue;
        if (fstatvfs(unpacker->to, &disk) == 0 && disk.f_blocks > 0 &&
            disk.f_bavail * disk.f_frsize < MIN(SPARE_BYTES, disk.f_blocks * disk.f_frsize / 20))
            return no_room(unpacker, ENOSPC);
        const ssize_t written = pwrite(unpacker->to, unpacker->plain + start, end - start,
                                       (off_t)(unpacker->size + start));
        if (written != (ssize_t)(end - start))
            return no_room(unpacker, written < 0 ? errno : ENOSPC);
    }
    unpacker->size += size;
    return NULL;
}

static Error *unpack_block(Unpacker *unpacker)
{
    ZSTD_inBuffer *input = &unpacker->input;
    if (input->pos == input->size) {
        const ssize_t got = read(unpacker->from, unpacker->packed, BLOCK);
        if (got < 0)
            return error_new(NULL, "cannot read %s: %s", unpacker->path, g_strerror(errno));
        *input = (ZSTD_inBuffer){unpacker->packed, (size_t)got, 0};
    }
    if ((unpacker->at_end = input->size == 0 && unpacker->is_between_frames))
        return NULL;
    ZSTD_outBuffer output = {unpacker->plain, BLOCK, 0};
    const size_t result = ZSTD_decompressStream(unpacker->stream, &output, input);
    if (ZSTD_isError(result))
        return error_new("check it with `zstd -t`, or unpack it with `zstd -d`",
                         "%s cannot be unpacked: %s", unpacker->path, ZSTD_getErrorName(result));
    unpacker->is_between_frames = result == 0;
    if (input->size == 0 && output.pos == 0 && result != 0)
        return error_new(TAKE_AGAIN, "%s is truncated: its compressed data breaks off",
                         unpacker->path);
    return append(unpacker, output.pos);
}

static Error *unpack_to(Unpacker *unpacker, uint64_t size)
{
    Error *error = NULL;
    while (!error && !unpacker->at_end && unpacker->size < size)
        error = unpack_block(unpacker);
    if (!error && ftruncate(unpacker->to, (off_t)unpacker->size) != 0)
        return no_room(unpacker, errno);
    return error;
}

/* The headers come before the contents of the segments, even where e_phnum cannot count them. */
static Error *measure(Unpacker *unpacker, const Elf64_Ehdr *header, uint64_t *size)
{
    uint64_t contents = LONGEST_HEADERS, at = header->e_phoff;
    Elf64_Phdr segment;
    *size = 0;
    for (size_t i = 0; at < contents && (i < header->e_phnum || header->e_phnum == PN_XNUM); i++) {
        Error *error =
            unpacker->size < at + sizeof segment ? unpack_to(unpacker, at + sizeof segment) : NULL;
        if (error || pread(unpacker->to, &segment, sizeof segment, (off_t)at) != sizeof segment)
            return error;
        if (segment.p_filesz > 0 && segment.p_offset < INT64_MAX / 2 &&
            segment.p_filesz < INT64_MAX / 2) {
            contents = MIN(contents, segment.p_offset);
            *size = MAX(*size, segment.p_offset + segment.p_filesz);
        }
        at += sizeof segment;
    }
    return NULL;
}

static Error *unpack(Unpacker *unpacker)
{
    Elf64_Ehdr header;
    uint64_t size;
    Error *error = create_file(unpacker) ?: unpack_to(unpacker, sizeof header);
    if (error || pread(unpacker->to, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_type != ET_CORE)
        return error;
    return measure(unpacker, &header, &size) ?: unpack_to(unpacker, size + LONGEST_TAIL);
}

Error *compressed_unpack(const char *path, int *fd)
{
    if (!is_zstd(*fd))
        return NULL;
    g_autofree Unpacker *unpacker = g_new0(Unpacker, 1);
    unpacker->path = path;
    unpacker->from = *fd;
    unpacker->to = -1;
    unpacker->stream = ZSTD_createDCtx();
    Error *error = unpacker->stream ? unpack(unpacker)
                                    : error_new(NULL, "there is no memory to unpack %s", path);
    ZSTD_freeDCtx(unpacker->stream);
    close(*fd);
    *fd = unpacker->to;
    return error;
}
