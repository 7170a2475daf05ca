/* Turns PTX text into instructions, and is as strict about names and widths as ptxas. */
#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx_forms.h"

enum kind { REGISTER, PARAMETER, LABEL };
enum { MAX_SYMBOLS = PTX_REGISTERS + PTX_PARAMETERS + PTX_INSTRUCTIONS, UNDEFINED = ~0u >> 1 };

struct symbol {
    char name[PTX_NAME];
    enum kind kind;
    unsigned index, bits;
};

struct parser {
    const char *rest;
    unsigned line;
    char token[PTX_NAME]; /* the next one, not yet consumed; empty at the end */
    struct ptx_kernel *kernel;
    unsigned symbol_count;
    struct symbol symbols[MAX_SYMBOLS];
    jmp_buf failed;
};

static void require(struct parser *p, bool condition) {
    if (!condition) longjmp(p->failed, 1);
}

static bool is_word(char c) { return isalnum((unsigned char)c) || (c && strchr("_$%.", c)); }

static void skip_whitespace(struct parser *p) {
    for (;;) {
        const char *end;
        if (isspace((unsigned char)*p->rest)) {
            end = p->rest + 1;
        } else if (!strncmp(p->rest, "//", 2)) {
            end = p->rest + strcspn(p->rest, "\n");
        } else if (!strncmp(p->rest, "/*", 2)) {
            require(p, (end = strstr(p->rest + 2, "*/")));
            end += 2;
        } else {
            return;
        }
        while (p->rest < end) p->line += *p->rest++ == '\n';
    }
}

static void advance(struct parser *p) {
    skip_whitespace(p);
    size_t length = 0;
    while (is_word(p->rest[length])) length++;
    if (!length) length = *p->rest != '\0';
    require(p, length < sizeof p->token);
    memcpy(p->token, p->rest, length);
    p->token[length] = '\0';
    p->rest += length;
}

static bool accept(struct parser *p, const char *token) {
    if (strcmp(p->token, token)) return false;
    advance(p);
    return true;
}

static void expect(struct parser *p, const char *token) { require(p, accept(p, token)); }

static void parse_name(struct parser *p, char name[PTX_NAME]) {
    require(p, is_word(*p->token) && !isdigit((unsigned char)*p->token) && *p->token != '.');
    strcpy(name, p->token);
    advance(p);
}

static uint64_t parse_number(struct parser *p) {
    bool negative = accept(p, "-");
    char *end;
    uint64_t number = strtoull(p->token, &end, 0);
    require(p, end != p->token && (!*end || !strcmp(end, "U")));
    advance(p);
    return negative ? -number : number;
}

/* Reads ".u32" off the start of the text, if it is among the allowed types. */
static struct ptx_type read_type(const char **text, const char *allowed) {
    char word[12];
    const char *name = *text + 1;
    int length = **text == '.' ? strcspn(name, ".") : 0;
    snprintf(word, sizeof word, " %.*s ", length, name);
    if (!length || length > 4 || !strstr(allowed, word)) return (struct ptx_type){0};
    *text = name + length;
    return (struct ptx_type){*name == 'p' ? 1 : strtoul(name + 1, NULL, 10), *name == 's'};
}

static unsigned parse_width(struct parser *p, const char *allowed) {
    const char *text = p->token;
    unsigned bits = read_type(&text, allowed).bits;
    require(p, bits && !*text);
    advance(p);
    return bits;
}

static struct symbol *find_symbol(struct parser *p, const char *name) {
    for (unsigned i = 0; i < p->symbol_count; i++)
        if (!strcmp(p->symbols[i].name, name)) return &p->symbols[i];
    return NULL;
}

static struct symbol *declare_symbol(struct parser *p, const char *name, enum kind kind,
                                     unsigned index,
                                     unsigned bits) {
    require(p, !find_symbol(p, name) && p->symbol_count < MAX_SYMBOLS && strlen(name) < PTX_NAME);
    struct symbol *symbol = &p->symbols[p->symbol_count++];
    *symbol = (struct symbol){.kind = kind, .index = index, .bits = bits};
    strcpy(symbol->name, name);
    return symbol;
}

