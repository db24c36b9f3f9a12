/*
 * Trains the reducer, and reduces and encodes vectors.
 *
 * An entry's key estimates its squared distance from the query. Let t be the reduced query and c the list's
 * centroid, both minus the top-level centroid, and r the reduced vector's residual from c:
 *
 *   |t - c - r|^2 = |t - c|^2 + (|r|^2 + 2 c.r) - 2 t.r
 *
 * The coarse quantizer gives the first term, the entry stores the second, and its RaBitQ code estimates the
 * third. So a query is quantized once per top-level cluster, and list pages need no centroid. Since -2 q.x =
 * |q - x|^2 - |x|^2 - |q|^2, inner product differs only in the bias that each entry adds.
 */
#include "core/ivf/codebook.h"

#include <math.h>

#include "core/ivf/code_config.h"
#include "core/ivf/projection.h"
#include "core/math/linalg.h"
#include "core/math/pca.h"

#define SEED 1
#define MAX_COMPONENTS 512
#define INITIAL_COMPONENTS 96

/* Limits a backend's copy of the reducer to a few MB. */
#define MAX_WEIGHTS (1 << 21)

#define MAX_USER_CODE_BITS 384
#define SCALE_SAMPLE_SIZE 512
#define MAX_REDUCED_MAGNITUDE 1e12F

/*
 * A list's estimates are lowered by ESTIMATE_BIAS * |t - c|, about half a standard deviation of their error,
 * so that less accurate estimates are refined earlier. The data that the value was chosen on is not recorded.
 * Without it, on the data sets of stop_rule.c, recall changed by at most 0.002 and the SQ codes read by at
 * most 3%. It remains because stored thresholds were fitted to estimates that include it; see
 * NN_STOP_RULE_VERSION.
 */
#define ESTIMATE_BIAS 0.3F

/* Randomly rotates the outputs, which equalizes their variances, and multiplies them by `scale`. */
static NnStatus
rotate_outputs(NnArena *scratch, NnModel *model, double scale)
{
	const size_t size = (size_t) model->out_dims * model->out_dims;
	NnMatrix rotation = {NN_NEW(scratch, float, size), model->out_dims, model->out_dims};

	if (scratch->failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_linalg_generate_rotation(scratch->env, SEED, &rotation));
	for (size_t i = 0; i < size; i++)
		rotation.values[i] = (float) (rotation.values[i] * scale);
	return nn_model_transform_outputs(scratch->env, model, &rotation);
}

static NnStatus
train_reducer(NnArena *result_arena, NnArena *scratch, const NnSampleKnn *sample_knn, double table_row_count,
              NnCodebook *codebook)
{
	const NnMatrix *sample = sample_knn->sample;
	const int max_component_count =
	    NN_MIN(sample->cols, NN_MIN(MAX_COMPONENTS, MAX_WEIGHTS / sample->cols / NN_LANES * NN_LANES));
	NnPca pca;
	NnCodeConfig config;

	/* In high dimensions the time grows with the components, so fit all only if a few are not enough. */
	for (int component_count = sample->cols > NN_EIGEN_MAX_SIZE
	                               ? NN_MIN(INITIAL_COMPONENTS, max_component_count)
	                               : max_component_count;
	     ; component_count = max_component_count)
	{
		NN_TRY(nn_pca_fit(scratch, sample, component_count, SEED, &pca));
		NN_TRY(
		    nn_code_config_choose(result_arena->env, sample_knn, &pca.components, table_row_count, &config));
		if (component_count == max_component_count || config.dims <= component_count / 2)
			break;
	}
	pca.components.rows = config.dims;
	codebook->format = nn_rabitq_make_format(config.dims, config.bits);
	NN_TRY(nn_projection_create(result_arena, &pca.components, &codebook->reducer));
	return rotate_outputs(scratch, &codebook->reducer, 1);
}

