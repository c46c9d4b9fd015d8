/* A search tree, balanced by a hash of the key. Its nodes lie in the caller's own items.
 * Keys are distinct, and the caller sees to locking. */
#pragma once

#include <stdint.h>

struct treap_node {
    struct treap_node *sides[2];
    uintptr_t key;
};

/* The last whose key is no greater, or NULL. */
struct treap_node *treap_up_to(struct treap_node *tree, uintptr_t key);
void treap_add(struct treap_node **tree, struct treap_node *node);
void treap_remove(struct treap_node **tree, const struct treap_node *node);
