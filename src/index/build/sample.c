/* The build's first table scan: samples the vectors, and fits the preprocessor and the reducer. */
#include "postgres.h"

#include <float.h>

#include "utils/memutils.h"

#include "core/base/reservoir.h"
#include "core/ivf/sq_tuning.h"
#include "core/math/linalg.h"
#include "index/build/build.h"
#include "pg/compat.h"
#include "pg/vector_arg.h"

#define MIN_SAMPLE_ROWS 400
#define MAX_SAMPLE_ROWS 6000

void
nn_reservoir_init(NnReservoir *reservoir, int capacity, int cols)
{
	*reservoir = (NnReservoir){
	    .rows = {MemoryContextAllocHuge(CurrentMemoryContext, (size_t) capacity * cols * sizeof(float)), 0,
	             cols},
	    .tags = palloc(capacity * sizeof(uint64)),
	    .capacity = capacity};
}

void
nn_reservoir_free(NnReservoir *reservoir)
{
	if (reservoir->capacity > 0)
	{
		pfree(reservoir->rows.values);
		pfree(reservoir->tags);
	}
	*reservoir = (NnReservoir){0};
}

float *
nn_reservoir_next_slot(NnReservoir *reservoir, uint64 tag)
{
	Assert(reservoir->rows.rows == Min(reservoir->seen_count, reservoir->capacity));

	NnMatrix *rows = &reservoir->rows;
	const NnReservoirSlot slot = nn_reservoir_draw_slot(&reservoir->rng, &reservoir->seen_count,
	                                                    reservoir->capacity, NN_RESERVOIR_SHUFFLE);

	if (slot.index < 0)
		return NULL;
	if (slot.is_growing)
	{
		reservoir->tags[rows->rows] = reservoir->tags[slot.index];
		memmove(nn_matrix_get_row(rows, rows->rows++), nn_matrix_get_row(rows, (int) slot.index),
		        rows->cols * sizeof(float));
	}
	reservoir->tags[slot.index] = tag;
	return nn_matrix_get_row(rows, (int) slot.index);
}

static void
create_sample(NnBuildState *build, Datum first_vector)
{
	if (build->meta.dims == 0)
		build->meta.dims = nn_vector_from_datum(first_vector).dims;

	const double memory_capacity = NN_BUILD_MEMORY(0.5) / (double) (build->meta.dims * sizeof(float));

	nn_reservoir_init(&build->sample, (int) Max(MIN_SAMPLE_ROWS, Min(memory_capacity, MAX_SAMPLE_ROWS)),
	                  build->meta.dims);
}

/* Allocates the copy's values in the current memory context, the first time. */
static void
copy_unrounded_vector(NnVector vector, NnVector *copy)
{
	void *values =
	    copy->values != NULL ? unconstify(void *, copy->values) : palloc(vector.dims * sizeof(double));

	*copy = (NnVector){memcpy(values, vector.values, nn_vector_get_byte_size(vector)), vector.dims,
	                   vector.is_float8};
}

static void
sample_row(void *state, const NnBuildRow *tuple)
{
	NnBuildState *build = state;

	if (tuple->is_null || !tuple->is_alive)
		return;
	if (build->sample.capacity == 0)
		create_sample(build, tuple->value);
	build->toasted_count += VARATT_IS_EXTERNAL(DatumGetPointer(tuple->value)) ||
	                        VARATT_IS_COMPRESSED(DatumGetPointer(tuple->value));

	float *row = nn_reservoir_next_slot(&build->sample, nn_tid_to_tag(&tuple->locator.heap_tid));

	if (row == NULL)
		return;

	MemoryContext old_context = MemoryContextSwitchTo(build->row_context);
	const NnVector vector = nn_vector_from_datum_finite(tuple->value);

	nn_vector_check_dims(vector, build->meta.dims);
	if (build->meta.metric == NN_METRIC_COSINE)
		nn_vector_copy_direction(vector, row);
	else
		nn_vector_to_floats(vector, row);

	/* A double beyond the range of float has become infinite. */
	for (int i = 0; i < vector.dims; i++)
		row[i] = Max(-FLT_MAX, Min(FLT_MAX, row[i]));
	MemoryContextSwitchTo(old_context);

	const ptrdiff_t slot = (row - build->sample.rows.values) / vector.dims;

	if (slot < NN_UNROUNDED_SAMPLE_ROWS)
		copy_unrounded_vector(vector, &build->unrounded_sample[slot]);
	MemoryContextReset(build->row_context);
}

