/* Tells a loaded file from another that has since taken its name. */
#pragma once

#include <stdint.h>

/* The inode of the file whose mapping starts at the address; 0 if that cannot be found out. */
uint64_t mapped_inode(uintptr_t start);
