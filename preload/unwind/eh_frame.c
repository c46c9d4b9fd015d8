#include "preload/unwind/eh_frame.h"

#include <dwarf.h>
#include <string.h>

#include "preload/os/readable.h"

struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > (uint64_t)(cursor->end - cursor->at)) {
        *cursor = (struct cursor){cursor->end, cursor->end, true};
        return *cursor;
    }
    cursor->at += size;
    return (struct cursor){cursor->at - size, cursor->at, false};
}

uint64_t cursor_fixed(struct cursor *cursor, unsigned size)
{
    uint64_t value = 0;
    struct cursor bytes = cursor_take(cursor, size);
    while (bytes.end > bytes.at)
        value = value << 8 | *--bytes.end;
    return value;
}

static uint64_t read_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = cursor_fixed(cursor, 1);
        value |= shift < 64 ? (byte & 0x7F) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

uint64_t cursor_unsigned(struct cursor *cursor)
{
    return read_leb128(cursor, false);
}

int64_t cursor_signed(struct cursor *cursor)
{
    return (int64_t)read_leb128(cursor, true);
}

/* Only lengths are read, and addresses skipped, so what a value is relative to never matters. */
static uint64_t read_encoded(struct cursor *cursor, unsigned encoding)
{
    switch (encoding & 7) {
    case DW_EH_PE_uleb128:
        return cursor_unsigned(cursor);
    case DW_EH_PE_udata2:
        return cursor_fixed(cursor, 2);
    case DW_EH_PE_udata4:
        return cursor_fixed(cursor, 4);
    default:
        return cursor_fixed(cursor, 8);
    }
}

bool fde_table_open(const void *eh_frame_hdr, struct fde_table *table)
{
    const unsigned char *section = eh_frame_hdr;
    if (!section || section[0] != 1 || (section[1] & 7) != DW_EH_PE_udata4 ||
        section[2] != DW_EH_PE_udata4 || section[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    *table = (struct fde_table){.section = section, .pairs = (const int32_t *)(section + 12)};
    memcpy(&table->count, section + 8, sizeof table->count);
    return table->count > 0;
}

/* An entry's body, which follows its length. */
static struct cursor open_entry(const unsigned char *start)
{
    uint32_t length = 0;
    if (is_readable((uintptr_t)start) && is_readable((uintptr_t)start + 3))
        memcpy(&length, start, sizeof length);
    if (length > 1 << 24 || !is_readable((uintptr_t)start + 3 + length))
        length = 0;
    return (struct cursor){start + 4, start + 4 + length, false};
}

struct cie_encodings {
    unsigned address;
    bool has_data;
};

static bool read_cie(const unsigned char *start, struct fde *fde, struct cie_encodings *encodings)
{
    struct cursor cie = open_entry(start);
    cursor_fixed(&cie, 4);
    uint64_t version = cursor_fixed(&cie, 1);
    const unsigned char *augmentation = cie.at;
    while (cursor_fixed(&cie, 1) != 0)
        continue;
    fde->code_alignment = cursor_unsigned(&cie);
    fde->data_alignment = cursor_signed(&cie);
    fde->return_register = version == 1 ? cursor_fixed(&cie, 1) : cursor_unsigned(&cie);
    if (cie.overrun || (*augmentation && *augmentation != 'z'))
        return false;
    encodings->has_data = *augmentation == 'z';
    struct cursor data = cursor_take(&cie, encodings->has_data ? cursor_unsigned(&cie) : 0);
    for (; *augmentation; augmentation++) {
        if (*augmentation == 'R')
            encodings->address = (unsigned)cursor_fixed(&data, 1);
        else if (*augmentation == 'L')
            cursor_fixed(&data, 1);
        else if (*augmentation == 'P')
            read_encoded(&data, (unsigned)cursor_fixed(&data, 1));
        else if (*augmentation == 'S')
            fde->is_signal_frame = true;
    }
    fde->common_program = cie;
    return !cie.overrun && !data.overrun;
}

bool fde_find(const struct fde_table *table, uintptr_t address, struct fde *fde)
{
    int64_t wanted = (int64_t)(address - (uintptr_t)table->section);
    size_t low = 0, high = table->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (table->pairs[2 * middle] <= wanted)
            low = middle;
        else
            high = middle;
    }
    *fde = (struct fde){.function_start = (uintptr_t)(table->section + table->pairs[2 * low])};
    struct cursor entry = open_entry(table->section + table->pairs[2 * low + 1]);
    const unsigned char *pointer_place = entry.at;
    uint64_t cie_distance = cursor_fixed(&entry, 4);
    struct cie_encodings encodings = {DW_EH_PE_absptr, false};
    if (entry.overrun || !read_cie(pointer_place - cie_distance, fde, &encodings))
        return false;
    read_encoded(&entry, encodings.address);
    uint64_t function_size = read_encoded(&entry, encodings.address);
    if (encodings.has_data)
        cursor_take(&entry, cursor_unsigned(&entry));
    fde->program = entry;
    return !entry.overrun && address - fde->function_start < function_size;
}
