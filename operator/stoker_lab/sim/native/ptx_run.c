/* Runs a kernel's threads sequentially. No instruction in the subset can detect that. */
#include <string.h>

#include "ptx.h"

/* Truncates the value to its type, and extends it to 64 bits. */
static uint64_t extend_to_type(uint64_t value, struct ptx_type type) {
    unsigned spare = type.bits ? 64 - type.bits : 0;
    value <<= spare;
    return type.is_signed ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

static uint64_t read_operand(const struct ptx_operand *operand, const uint64_t *registers) {
    uint64_t base = operand->has_register ? registers[operand->index] : 0;
    return extend_to_type(base + operand->constant, operand->type);
}

/* PTX leaves division by zero unspecified. It must not crash the host process. */
static uint64_t divide(uint64_t a, uint64_t b, bool is_signed) {
    if (!b) return UINT64_MAX;
    if (!is_signed) return a / b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t compute(const struct ptx_instruction *instruction, uint64_t a, uint64_t b,
                        uint64_t c) {
    bool is_signed = instruction->operands[1].type.is_signed;
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (instruction->operation) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_MAD: return a * b + c;
    case OP_DIV: return divide(a, b, is_signed);
    case OP_REM: return a - divide(a, b, is_signed) * b;
    case OP_MIN: return less ? a : b;
    case OP_MAX: return less ? b : a;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_NOT: return ~a;
    case OP_SHL: return b < 64 ? a << b : 0;
    case OP_SHR:
        if (is_signed) return (int64_t)a >> (b < 64 ? b : 63);
        return b < 64 ? a >> b : 0;
    case OP_SELP: return c ? a : b;
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return less;
    case OP_LE: return less || a == b;
    case OP_GT: return !less && a != b;
    case OP_GE: return !less;
    default: return a; /* mov and cvt: the operands' types do all the work */
    }
}

static enum ptx_status access_memory(const struct ptx_launch *launch, bool is_store,
                                     uint64_t address,
                                     size_t size, uint64_t *value) {
    if (address % size) return PTX_MISALIGNED;
    void *bytes = launch->resolve(launch->memory, address, size);
    if (!bytes) return PTX_BAD_ADDRESS;
    if (is_store)
        memcpy(bytes, &(uint64_t){*value ^ launch->corruption_mask}, size);
    else
        memcpy(value, bytes, size);
    return PTX_DONE;
}

static enum ptx_status run_thread(const struct ptx_kernel *kernel, const struct ptx_launch *launch,
                                  uint64_t *registers) {
    for (unsigned next = 0; next < kernel->length;) {
        const struct ptx_instruction *instruction = &kernel->code[next++];
        if (instruction->guarded &&
            read_operand(&instruction->guard, registers) == instruction->negated) continue;
        const struct ptx_operand *first =
            &instruction->operands[0], *second = &instruction->operands[1];
        uint64_t value = read_operand(second, registers);
        enum ptx_status status = PTX_DONE;
        switch (instruction->operation) {
        case OP_RET: return PTX_DONE;
        case OP_BRA: next = first->constant; continue;
        case OP_ST:
            status =
                access_memory(launch, true, read_operand(first, registers), second->type.bits / 8,
                              &value);
            break;
        case OP_LD: status = access_memory(launch, false, value, first->type.bits / 8,
                                           &value); break;
        case OP_LD_PARAM: memcpy(&value, launch->parameters[value], first->type.bits / 8); break;
        default:
            value = compute(instruction, value, read_operand(&instruction->operands[2], registers),
                            read_operand(&instruction->operands[3], registers));
        }
        if (status) return status;
        if (instruction->operation != OP_ST)
            registers[first->index] = extend_to_type(value, first->type);
    }
    return PTX_DONE;
}

/* Counts through x, y and z; false once all have been seen. */
static bool advance(uint64_t position[3], const unsigned size[3]) {
    for (int axis = 0; axis < 3; axis++) {
        if (++position[axis] < size[axis]) return true;
        position[axis] = 0;
    }
    return false;
}

enum ptx_status ptx_run(const struct ptx_kernel *kernel, const struct ptx_launch *launch) {
    uint64_t registers[PTX_REGISTERS] = {0};
    for (int axis = 0; axis < 3; axis++) {
        registers[PTX_NTID + axis] = launch->block[axis];
        registers[PTX_NCTAID + axis] = launch->grid[axis];
    }
    do {
        /* Poison the registers, so that reading one before writing it does not give zero. */
        for (unsigned i = PTX_FIRST_DECLARED; i < kernel->register_count; i++)
            registers[i] = 0xDEADBEEFDEADBEEF;
        enum ptx_status status = run_thread(kernel, launch, registers);
        if (status) return status;
    } while (advance(&registers[PTX_TID], launch->block) ||
             advance(&registers[PTX_CTAID], launch->grid));
    return PTX_DONE;
}