static void declare_register(struct parser *p, const char *name, unsigned bits) {
    require(p, p->kernel->register_count < PTX_REGISTERS);
    declare_symbol(p, name, REGISTER, p->kernel->register_count++, bits);
}

/* A label may be used before it is placed. */
static struct symbol *get_label(struct parser *p, const char *name) {
    struct symbol *symbol = find_symbol(p, name);
    if (!symbol) symbol = declare_symbol(p, name, LABEL, UNDEFINED, 0);
    require(p, symbol->kind == LABEL);
    return symbol;
}

static unsigned parse_symbol(struct parser *p, enum kind kind, unsigned bits) {
    const struct symbol *symbol = find_symbol(p, p->token);
    require(p, symbol && symbol->kind == kind && symbol->bits == bits);
    advance(p);
    return symbol->index;
}

static struct ptx_operand parse_register(struct parser *p, struct ptx_type type, bool or_special) {
    unsigned index = parse_symbol(p, REGISTER, type.bits);
    require(p, or_special || index >= PTX_FIRST_DECLARED);
    return (struct ptx_operand){.has_register = true, .index = index, .type = type};
}

static struct ptx_operand parse_value(struct parser *p, struct ptx_type type, bool or_special) {
    if (!isdigit((unsigned char)*p->token) && *p->token != '-')
        return parse_register(p, type, or_special);
    return (struct ptx_operand){.constant = parse_number(p), .type = type};
}

static struct ptx_operand parse_operand(struct parser *p, char letter,
                                        const struct ptx_type *types) {
    struct ptx_type wide = {types[0].bits * 2, types[0].is_signed};
    struct ptx_operand operand = {0};
    char name[PTX_NAME];
    switch (letter) {
    case 'd': return parse_register(p, types[0], false);
    case 'w': return parse_register(p, wide, false);
    case 'p': return parse_register(p, (struct ptx_type){.bits = 1}, false);
    case 'a': return parse_value(p, types[0], false);
    case 'W': return parse_value(p, wide, false);
    case 'n': return parse_value(p, (struct ptx_type){.bits = 32}, false);
    case 's': return parse_value(p, types[0], true);
    case 'c': return parse_value(p, types[1], true);
    case 'l':
        parse_name(p, name);
        operand.constant = get_label(p, name) - p->symbols;
        return operand;
    }
    expect(p, "[");
    if (letter == 'k') {
        operand.constant = parse_symbol(p, PARAMETER, types[0].bits);
    } else {
        operand = parse_register(p, (struct ptx_type){.bits = 64}, false);
        if (accept(p, "+")) operand.constant = parse_number(p);
    }
    expect(p, "]");
    return operand;
}

static bool matches_form(const struct form *form, const char *opcode, struct ptx_type types[2]) {
    if (strncmp(opcode, form->name, strlen(form->name))) return false;
    opcode += strlen(form->name);
    int count = !form->types ? 0 : form->operation == OP_CVT ? 2 : 1;
    for (int i = 0; i < count; i++)
        if (!(types[i] = read_type(&opcode, form->types)).bits) return false;
    return !*opcode;
}

static void parse_instruction_or_label(struct parser *p) {
    struct ptx_instruction instruction = {.guarded = accept(p, "@")};
    if (instruction.guarded) {
        instruction.negated = accept(p, "!");
        instruction.guard = parse_register(p, (struct ptx_type){.bits = 1}, false);
    }
    char word[PTX_NAME];
    parse_name(p, word);
    if (!instruction.guarded && accept(p, ":")) {
        require(p, get_label(p, word)->index == UNDEFINED);
        get_label(p, word)->index = p->kernel->length;
        return;
    }
    struct ptx_type types[2] = {{0}};
    const struct form *form = forms;
    while (!matches_form(form, word, types))
        require(p, ++form < forms + sizeof forms / sizeof *forms);
    instruction.operation = form->operation;
    for (int i = 0; form->operands[i]; i++) {
        if (i) expect(p, ",");
        instruction.operands[i] = parse_operand(p, form->operands[i], types);
    }
    require(p, p->kernel->length < PTX_INSTRUCTIONS);
    p->kernel->code[p->kernel->length++] = instruction;
    expect(p, ";");
}

