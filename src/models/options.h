/* The training options of nnembed_fit and nnembed_train. */
#ifndef NN_MODELS_OPTIONS_H
#define NN_MODELS_OPTIONS_H

#include "core/train/train.h"
#include "pg/options.h"

/*
 * Copied to job workers, which may run a newer library: it contains no pointer, and its layout must not
 * change.
 */
typedef struct NnFitOptions
{
	NnTrainOptions train;
	int sample_size; /* maximum training rows; 0 derives it from the dimensions */
} NnFitOptions;

/*
 * Parses the SQL arguments, and raises every error that does not depend on the data. `options` may be NULL.
 */
NnFitOptions nn_fit_options_parse(int dims, const char *method, Jsonb *options);

/* Raises an error unless `options` are valid for vectors of `in_dims` elements. */
void nn_fit_options_check_input_dims(const NnFitOptions *options, int in_dims);

/* Returns the static string that names `method` in SQL. */
const char *nn_model_get_method_name(NnMethod method);

#endif
