/* The bytes that all the processes of a run have lost. */
#pragma once

#include "analyzer/check/subject.h"
#include "analyzer/model/figure.h"

struct losses {
    struct figure figure;
    /* The process that lost most, which takes the blame. Zeroed if that is the one that was given.
     */
    struct subject worst;
    char *worst_path;
};

/* `given` has had the suppressions applied. If it is its run's first process, the others' files
 * are read too, and `checked` gets a note for each that matters. Close the losses in any case. */
bool losses_add_up(struct losses *losses, struct checked *checked, const struct subject *given,
                   const struct option_list *suppressions, struct error *error);
void losses_close(struct losses *losses);
