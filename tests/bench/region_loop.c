/* Usage: region_loop visits|inside|outside ROUNDS */
#include <stdlib.h>
#include <string.h>

#include "massline.h"

static void *volatile block;

int main(int argc, char **argv)
{
    long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (rounds > 0 && strcmp(argv[1], "visits") == 0) {
        for (long round = 0; round < rounds; round++) {
            massline_enter_region("control_step");
            massline_leave_region();
        }
    } else if (rounds > 0) {
        massline_enter_region("control_step");
        if (strcmp(argv[1], "outside") == 0)
            massline_leave_region();
        for (long round = 0; round < rounds; round++) {
            block = malloc(64);
            free(block);
        }
    }
    return rounds > 0 ? 0 : 2;
}
