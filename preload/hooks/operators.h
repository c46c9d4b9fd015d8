/* C++'s operator new and operator delete, in all their forms. */
#pragma once

/* Finds the next definition of each, and decides which may go straight to the allocator. */
void operators_resolve(void);
