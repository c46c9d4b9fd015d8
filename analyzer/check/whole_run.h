/* The whole run that `check --whole-run` judges, and whether it can. */
#pragma once

#include "analyzer/check/subject.h"
#include "analyzer/model/figure.h"
#include "analyzer/whole_run/files.h"

/* Joins the runs of these files, which end with NULL. Fills in the notes of `checked`, which has no
 * subject. Close both in any case. */
bool checked_open_run(struct checked *checked, struct run_files *files, char *const *paths,
                      struct error *error);

/* What is resident of the private mappings of all processes that have files, but no more than the
 * run's highest resident total. */
int64_t whole_run_private_mappings(const struct run_files *files,
                                   const struct selectors *selectors);

/* The highest total of that kind. */
struct figure whole_run_figure(const struct whole_run *run, enum holding_kind kind);
