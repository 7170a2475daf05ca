/* The instructions of the subset: each with the types it takes and its operands, a letter each.
 *
 *   d  a register of the type          a  a register of the type, or a constant
 *   w  a register twice as wide        W  the same, or a constant
 *   p  a predicate                     n  a shift count
 *   s  like a, or a special register   c  like s, of the instruction's second type
 *   m  [register + offset]             k  [a parameter of the kernel]
 *   l  a label
 */
#pragma once
#include "ptx.h"

#define UNSIGNED " u16 u32 u64 "
#define NUMBERS UNSIGNED "s16 s32 s64 "
#define BITS " b16 b32 b64 "
#define ANY NUMBERS "b16 b32 b64 "
#define NARROW " u16 u32 s16 s32 "

static const struct form {
    const char *name;
    enum ptx_operation operation;
    const char *types, *operands;
} forms[] = {
    {"mov", OP_MOV, ANY "pred ", "ds"},
    {"cvt", OP_CVT, NUMBERS, "dc"},
    {"cvta.to.global", OP_MOV, " u64 ", "dd"},
    {"add", OP_ADD, NUMBERS, "daa"},
    {"sub", OP_SUB, NUMBERS, "daa"},
    {"mul.lo", OP_MUL, NUMBERS, "daa"},
    {"mul.wide", OP_MUL, NARROW, "waa"},
    {"mad.lo", OP_MAD, NUMBERS, "daaa"},
    {"mad.wide", OP_MAD, NARROW, "waaW"},
    {"div", OP_DIV, NUMBERS, "daa"},
    {"rem", OP_REM, NUMBERS, "daa"},
    {"min", OP_MIN, NUMBERS, "daa"},
    {"max", OP_MAX, NUMBERS, "daa"},
    {"and", OP_AND, BITS "pred ", "daa"},
    {"or", OP_OR, BITS "pred ", "daa"},
    {"xor", OP_XOR, BITS "pred ", "daa"},
    {"not", OP_NOT, BITS "pred ", "da"},
    {"shl", OP_SHL, BITS, "dan"},
    {"shr", OP_SHR, ANY, "dan"},
    {"selp", OP_SELP, ANY, "daap"},
    {"setp.eq", OP_EQ, ANY, "paa"},
    {"setp.ne", OP_NE, ANY, "paa"},
    {"setp.lt", OP_LT, NUMBERS, "paa"},
    {"setp.le", OP_LE, NUMBERS, "paa"},
    {"setp.gt", OP_GT, NUMBERS, "paa"},
    {"setp.ge", OP_GE, NUMBERS, "paa"},
    {"setp.lo", OP_LT, UNSIGNED, "paa"},
    {"setp.ls", OP_LE, UNSIGNED, "paa"},
    {"setp.hi", OP_GT, UNSIGNED, "paa"},
    {"setp.hs", OP_GE, UNSIGNED, "paa"},
    {"ld.param", OP_LD_PARAM, ANY, "dk"},
    {"ld.global", OP_LD, ANY, "dm"},
    {"ld.global.nc", OP_LD, ANY, "dm"},
    {"ld", OP_LD, ANY, "dm"},
    {"st.global", OP_ST, ANY, "ma"},
    {"st", OP_ST, ANY, "ma"},
    {"bra", OP_BRA, NULL, "l"},
    {"bra.uni", OP_BRA, NULL, "l"},
    {"ret", OP_RET, NULL, ""},
    {"exit", OP_RET, NULL, ""},
};
