"""Plan routes on a grid with A*: tuples, a heap, dictionaries and a generator."""
import heapq
import math

SIDE = 330


def neighbours(x, y):
    for dx, dy in ((1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, -1)):
        if 0 <= x + dx < SIDE and 0 <= y + dy < SIDE:
            yield (x + dx, y + dy), math.hypot(dx, dy) * (1 + (x * x * 7 + y * 13) % 11)


def route(start, goal):
    costs, waiting = {start: 0.0}, [(0.0, start)]
    while (cell := heapq.heappop(waiting)[1]) != goal:
        for other, step in neighbours(*cell):
            cost = costs[cell] + step
            if cost < costs.get(other, math.inf):
                costs[other] = cost
                heapq.heappush(waiting, (cost + math.dist(other, goal), other))
    return costs[goal]


print([round(route((i, 0), (SIDE - 1, SIDE - 1 - i)), 3) for i in range(3)])
