/* The encodings that the files of this folder share. Every instruction is one 32-bit word. */
#pragma once

#include "arch/code_reader.h"

#include <string.h>

typedef uint32_t Instruction;

enum { INSTRUCTION_SIZE = 4 };
enum { FP = 29, LINK = 30, SP_OR_ZERO = 31 };

#define NOP 0xd503201fU
#define RET 0xd65f03c0U
#define SVC 0xd4000001U
#define BRK 0xd4200000U

static inline uint32_t field(Instruction word, unsigned lowest, unsigned width)
{
    return word >> lowest & ((1U << width) - 1);
}

static inline int64_t signed_field(Instruction word, unsigned lowest, unsigned width)
{
    const int64_t sign = 1LL << (width - 1);
    return (field(word, lowest, width) ^ sign) - sign;
}

static inline bool matches(Instruction word, uint32_t mask, uint32_t pattern)
{
    return (word & mask) == pattern;
}

/* The register that is written or transferred, and the first and second that are read. */
static inline unsigned rd(Instruction word)
{
    return field(word, 0, 5);
}

static inline unsigned rn(Instruction word)
{
    return field(word, 5, 5);
}

static inline unsigned rm(Instruction word)
{
    return field(word, 16, 5);
}

static inline Instruction instruction_in(const uint8_t *bytes)
{
    Instruction word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline bool instruction_read(CodeReader code, uint64_t at, Instruction *word)
{
    return at % INSTRUCTION_SIZE == 0 &&
           code.read(code.source, at, word, sizeof *word) == sizeof *word;
}

/* They include bti, and the signing of the link register. */
static inline bool is_hint(Instruction word)
{
    return matches(word, 0xfffff01f, NOP);
}

static inline bool is_barrier(Instruction word)
{
    return matches(word, 0xfffff01f, 0xd503301f);
}

/* adr or adrp. */
static inline bool is_address(Instruction word)
{
    return matches(word, 0x1f000000, 0x10000000);
}

static inline uint64_t address_formed(Instruction word, uint64_t at)
{
    const uint64_t count = (uint64_t)(signed_field(word, 5, 19) * 4 + field(word, 29, 2));
    return word >> 31 ? (at & ~0xfffULL) + (count << 12) : at + count;
}

/* add or sub with an immediate, which may set the flags. */
static inline bool is_add_immediate(Instruction word)
{
    return matches(word, 0x1f800000, 0x11000000);
}

static inline uint64_t immediate_of_add(Instruction word)
{
    return (uint64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
}

/* movn, movz or movk. */
static inline bool is_move_wide(Instruction word)
{
    return matches(word, 0x1f800000, 0x12800000);
}

static inline bool is_movk(Instruction word)
{
    return matches(word, 0x7f800000, 0x72800000);
}

uint64_t value_moved_wide(Instruction word, uint64_t old);

typedef struct {
    Flow flow;        /* FLOW_OTHER unless it is a call, a branch, a jump or a return */
    bool is_direct;   /* or else it goes through register rn() */
    int64_t distance; /* if it is direct */
} Transfer;

Transfer transfer_of(Instruction word);

typedef enum { ACCESS_PLAIN, ACCESS_EXCLUSIVE, ACCESS_SWAP, ACCESS_OTHER } AccessKind;

/* A load or store of rd(), and of `second` after it if it is a pair. */
typedef struct {
    AccessKind kind;
    bool loads, is_pair, is_vector;
    bool is_literal;  /* the offset is from the instruction, and not from rn() */
    bool is_indexed;  /* rm() takes the place of the offset */
    unsigned size;    /* of one register's part, in bytes */
    unsigned sign_to; /* the bits that a load extends its sign to, or 0 */
    unsigned second;
    int64_t offset;
    int64_t write_back; /* what is added to rn() afterwards */
} Access;

/* Fails if the instruction does not use memory. */
bool access_of(Instruction word, Access *access);
