/* An index's reloptions and operator class. */
#ifndef NN_INDEX_STORAGE_OPTIONS_H
#define NN_INDEX_STORAGE_OPTIONS_H

#include "fmgr.h"
#include "utils/rel.h"

#include "core/math/distance.h"

/* Registers the reloptions. Call it once, from _PG_init. */
void nn_index_options_init(void);

/* The amoptions callback. Ignores pgvector's options, with a notice if `validate` is set. */
bytea *nn_amoptions(Datum options, bool validate);

/* The `model` option, or NULL if it is not set. The string belongs to the relcache entry. */
const char *nn_index_get_model_option(Relation index);

/* The `dimensions` option, or 0 if it is not set. */
int nn_index_get_dimensions_option(Relation index);

/* The recall for a search: nnembed.recall if it is set, else the `recall` option, else the default. */
double nn_index_get_recall(Relation index);

/* The metric of the index's operator class. Raises an error if the class has no distance operator. */
NnMetric nn_index_get_metric(Relation index);

/*
 * For a pgvector column, the function of pgvector's distance operator, allocated in the current memory
 * context. It sums in single precision, and rows must be sorted by its value. NULL for an array column, whose
 * operators are nn_distance_compute_checked.
 */
FmgrInfo *nn_index_get_pgvector_operator(Relation index, NnMetric metric);

#endif
