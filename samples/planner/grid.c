/* The C half of planner.py: the cheapest route across a square, going only right and down. */
#include <stdlib.h>

struct cell {
    double total;
    const struct cell *from;
};

static struct cell *make_grid(int side)
{
    struct cell *cells = calloc((size_t)side * (size_t)side, sizeof *cells);
    if (!cells)
        abort();
    return cells;
}

double cheapest_route(int side, double (*cost)(int x, int y))
{
    struct cell *cells = make_grid(side);
    for (int y = 0; y < side; y++) {
        for (int x = 0; x < side; x++) {
            struct cell *cell = &cells[y * side + x];
            cell->from = x > 0 ? cell - 1 : NULL;
            if (y > 0 && (!cell->from || cell[-side].total < cell->from->total))
                cell->from = cell - side;
            cell->total = cost(x, y) + (cell->from ? cell->from->total : 0);
        }
    }
    double total = cells[side * side - 1].total;
    free(cells);
    return total;
}
