/*
 * A backend-local LRU cache of deserialized models. Each result is valid until the next call of any of these
 * functions.
 */
#ifndef NN_MODELS_CACHE_H
#define NN_MODELS_CACHE_H

#include "access/htup.h"

#include "models/reducer.h"

typedef struct NnCachedModel
{
	NnDigest digest;
	NnModel model;
	float *scratch; /* for nn_model_apply */
} NnCachedModel;

/* Returns the model in `reducer`, which may be toasted. Raises an error if it is corrupted. */
const NnCachedModel *nn_model_cache_get_by_value(Datum reducer);

/* Returns the model that nn_catalog_get_model would, and raises the same errors. */
const NnCachedModel *nn_model_cache_get_by_name(const text *name);

/* Returns the model whose text form is the body of `function`, a pg_proc tuple, or raises an error. */
const NnCachedModel *nn_model_cache_get_by_function(HeapTuple function);

/* Returns NULL unless the model is cached. `digest` must come from an earlier result, never from a user. */
const NnCachedModel *nn_model_cache_find_by_digest(const NnDigest *digest);

#endif
