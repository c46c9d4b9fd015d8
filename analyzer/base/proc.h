/* What /proc says of another process. */
#pragma once

#include <sys/types.h>

/* The path of one of its files, such as "status" or "maps". Once the main thread has left, only
 * the other threads' folders still describe the process's memory. The caller frees it. */
char *proc_path(pid_t pid, const char *name);

/* The thread whose folder that is. */
pid_t proc_living_thread(pid_t pid);

/* The text of a small file of the thread's; empty if it cannot be read. The caller frees it. */
char *proc_text(pid_t thread, const char *name);

/* The number after "KEY:", with any spaces between, at the start of a line; or -1. */
double proc_field(const char *text, const char *key);
long proc_status_number(pid_t thread, const char *key);

/* As ps shows it: 'R', 'S', 'T', 'Z' and so on; 'X' if the thread has gone. */
char proc_state(pid_t thread);

typedef void thread_visitor(pid_t thread, void *context);
void proc_visit_threads(pid_t pid, thread_visitor *visit, void *context);
