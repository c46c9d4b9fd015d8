/* Figures that can be worked out by hand. SCALE is its argument, 1 by default.
 *
 *   function     calls  at the peak    at exit
 *   build_tree       7  7,000          0           (recursive)
 *   load_table       1  SCALE x 5,000  0
 *   copy_name        1  6              6           (through strdup)
 *   grow_buffer      3  400            400         (realloc)
 *   scribble       100  0              0           (all temporary)
 */
#include <stdlib.h>
#include <string.h>

struct node {
    struct node *left, *right;
    char padding[1000 - 2 * sizeof(void *)];
};

static void *volatile escape;

static struct node *build_tree(int depth)
{
    struct node *node = calloc(1, sizeof *node);
    if (depth > 1) {
        node->left = build_tree(depth - 1);
        node->right = build_tree(depth - 1);
    }
    return node;
}

static void free_tree(struct node *node)
{
    if (node) {
        free_tree(node->left);
        free_tree(node->right);
        free(node);
    }
}

static void *load_table(size_t size)
{
    return malloc(size);
}

static void copy_name(const char *name)
{
    escape = strdup(name);
}

static void grow_buffer(void)
{
    void *buffer = NULL;
    for (size_t size = 100; size <= 400; size *= 2)
        escape = buffer = realloc(buffer, size);
}

static void scribble(void)
{
    for (int i = 0; i < 100; i++)
        free(escape = malloc(32));
}

int main(int argc, char **argv)
{
    scribble();
    copy_name("hello");
    grow_buffer();
    struct node *tree = build_tree(3);
    void *table = load_table(5000 * (argc > 1 ? strtoul(argv[1], NULL, 10) : 1));
    free_tree(tree);
    free(table);
    return 0;
}
