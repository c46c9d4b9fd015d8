/* Usage: graph_heap BLOCKS [shuffled]. A doubly linked list of blocks of 100 bytes, for the cost of
 * the leak check. Shuffled, each step along it misses the caches. It then prints its id, and waits
 * for the end of its input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
    struct node *next, *previous;
};

struct node *volatile head;

int main(int count, char **words)
{
    size_t blocks = count > 1 ? strtoul(words[1], NULL, 10) : 1;
    struct node **nodes = calloc(blocks, sizeof(struct node *));
    unsigned seed = 1;
    for (size_t i = 0; i < blocks; i++) {
        size_t place = count > 2 ? (size_t)rand_r(&seed) % (i + 1) : i;
        nodes[i] = nodes[place];
        nodes[place] = memset(malloc(100), 'x', 100);
    }
    for (size_t i = 0; i < blocks; i++) {
        nodes[i]->next = nodes[(i + 1) % blocks];
        nodes[i]->previous = nodes[(i + blocks - 1) % blocks];
    }
    head = nodes[0];
    free(nodes);
    printf("%d\n", getpid());
    fflush(stdout);
    return getchar() != EOF;
}
