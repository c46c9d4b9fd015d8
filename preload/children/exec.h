#pragma once

/* Hooks pidfd_spawn and pidfd_spawnp where libc has them. Programs probe for these with weak
 * symbols, so they cannot be exported. */
void exec_calls_rebind(void);
