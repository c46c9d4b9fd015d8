#include "analyzer/inspection/capturing.h"

enum { WINDOW_BYTES = 32 << 10 };

const void *window_at(struct window *window, uintptr_t address, size_t size)
{
    if (!range_holds(window->range, address) || window->range.end - address < size) {
        const struct mapping *mapping = mapping_at(&window->capture->mappings, address);
        if (!mapping || !mapping->is_readable || mapping->is_device ||
            mapping->range.end - address < size)
            return NULL;
        size_t length = mapping->range.end - address < WINDOW_BYTES ? mapping->range.end - address
                                                                    : WINDOW_BYTES;
        window->bytes = window->bytes ? window->bytes : xmalloc(WINDOW_BYTES);
        window->range = (struct address_range){address, address + length};
        remote_read(&window->capture->remote, address, window->bytes, length);
    }
    return window->bytes + (address - window->range.start);
}
