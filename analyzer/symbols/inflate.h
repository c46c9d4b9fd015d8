/* Compressed debug sections. libdw would inflate them with zlib, at a third of the speed, and
 * libc's alone would then take longer than many a program runs. Before elfutils 0.189 it does not
 * know zstd at all. */
#pragma once

#include "analyzer/symbols/elf_file.h"

/* On any failure it leaves a section to libdw. */
void inflate_sections(struct elf_file *file, Elf_Scn *const *sections, size_t section_count);