NnStatus
nn_codebook_train_reducer(NnArena *result_arena, const NnSampleKnn *sample_knn, double table_row_count,
                          NnCodebook *codebook)
{
	NnArena scratch = {.env = result_arena->env};
	NnStatus status = train_reducer(result_arena, &scratch, sample_knn, table_row_count, codebook);

	nn_arena_free(&scratch);
	return status;
}

/* Allocates `outputs` in `scratch`, and fills it with the reducer's outputs. */
static NnStatus
apply_reducer(NnArena *scratch, const NnCodebook *codebook, const NnMatrix *preprocessed, NnMatrix *outputs)
{
	const size_t row_count = preprocessed->rows;
	NnMatrix inputs = *preprocessed;

	*outputs = (NnMatrix){NN_NEW(scratch, float, row_count * codebook->reducer.out_dims), inputs.rows,
	                      codebook->reducer.out_dims};
	if (codebook->is_user_supplied)
		inputs.values = NN_NEW(scratch, float, row_count *inputs.cols);
	if (scratch->failed)
		return NN_NO_MEMORY;
	for (int row = 0; codebook->is_user_supplied && row < inputs.rows; row++)
		nn_preprocessor_invert(&codebook->preprocessor, nn_matrix_get_row(preprocessed, row),
		                       nn_matrix_get_row(&inputs, row));
	return nn_model_apply_batch(scratch->env, &codebook->reducer, &inputs, outputs);
}

/* Measures the scale of a matrix's rows, independently of their mean. */
static double
sum_consecutive_sq_dists(const NnMatrix *rows)
{
	const int count = (rows->rows - 1) * rows->cols;

	return nn_kernels.squared_l2((NnVector){rows->values, count, false},
	                             (NnVector){nn_matrix_get_row(rows, 1), count, false});
}

NnStatus
nn_codebook_set_user_reducer(const NnEnv *env, const NnMatrix *sample, const NnModel *model,
                             NnCodebook *codebook)
{
	NN_ASSERT(model->in_dims == sample->cols && model->out_dims <= NN_MAX_CODE_DIMS);

	NnArena scratch = {.env = env};
	NnMatrix subsample = nn_matrix_slice_rows(sample, 0, NN_MIN(SCALE_SAMPLE_SIZE, sample->rows));
	NnMatrix reduced;
	int bits = 8;

	while (bits > 1 && bits * model->out_dims > MAX_USER_CODE_BITS)
		bits /= 2;
	codebook->format = nn_rabitq_make_format(model->out_dims, bits);
	codebook->reducer = *model;
	codebook->is_user_supplied = true;

	NnStatus status = apply_reducer(&scratch, codebook, &subsample, &reduced);

	if (status == NN_OK)
	{
		double scale = sqrt(sum_consecutive_sq_dists(&subsample) / sum_consecutive_sq_dists(&reduced));

		status = rotate_outputs(&scratch, &codebook->reducer, scale > 1e-30 && scale < 1e30 ? scale : 1);
	}
	nn_arena_free(&scratch);
	return status;
}

static double
compute_residual_sq_norm(const NnCodebook *codebook, const float *preprocessed, const float *reduced)
{
	if (codebook->is_user_supplied)
		return 0;
	return nn_dot(preprocessed, preprocessed, codebook->preprocessor.dims) -
	       nn_dot(reduced, reduced, codebook->reducer.out_dims);
}

/*
 * Clips and pads the reducer's outputs into `reduced`, which may be the same array, and appends the bias.
 * Returns the squared norm that the reducer loses.
 */
static double
finish_reduced_vector(const NnCodebook *codebook, const float *preprocessed, const float *outputs,
                      float *reduced)
{
	const NnPreprocessor *preprocessor = &codebook->preprocessor;
	const int dims = nn_rabitq_get_dims(codebook->format);

	for (int i = 0; i < codebook->reducer.out_dims; i++)
		reduced[i] = NN_MAX(-MAX_REDUCED_MAGNITUDE, NN_MIN(MAX_REDUCED_MAGNITUDE, outputs[i]));
	for (int i = codebook->reducer.out_dims; i < dims; i++)
		reduced[i] = 0;

	const double residual_sq_norm = compute_residual_sq_norm(codebook, preprocessed, reduced);
	const double bias = preprocessor->metric == NN_METRIC_INNER_PRODUCT
	                        ? residual_sq_norm - nn_dot(preprocessed, preprocessed, preprocessor->dims) +
	                              nn_preprocessor_compute_bias(preprocessor, preprocessed)
	                        : NN_RESIDUAL_SQ_NORM_WEIGHT * residual_sq_norm;

	reduced[dims] = (float) NN_MAX(-1e30, NN_MIN(1e30, bias));
	return residual_sq_norm;
}

