/* An interpreter for an integer subset of PTX, so that an incorrect kernel gives an incorrect
   result. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PTX_NAME = 128, PTX_PARAMETERS = 32, PTX_REGISTERS = 2048, PTX_INSTRUCTIONS = 1024 };

/* %tid, %ntid, %ctaid and %nctaid, each with x, y and z, are the first registers. */
enum { PTX_TID = 0, PTX_NTID = 3, PTX_CTAID = 6, PTX_NCTAID = 9, PTX_FIRST_DECLARED = 12 };

enum ptx_operation {
    OP_MOV, OP_CVT, OP_ADD, OP_SUB, OP_MUL, OP_MAD, OP_DIV, OP_REM, OP_MIN, OP_MAX,
    OP_AND, OP_OR, OP_XOR, OP_NOT, OP_SHL, OP_SHR, OP_SELP,
    OP_EQ, OP_NE, OP_LT, OP_LE, OP_GT, OP_GE,
    OP_LD_PARAM, OP_LD, OP_ST, OP_BRA, OP_RET,
};

struct ptx_type {
    unsigned bits; /* 1 for a predicate */
    bool is_signed;
};

/* A register's content, if it has one, plus a constant. For ld.param and bra, the constant is
   the index of a parameter or an instruction. */
struct ptx_operand {
    bool has_register;
    unsigned index;
    uint64_t constant;
    struct ptx_type type;
};

struct ptx_instruction {
    enum ptx_operation operation;
    bool guarded, negated;
    struct ptx_operand guard, operands[4];
};

struct ptx_kernel {
    char name[PTX_NAME];
    unsigned parameter_count, register_count, length;
    struct ptx_instruction code[PTX_INSTRUCTIONS];
    struct ptx_kernel *next;
};

struct ptx_module {
    unsigned version; /* times 10 */
    unsigned target;
    bool target_only; /* sm_90a runs on sm_90 and on nothing newer */
    unsigned bad_line;
    struct ptx_kernel *kernels;
};

struct ptx_launch {
    unsigned grid[3], block[3];
    void **parameters;
    void *memory;
    void *(*resolve)(void *memory, uint64_t address, size_t size);
    uint64_t corruption_mask; /* XORed into every value that a faulty GPU stores */
};

enum ptx_status { PTX_DONE, PTX_BAD_ADDRESS, PTX_MISALIGNED };

/* The module starts zeroed, and needs ptx_free whether or not it parses. */
bool ptx_parse(const char *text, struct ptx_module *module);
void ptx_free(struct ptx_module *module);
enum ptx_status ptx_run(const struct ptx_kernel *kernel, const struct ptx_launch *launch);
