/* Prints how many cuts a recording has had. With a second argument it first makes the recording
 * like one of months: its free cuts are spent, and its epochs lie far apart. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "recording.h"

int main(int argc, char **argv)
{
    struct rec_header *header =
        mmap(NULL, sizeof *header, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    if (argc > 2) {
        header->cut_count += 1000;
        header->resolution = 1;
    }
    printf("%u\n", header->cut_count);
    return 0;
}
