#include "arch/aarch64/instructions.h"

uint64_t value_moved_wide(Instruction word, uint64_t old)
{
    const unsigned shift = 16 * field(word, 21, 2);
    const uint64_t part = (uint64_t)field(word, 5, 16) << shift;
    const uint64_t value = is_movk(word)        ? (old & ~(0xffffULL << shift)) | part
                           : field(word, 30, 1) ? part
                                                : ~part;
    return word >> 31 ? value : (uint32_t)value;
}

Transfer transfer_of(Instruction word)
{
    if (matches(word, 0x7c000000, 0x14000000)) /* b, bl */
        return (Transfer){word >> 31 ? FLOW_CALL : FLOW_JUMP, true, signed_field(word, 0, 26) * 4};
    if (matches(word, 0xff000000, 0x54000000) || matches(word, 0x7e000000, 0x34000000))
        return (Transfer){FLOW_BRANCH, true, signed_field(word, 5, 19) * 4}; /* b.cond, cbz */
    if (matches(word, 0x7e000000, 0x36000000))
        return (Transfer){FLOW_BRANCH, true, signed_field(word, 5, 14) * 4}; /* tbz */
    /* br, blr and ret, with or without authentication. */
    static const Flow indirect[] = {FLOW_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_OTHER};
    return (Transfer){matches(word, 0xfe9ff000, 0xd61f0000) ? indirect[field(word, 21, 2)]
                                                            : FLOW_OTHER,
                      false, 0};
}

static void describe_pair(Instruction word, Access *access)
{
    enum { AFTER = 1, BEFORE = 3 };
    const unsigned form = field(word, 23, 2), width = word >> 30;
    access->is_pair = true;
    access->size = 4U << (access->is_vector ? width : width / 2);
    access->sign_to = !access->is_vector && width == 1 ? 64 : 0;
    const int64_t offset = signed_field(word, 15, 7) * access->size;
    access->offset = form == AFTER ? 0 : offset;
    access->write_back = form == AFTER || form == BEFORE ? offset : 0;
}

static void describe_single(Instruction word, Access *access)
{
    enum { AFTER = 1, INDEXED = 2, BEFORE = 3 };
    const unsigned form = field(word, 10, 2), operation = field(word, 22, 2);
    if (!field(word, 24, 1) && field(word, 21, 1) && form != INDEXED) {
        access->kind = form == 0 ? ACCESS_SWAP : ACCESS_OTHER;
        access->loads = true;
        if (matches(word, 0x3ffffc00, 0x38bfc000)) /* ldapr */
            access->kind = ACCESS_PLAIN;
        return;
    }
    if (access->is_vector && operation >= 2) {
        access->size = 16;
    } else if (operation >= 2) {
        access->loads = true;
        access->sign_to = operation == 2 ? 64 : 32;
        access->kind = access->size == 8 ? ACCESS_OTHER : ACCESS_PLAIN; /* prfm */
    }
    if (field(word, 24, 1)) {
        access->offset = (int64_t)field(word, 10, 12) * access->size;
    } else if (field(word, 21, 1)) {
        access->is_indexed = true;
    } else {
        access->offset = form == AFTER ? 0 : signed_field(word, 12, 9);
        access->write_back = form == AFTER || form == BEFORE ? signed_field(word, 12, 9) : 0;
    }
}

bool access_of(Instruction word, Access *access)
{
    *access = (Access){.loads = field(word, 22, 1),
                       .is_vector = field(word, 26, 1),
                       .size = 1U << (word >> 30),
                       .second = field(word, 10, 5)};
    if (matches(word, 0x3a000000, 0x28000000)) {
        describe_pair(word, access);
    } else if (matches(word, 0x3a000000, 0x38000000)) {
        describe_single(word, access);
    } else if (matches(word, 0x3b000000, 0x18000000)) {
        access->loads = access->is_literal = true;
        access->size = 4U << field(word, 30, 1);
        access->kind = word >> 31 ? ACCESS_OTHER : ACCESS_PLAIN;
        access->offset = signed_field(word, 5, 19) * 4;
    } else if (matches(word, 0x3f000000, 0x08000000)) {
        /* ldxr and stxr; their pairs; ldar and stlr; cas. */
        static const AccessKind kinds[] = {ACCESS_EXCLUSIVE, ACCESS_OTHER, ACCESS_PLAIN,
                                           ACCESS_SWAP};
        access->kind = kinds[field(word, 23, 1) << 1 | field(word, 21, 1)];
    } else {
        access->kind = ACCESS_OTHER;
    }
    return matches(word, 0x0a000000, 0x08000000);
}
