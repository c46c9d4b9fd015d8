/* What /proc says of another process. */
#pragma once

#include <sys/types.h>

#include "analyzer/model/profile.h"

/* The path of one of its files, such as "status" or "maps". Once the main thread has left, only
 * the other threads' folders still describe the process's memory. The caller frees it. */
char *proc_path(pid_t pid, const char *name);

/* The thread whose folder in /proc is used by proc_path. */
pid_t proc_living_thread(pid_t pid);

/* The text of a small file of the thread's; empty if it cannot be read. The caller frees it. */
char *proc_text(pid_t thread, const char *name);

/* The number after "KEY:", with any spaces between, at the start of a line; or -1. */
double proc_field(const char *text, const char *key);
long proc_status_number(pid_t thread, const char *key);

/* As ps shows it: 'R', 'S', 'T', 'Z' and so on; 'X' if the thread has gone. */
char proc_state(pid_t thread);

/* The child that runs in the thread's memory while the thread waits for it; or 0. */
pid_t proc_vfork_child(pid_t thread);

typedef void thread_visitor(pid_t thread, void *context);
void proc_visit_threads(pid_t pid, thread_visitor *visit, void *context);

/* What the kernel tells of any process, profiled or not. Each fails once the process has gone. */

enum { KERNEL_TEXT_SIZE = 4096 };

/* Reads the start of a small file. */
bool kernel_text_read(const char *path, char text[KERNEL_TEXT_SIZE]);
/* The number after the key that starts a line; or UNMEASURED. */
int64_t kernel_text_number(const char *text, const char *key);

struct process_state {
    pid_t parent_pid;
    int64_t threads;
    int64_t start_ticks;           /* Clock ticks from the boot to its start. */
    int processor;                 /* On which it last ran. */
    char letter;                   /* As from proc_state. */
    int64_t faults, reaped_faults; /* Its own, and those of all the children that it has reaped. */
    bool has_ended, has_called_exec;
    bool is_silent; /* It blocks all signals, and its end will send none to its parent. */
    char name[16];
};

/* It takes a thread too. */
bool process_read_state(pid_t pid, struct process_state *state);

/* The same, but with the faults of all its threads. */
bool process_read_totals(pid_t pid, struct process_state *state);

/* The title that it has set, in either way, or else its program's name. The caller frees it. */
char *process_title(pid_t pid, const struct process_state *state);

/* Each page is divided among the processes that map it. */
struct shared_memory {
    int64_t bytes;
    double anonymous_share, file_share; /* Of its RSS of that kind. */
    int64_t private_bytes;
};

/* This walks the process's page tables. A child of vfork has nothing: it is all its parent's. */
bool process_read_pss(pid_t pid, const struct process_state *state, struct shared_memory *memory);
