/* The functions of one program or library, and their instructions. Of aarch64's, only the branches
 * are told apart. */
#pragma once

#include "analyzer/base/error.h"
#include "analyzer/symbols/module_files.h"

struct instruction {
    uint64_t address;
    const unsigned char *bytes;
    unsigned size;
    enum { GOES_ON, CALLS, JUMPS, MAY_JUMP, RETURNS } flow;
    bool is_padding;
    uint64_t target;         /* Of a direct branch; else 0. */
    uint64_t operand;        /* The address of one that is relative to the instruction; else 0. */
    unsigned operand_offset; /* Where its distance lies. */
};

/* Loads the decoder, Capstone, which takes too long for every command to wait for. */
bool code_prepare(struct error *error);

bool code_is_x86_64(const struct module_files *files);

/* False if there is none at the address. */
bool code_decode(const struct module_files *files, uint64_t address,
                 struct instruction *instruction);

/* The symbol whose address the loader puts in this place; or NULL. */
const char *code_import_at(const struct module_files *files, uint64_t place);

/* True if the text is among what the file loads. */
bool code_has_text(const struct module_files *files, const char *text);

/* True if some call or jump in the file's code may lead straight to the address. */
bool code_is_called(const struct module_files *files, uint64_t address);
