/* Stops all threads of a process, each at a place that suits the caller. */
#pragma once

#include "analyzer/base/array.h"
#include "analyzer/base/id_map.h"
#include "analyzer/proc/remote.h"
#include "analyzer/tracing/tracee.h"

struct halt {
    /* The caller sets these. */
    pid_t pid;
    pid_t waiting_thread; /* One that is known to stay still, and is left alone; or 0. */
    struct address_range libc;
    bool (*must_go_on)(const struct tracee *tracee, void *context);
    void *context;
    const char *unsuitable; /* Words where such a thread is: "inside the allocator". */
    /* A thread cannot stop while it waits for a vfork child. The child has its stack, registers and
     * thread pointer, so for one who only reads, that will do in its place. */
    bool takes_stand_ins;

    ARRAY(struct tracee) threads; /* Some may have gone. */
    struct id_map known;
    int refusal;
    bool has_met_stand_in;
};

/* It may be repeated with another `must_go_on`. Call halt_end whether or not it fails. */
bool halt_begin(struct halt *halt, struct error *error);
void halt_end(struct halt *halt);
