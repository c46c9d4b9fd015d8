/* Looks at a program before it runs. Safe between vfork and exec. */
#pragma once

#include <elf.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum program_obstacle {
    PROGRAM_FINE, /* Or unreadable: exec will have the last word. */
    PROGRAM_STATIC,
    PROGRAM_SET_ID,
    PROGRAM_CAPABLE, /* It gains capabilities from its file. */
    PROGRAM_FOREIGN, /* 32-bit, or for another processor or C library. */
    PROGRAM_SANITIZED,
};

/* What would keep the preload out of the program, or out of a script's interpreter. */
enum program_obstacle program_inspect(const char *path);

/* Finds a program as execvp would. `search_path` may be NULL. Returns 0 or an errno. */
int program_find(const char *name, const char *search_path, char path[PATH_MAX]);

/* A file, mapped for reading. Nothing that it says of itself is trusted. */
struct elf_image {
    const char *bytes;
    uint64_t size;
    const Elf64_Phdr *segments;
    unsigned segment_count;
};

/* False unless it is a plain file that can be read. It need not be an ELF file. */
bool elf_image_open(struct elf_image *image, const char *path, struct stat *status);
void elf_image_close(const struct elf_image *image);

/* The contents of the first section of this name, or NULL. */
const char *elf_image_section(const struct elf_image *image, const char *name, uint64_t *size);
