#include "analyzer/symbols/dropped_lines.h"

#include <dwarf.h>
#include <string.h>

void dropped_lines_put_aside(Elf_Data *lines, Dwarf_Die *unit)
{
    /* An extended opcode of 9 bytes, whose last 8 are the address 0. */
    static const char start_at_zero[11] = {0, 9, DW_LNE_set_address};
    const uint64_t far_away = UINT64_C(1) << 62;
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (!lines || !lines->d_buf ||
        dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 ||
        offset > lines->d_size || lines->d_size - offset < sizeof start_at_zero + 1)
        return;
    char *at = (char *)lines->d_buf + offset;
    uint32_t short_length;
    memcpy(&short_length, at, sizeof short_length);
    at += sizeof short_length;
    uint64_t length = short_length;
    if (short_length == DWARF3_LENGTH_64_BIT) {
        memcpy(&length, at, sizeof length);
        at += sizeof length;
    }
    size_t left = lines->d_size - (size_t)(at - (char *)lines->d_buf);
    const char *end = at + (length < left ? length : left);
    while ((at = memmem(at, (size_t)(end - at), start_at_zero, sizeof start_at_zero))) {
        at += sizeof start_at_zero;
        memcpy(at - sizeof far_away, &far_away, sizeof far_away);
    }
}
