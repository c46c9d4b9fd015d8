/* Compressed debug sections. libdw would inflate them with zlib, at a third of the speed, and
 * libc's alone would then take longer than many a program runs. */
#pragma once

#include "analyzer/symbols/elf_file.h"

/* Inflates those that are compressed with zlib. On any failure it leaves a section to libdw. */
void inflate_sections(struct elf_file *file, Elf_Scn *const *sections, size_t section_count);