size_t
nn_codebook_scratch_float_count(const NnCodebook *codebook)
{
	return codebook->preprocessor.dims + nn_model_count_scratch_floats(&codebook->reducer);
}

double
nn_codebook_reduce_vector(const NnCodebook *codebook, const float *preprocessed, float *scratch,
                          float *reduced)
{
	NnVector input = {preprocessed, codebook->preprocessor.dims, false};
	float *original = scratch + nn_model_count_scratch_floats(&codebook->reducer);

	if (codebook->is_user_supplied)
	{
		nn_preprocessor_invert(&codebook->preprocessor, preprocessed, original);
		input.values = original;
	}
	nn_model_apply(&codebook->reducer, input, scratch, reduced);
	return finish_reduced_vector(codebook, preprocessed, reduced, reduced);
}

NnStatus
nn_codebook_reduce_batch(const NnEnv *env, const NnCodebook *codebook, const NnMatrix *preprocessed,
                         const NnMatrix *reduced)
{
	NN_ASSERT(preprocessed->cols == codebook->preprocessor.dims);
	NN_ASSERT(reduced->cols == nn_codebook_reduced_float_count(codebook) &&
	          reduced->rows >= preprocessed->rows);

	NnArena scratch = {.env = env};
	NnMatrix outputs;
	NnStatus status = apply_reducer(&scratch, codebook, preprocessed, &outputs);

	for (int row = 0; status == NN_OK && row < preprocessed->rows; row++)
		finish_reduced_vector(codebook, nn_matrix_get_row(preprocessed, row),
		                      nn_matrix_get_row(&outputs, row), nn_matrix_get_row(reduced, row));
	nn_arena_free(&scratch);
	return status;
}

void
nn_codebook_encode_vector(const NnCodebook *codebook, const NnProbe *assignment, const float *reduced,
                          uint32_t sq_id, uint32_t *entry)
{
	NN_ASSERT(codebook->coarse_quantizer.dims == nn_rabitq_get_dims(codebook->format));
	NN_ASSERT(assignment->cluster >= 0 && assignment->cluster < codebook->coarse_quantizer.cluster_count);

	const int dims = codebook->coarse_quantizer.dims;
	const float *cluster_centroid =
	    codebook->coarse_quantizer.centroids + (size_t) assignment->cluster * dims;
	NnCodeFactors *factors = nn_rabitq_get_factors(codebook->format, entry);
	float list_centroid[NN_MAX_CODE_DIMS];
	float residual[NN_MAX_CODE_DIMS];
	float decoded[NN_MAX_CODE_DIMS];

	nn_coarse_decode_centroid(&codebook->coarse_quantizer, assignment->list, list_centroid);
	for (int i = 0; i < dims; i++)
		residual[i] = reduced[i] - cluster_centroid[i] - list_centroid[i];
	nn_rabitq_encode(codebook->format, residual, entry, decoded);
	factors->offset =
	    (float) (nn_dot(residual, residual, dims) + 2 * nn_dot(list_centroid, decoded, dims) + reduced[dims]);
	factors->sq_id = sq_id;
}

NnCodeQuery
nn_codebook_make_query(const NnCodebook *codebook, const NnProbe *probe)
{
	NnCodeQuery query = nn_rabitq_make_query(codebook->format, probe->residual, probe->sq_dist);

	query.bias -= ESTIMATE_BIAS * sqrtf(NN_MAX(0, probe->sq_dist));
	return query;
}
