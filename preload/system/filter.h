/* Runs a seccomp filter as the kernel would, to learn what it would do to a call. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>

/* Returns the action, without its data. A program that the kernel would refuse kills. */
uint32_t filter_run(const struct sock_filter *program, unsigned length,
                    const struct seccomp_data *call);