void
nn_build_sample_table(NnBuildState *build)
{
	nn_build_enter_phase(NN_PHASE_SAMPLE, 0);

	nn_build_scan_table(build, false, sample_row, build);
	build->vector_count = (double) build->sample.seen_count;
}

/* Copies the first rows of the sample to serve as calibration queries, in the order of their TIDs. */
static void
hold_out_queries(NnBuildState *build, int count)
{
	Assert(count <= NN_MAX_CALIBRATION_QUERIES && count <= build->sample.rows.rows);

	const NnReservoir *sample = &build->sample;
	NnMatrix queries = {palloc((size_t) count * sample->rows.cols * sizeof(float)), count, sample->rows.cols};
	NnKeyId order[NN_MAX_CALIBRATION_QUERIES];

	for (int i = 0; i < count; i++)
		order[i] = sample->tags[i] << 16 | i;
	nn_keyid_sort(order, count);
	for (int i = 0; i < count; i++)
	{
		build->query_tids[i] = order[i] >> 16;
		Assert(i == 0 || build->query_tids[i - 1] < build->query_tids[i]);
		memcpy(nn_matrix_get_row(&queries, i), nn_matrix_get_row(&sample->rows, (uint16) order[i]),
		       queries.cols * sizeof(float));
	}
	nn_build_check_status(
	    nn_calibration_prepare(&build->arena, &build->codebook.preprocessor, &queries, &build->ground_truth));
}

/*
 * Whether the vectors vary so much less than their rounding to single precision that the preprocessor, which
 * was fitted to the rounded sample, classifies all of them as outliers. None would be left to train the
 * lists.
 */
static bool
is_spread_below_rounding(const NnBuildState *build)
{
	const NnPreprocessor *preprocessor = &build->codebook.preprocessor;
	float *preprocessed = palloc(preprocessor->dims * sizeof(float));
	bool has_outlier = false;

	for (int i = 0; i < NN_UNROUNDED_SAMPLE_ROWS; i++)
	{
		const NnVector vector = build->unrounded_sample[i];

		if (vector.values == NULL ||
		    nn_preprocessor_apply(preprocessor, vector, preprocessed) == NN_PREPROCESS_ZERO_NORM)
			continue;
		if (!nn_preprocessor_is_outlier(preprocessor, preprocessed))
			return false;
		has_outlier = true;
	}
	return has_outlier;
}

/* Returns false if the sample has too few distinct vectors to train on. */
static bool
fit_preprocessor(NnBuildState *build)
{
	NnReservoir *sample = &build->sample;
	NnStatus status = nn_preprocessor_fit(&build->arena, build->meta.metric, &sample->rows, sample->tags,
	                                      &build->codebook.preprocessor);

	if (status == NN_TOO_FEW_ROWS)
		return false;
	nn_build_check_status(status);
	return sample->rows.rows >= MIN_SAMPLE_ROWS / 2 && !is_spread_below_rounding(build);
}

void
nn_build_train_reducer(NnBuildState *build, const NnModel *named_model)
{
	nn_build_enter_phase(NN_PHASE_TRAIN_REDUCER, 0);
	if (build->vector_count >= NN_MIN_ROWS_TO_TRAIN && fit_preprocessor(build))
	{
		const NnMatrix *sample = &build->sample.rows;
		const int query_count = Min(nn_calibration_get_query_count(sample->cols), sample->rows / 2);
		const NnMatrix training_rows = nn_matrix_slice_rows(sample, query_count, sample->rows - query_count);

		NnSampleKnn sample_knn;

		nn_build_check_status(nn_linalg_load_blas());
		nn_build_check_status(nn_sample_knn_compute(build->arena.env, &training_rows, &sample_knn));
		nn_sq_tune_parameters(&sample_knn, build->toasted_count > build->sample.seen_count / 2,
		                      &build->codebook.preprocessor);
		if (named_model != NULL)
			nn_build_check_status(nn_codebook_set_user_reducer(build->arena.env, &training_rows, named_model,
			                                                   &build->codebook));
		else
			nn_build_check_status(
			    nn_codebook_train_reducer(&build->arena, &sample_knn, build->vector_count, &build->codebook));
		hold_out_queries(build, query_count);
		build->meta.sq_bits = build->codebook.preprocessor.sq_bits;
		build->meta.trained = build->meta.dims_fixed = true;
	}
	else
		build->codebook.preprocessor = nn_preprocessor_make_identity(build->meta.metric, build->meta.dims);
	nn_reservoir_free(&build->sample);
}
