#pragma once

/* Hooks sbrk and brk, under --pages-as-heap. */
void break_calls_rebind(void);
