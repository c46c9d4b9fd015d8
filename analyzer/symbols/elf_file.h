/* An ELF file, mapped for its names. It holds no descriptor: a program may have more plug-ins than
 * a process may have open files. The mapping is a private one, which may be written to. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "analyzer/base/array.h"

struct elf_file {
    char *path;
    char *build_id; /* Lower-case hex, or NULL. */
    /* The file into which dwz moved what this one shares with others, and its ID; or NULL. */
    char *shared_path, *shared_id;
    struct stat status;
    Elf *elf;
    Dwarf *dwarf;
    int descriptor;
    ARRAY(void *) inflated_sections;
};

/* NULL unless the path leads to a regular file in ELF format. */
struct elf_file *elf_file_open(const char *path);
void elf_file_close(struct elf_file *file);

/* Gives up the descriptor. elf_file_dwarf() must come first, if at all. */
void elf_file_detach(struct elf_file *file);

/* True if the mapped file has been written to since it was opened. Deleting it does no harm. */
bool elf_file_overwritten(const struct elf_file *file);

/* NULL if the file has no such section, or one without contents. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);

bool elf_file_has_dwarf(const struct elf_file *file);

/* Makes libdw take the section, which may be NULL, for absent. */
void elf_file_hide_section(Elf_Scn *section);

/* Returns the debug information, which the file owns, or NULL. */
Dwarf *elf_file_dwarf(struct elf_file *file);

/* Compressed debug sections. libdw would inflate them with zlib, at a third of the speed, and
 * libc's alone would then take longer than many a program runs. Before elfutils 0.189 it does not
 * know zstd at all. */

/* On any failure it leaves a section to libdw. */
void inflate_sections(struct elf_file *file, Elf_Scn *const *sections, size_t section_count);
