#include "preload/os/treap.h"

#include <stdbool.h>
#include <stddef.h>

struct treap_node *treap_up_to(struct treap_node *tree, uintptr_t key)
{
    struct treap_node *found = NULL;
    for (; tree; tree = tree->sides[tree->key <= key])
        if (tree->key <= key)
            found = tree;
    return found;
}

static uint64_t rank(const struct treap_node *node)
{
    uint64_t hash = node->key * 0x9E3779B97F4A7C15U;
    return (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U;
}

void treap_add(struct treap_node **tree, struct treap_node *node)
{
    while (*tree && rank(*tree) > rank(node))
        tree = &(*tree)->sides[(*tree)->key < node->key];
    struct treap_node *rest = *tree, **ends[2] = {&node->sides[0], &node->sides[1]};
    for (*tree = node; rest;) {
        bool side = rest->key > node->key;
        *ends[side] = rest;
        ends[side] = &rest->sides[!side];
        rest = *ends[side];
    }
    *ends[0] = *ends[1] = NULL;
}

void treap_remove(struct treap_node **tree, const struct treap_node *node)
{
    while (*tree != node)
        tree = &(*tree)->sides[(*tree)->key < node->key];
    struct treap_node *halves[2] = {node->sides[0], node->sides[1]};
    while (halves[0] && halves[1]) {
        bool side = rank(halves[1]) > rank(halves[0]);
        *tree = halves[side];
        tree = &halves[side]->sides[!side];
        halves[side] = *tree;
    }
    *tree = halves[0] ? halves[0] : halves[1];
}
