"""A route planner, half Python and half C. grid.c searches, and asks Python what each cell costs.
That remembers every answer, which takes more memory than the grid itself.

Usage: planner.py LIBGRID
"""
import ctypes
import sys

SIDE = 400
COST = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.c_int)


class Terrain:
    def __init__(self):
        self.known = {}

    def cost(self, x, y):
        height = (x * 7 + y * 13) % 10
        self.known[x, y] = {"height": height, "cost": 1 + height / 4}
        return self.known[x, y]["cost"]


def plan(grid, terrain):
    return grid.cheapest_route(SIDE, COST(terrain.cost))


def main():
    grid = ctypes.CDLL(sys.argv[1])
    grid.cheapest_route.restype = ctypes.c_double
    print(f"the cheapest route costs {plan(grid, Terrain())}")


main()
