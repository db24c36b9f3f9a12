/* Keeps a reservoir sample of vectors, and trains a model on it. */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/base/reservoir.h"
#include "core/train/sample.h"
#include "models/sampler.h"
#include "pg/pg_env.h"
#include "pg/vector_arg.h"

/* XORed with the seed. Training uses the seed itself, and must not repeat the sampler's random numbers. */
#define SAMPLER_STREAM UINT64CONST(0x5A3C96E1D2B4870F)

NnSampler *
nn_sampler_create(const NnFitOptions *options, MemoryContext context)
{
	NnSampler *sampler = MemoryContextAlloc(context, sizeof(NnSampler));

	*sampler = (NnSampler){
	    .options = *options, .env = nn_pg_env_create(context), .rng = {options->train.seed ^ SAMPLER_STREAM}};
	return sampler;
}

static void
set_sample_dims(NnSampler *sampler, int dims)
{
	nn_fit_options_check_input_dims(&sampler->options, dims);
	sampler->sample.cols = dims;
	sampler->max_rows = sampler->options.sample_size > 0
	                        ? sampler->options.sample_size
	                        : nn_train_get_sample_size(sampler->options.train.method, dims);
}

/* Grows by doubling, since a GROUP BY may hold many small samples at once. */
static float *
append_row(NnSampler *sampler)
{
	NnMatrix *sample = &sampler->sample;

	if (sample->rows == sampler->allocated_rows)
	{
		int capacity = Min(Max(2 * sample->rows, 16), sampler->max_rows);
		size_t bytes = (size_t) capacity * sample->cols * sizeof(float);

		sample->values = nn_pg_realloc(sampler->env, sample->values, bytes);
		sampler->allocated_rows = capacity;
	}
	return nn_matrix_get_row(sample, sample->rows++);
}

/* Returns the row for the next vector, or NULL if that vector is not sampled. */
static float *
draw_sample_row(NnSampler *sampler)
{
	const NnReservoirSlot slot =
	    nn_reservoir_draw_slot(&sampler->rng, &sampler->rows_seen, sampler->max_rows, NN_RESERVOIR_APPEND);

	if (slot.is_growing)
		return append_row(sampler);
	return slot.index >= 0 ? nn_matrix_get_row(&sampler->sample, (int) slot.index) : NULL;
}

void
nn_sampler_add_vector(NnSampler *sampler, Datum value)
{
	NnVector vector = nn_vector_from_datum(value);

	if (sampler->rows_seen == 0)
		set_sample_dims(sampler, vector.dims);
	nn_vector_check_dims(vector, sampler->sample.cols);
	nn_vector_check_float4_range(vector);

	float *row = draw_sample_row(sampler);

	if (row != NULL)
		nn_sample_convert_row(vector, sampler->options.train.metric, row);
}

NnModel
nn_sampler_train_model(NnSampler *sampler, const NnEnv *env)
{
	NnArena result_arena = {.env = env};
	NnModel model;

	if (sampler->sample.rows < NN_TRAIN_MIN_ROWS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("too few rows to train a model"),
		        errdetail("Training needs at least %d vectors that are not NULL, and found %d.",
		                  NN_TRAIN_MIN_ROWS, sampler->sample.rows),
		        errhint("With GROUP BY, leave small groups out with WHERE or FILTER. HAVING applies only "
		                "after training."));
	nn_pg_check_status(nn_train_model(&result_arena, &sampler->sample, &sampler->options.train, &model),
	                   "train the model");
	sampler->env->free(sampler->env->callback_arg, sampler->sample.values);
	sampler->sample = (NnMatrix){0};
	return model;
}
