/* What the kernel tells of any process, profiled or not. Each fails once the process has gone. */
#pragma once

#include <sys/types.h>

#include "analyzer/model/profile.h"

enum { KERNEL_TEXT_SIZE = 4096 };

/* Reads the start of a small file. */
bool kernel_text_read(const char *path, char text[KERNEL_TEXT_SIZE]);
/* The number after the key that starts a line; or UNMEASURED. */
int64_t kernel_text_number(const char *text, const char *key);

struct process_state {
    pid_t parent_pid;
    int64_t threads;
    bool has_ended, has_called_exec;
    char name[16];
};

bool process_read_state(pid_t pid, struct process_state *state);

/* The title that it has set, in either way, or else its program's name. The caller frees it. */
char *process_title(pid_t pid, const struct process_state *state);

/* Each page is divided among the processes that map it. */
struct shared_memory {
    int64_t bytes;
    double anonymous_share, file_share; /* Of its RSS of that kind. */
};

/* This walks the process's page tables. A child of vfork has nothing: it is all its parent's. */
bool process_read_pss(pid_t pid, const struct process_state *state, struct shared_memory *memory);
