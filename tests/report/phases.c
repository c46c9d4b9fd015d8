/* Three regions, one inside another, and a labelled snapshot. */
#include <massline.h>
#include <stdlib.h>

static void *volatile escape;

int main(void)
{
    massline_enter_region("load");
    escape = malloc(100);
    massline_enter_region("parse");
    escape = malloc(20);
    massline_leave_region();
    massline_leave_region();
    massline_snapshot("loaded");
    massline_enter_region("solve");
    free(escape = malloc(900));
    massline_leave_region();
    return 0;
}