/* After ".reg": a type, then names, where "%r<3>" stands for %r0, %r1 and %r2. */
static void parse_registers(struct parser *p) {
    unsigned bits = parse_width(p, ANY "pred ");
    do {
        char name[PTX_NAME], numbered[PTX_NAME + 24];
        parse_name(p, name);
        if (!accept(p, "<")) {
            declare_register(p, name, bits);
            continue;
        }
        for (unsigned long long i = 0, count = parse_number(p); i < count; i++) {
            snprintf(numbered, sizeof numbered, "%s%llu", name, i);
            declare_register(p, numbered, bits);
        }
        expect(p, ">");
    } while (accept(p, ","));
    expect(p, ";");
}

static void parse_parameters(struct parser *p) {
    if (!accept(p, "(") || accept(p, ")")) return;
    do {
        char name[PTX_NAME];
        expect(p, ".param");
        unsigned bits = parse_width(p, ANY);
        parse_name(p, name);
        require(p, p->kernel->parameter_count < PTX_PARAMETERS);
        declare_symbol(p, name, PARAMETER, p->kernel->parameter_count++, bits);
    } while (accept(p, ","));
    expect(p, ")");
}

static void parse_kernel(struct parser *p, struct ptx_module *module) {
    static const char *const specials[PTX_FIRST_DECLARED] = {
        "%tid.x",   "%tid.y",   "%tid.z",   "%ntid.x",   "%ntid.y",   "%ntid.z",
        "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z",
    };
    struct ptx_kernel *kernel = p->kernel = calloc(1, sizeof *kernel);
    require(p, kernel);
    kernel->next = module->kernels;
    module->kernels = kernel;
    p->symbol_count = 0;
    for (int i = 0; i < PTX_FIRST_DECLARED; i++) declare_register(p, specials[i], 32);
    accept(p, ".visible");
    expect(p, ".entry");
    parse_name(p, kernel->name);
    parse_parameters(p);
    expect(p, "{");
    while (!accept(p, "}")) {
        if (accept(p, ".reg"))
            parse_registers(p);
        else
            parse_instruction_or_label(p);
    }
    for (unsigned i = 0; i < kernel->length; i++) {
        struct ptx_instruction *instruction = &kernel->code[i];
        if (instruction->operation != OP_BRA) continue;
        instruction->operands[0].constant = p->symbols[instruction->operands[0].constant].index;
        require(p, instruction->operands[0].constant != UNDEFINED);
    }
}

static void parse_module(struct parser *p, struct ptx_module *module) {
    char *end;
    advance(p);
    expect(p, ".version");
    unsigned major = strtoul(p->token, &end, 10);
    require(p, end[0] == '.' && isdigit((unsigned char)end[1]) && !end[2]);
    module->version = major * 10 + (end[1] - '0');
    advance(p);
    expect(p, ".target");
    require(p, !strncmp(p->token, "sm_", 3));
    module->target = strtoul(p->token + 3, &end, 10);
    module->target_only = !strcmp(end, "a");
    require(p, module->target && (!*end || module->target_only));
    advance(p);
    expect(p, ".address_size");
    expect(p, "64");
    while (*p->token) parse_kernel(p, module);
}

bool ptx_parse(const char *text, struct ptx_module *module) {
    struct parser *p = calloc(1, sizeof *p);
    if (!p) return false;
    p->rest = text;
    p->line = 1;
    if (setjmp(p->failed))
        module->bad_line = p->line;
    else
        parse_module(p, module);
    free(p);
    return !module->bad_line;
}

void ptx_free(struct ptx_module *module) {
    while (module->kernels) {
        struct ptx_kernel *kernel = module->kernels;
        module->kernels = kernel->next;
        free(kernel);
    }
}
