/* Another process's memory. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "analyzer/base/error.h"

struct remote {
    pid_t pid;
    pid_t thread; /* One that lives; the main thread may have left. */
    int memory;
};

bool remote_open(struct remote *remote, pid_t pid, struct error *error);
void remote_close(struct remote *remote);

/* These zero what they cannot read, and then return false. The second also reads what the process
 * has protected, and would read a device. */
bool remote_read(const struct remote *remote, uintptr_t address, void *into, size_t size);
bool remote_read_protected(const struct remote *remote, uintptr_t address, void *into, size_t size);

/* 0 if it cannot be read. */
uintptr_t remote_word(const struct remote *remote, uintptr_t address);

/* The name of a tracer of massline's that outlasts its command, to finish a thread's call. */
#define BACKGROUND_TRACER_NAME "massline-finish"

/* Words the failure, with `cause` as errno, of something that takes the right to trace. */
bool remote_refusal(pid_t pid, int cause, struct error *error);

/* It writes code as well. */
bool remote_write(const struct remote *remote, uintptr_t address, const void *bytes, size_t size);
