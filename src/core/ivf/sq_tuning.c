/*
 * Tunes SQ codes by comparing their estimates with the exact distances between neighbors in a sample.
 *
 * Quantization errors are usually isotropic, but in data such as smooth images they correlate with the
 * differences between vectors. In tight, well-separated clusters, even small errors exceed the distances
 * between neighbors.
 */
#include "core/ivf/sq_tuning.h"

#include <math.h>

#include "core/math/topk.h"
#include "core/quant/sq_code.h"

#define PAIR_COUNT (NN_SAMPLE_KNN_QUERY_COUNT * NN_SAMPLE_KNN_K)

/* The error margin is fitted so that it leaves 0.5% of the distances overestimated. */
#define MAX_OVERESTIMATE_COUNT (PAIR_COUNT / 200)

/* 8 bits are worth their space if 4 bits would re-rank more than this multiple of k tuples. */
#define MAX_RERANK_FACTOR 3

/*
 * Sets sq_error_margin for the current sq_bits. Returns the multiple of k tuples that a search will re-rank.
 */
static double
fit_error_margin(const NnSampleKnn *sample_knn, NnPreprocessor *preprocessor)
{
	NnPreprocessor identity = nn_preprocessor_make_identity(NN_METRIC_L2, preprocessor->dims);
	const NnSqFormat format = nn_sq_make_format(preprocessor->dims, preprocessor->sq_bits);
	float storage[(sizeof(NnSqCode) + NN_MAX_DIMS + NN_SQ_OVERREAD_BYTES) / sizeof(float)] = {0};
	NnSqCode *sq_code = (NnSqCode *) storage;
	NnKeyId relative_gaps[PAIR_COUNT];
	double mean_relative_error = 0;

	identity.sq_bits = preprocessor->sq_bits;
	for (int q = 0; q < NN_SAMPLE_KNN_QUERY_COUNT; q++)
	{
		int8_t values[2 * (NN_MAX_DIMS + 4 * NN_PACKED_ALIGNMENT)] = {0};
		NnSqQuery query = nn_sq_make_query(&identity, nn_sample_knn_get_query(sample_knn, q), values);

		query.error_margin = 0;
		for (int i = 0; i < NN_SAMPLE_KNN_K; i++)
		{
			const NnVector neighbor = nn_sample_knn_get_neighbor(sample_knn, q, i);
			const double distance =
			    sqrt(nn_kernels.squared_l2(nn_sample_knn_get_query(sample_knn, q), neighbor));

			nn_sq_encode(format, neighbor.values, NN_PREPROCESS_OK, sq_code);

			const double error_norm = hypot(sq_code->error_norm, query.residual.error_norm);
			const int pair = q * NN_SAMPLE_KNN_K + i;

			/* An estimate near zero is inaccurate, but such a candidate is always re-ranked. */
			relative_gaps[pair] =
			    nn_keyid_pack(distance > error_norm
			                      ? (float) ((distance - nn_sq_estimate_key(&query, sq_code)) / error_norm)
			                      : 0,
			                  pair);
			mean_relative_error += distance > 0 ? fmin(10, error_norm / distance) / PAIR_COUNT : 0;
		}
	}
	nn_keyid_sort(relative_gaps, PAIR_COUNT);
	preprocessor->sq_error_margin = fmin(1, fmax(nn_sq_min_error_margin(preprocessor->dims),
	                                             -nn_keyid_get_key(relative_gaps[MAX_OVERESTIMATE_COUNT])));
	return pow(1 + preprocessor->sq_error_margin * mean_relative_error, 2 * sample_knn->half_intrinsic_dim);
}

void
nn_sq_tune_parameters(const NnSampleKnn *sample_knn, bool is_toasted, NnPreprocessor *preprocessor)
{
	preprocessor->sq_bits = nn_sq_get_default_bits(preprocessor->dims, is_toasted);
	if (fit_error_margin(sample_knn, preprocessor) > MAX_RERANK_FACTOR && preprocessor->sq_bits == 4)
	{
		preprocessor->sq_bits = 8;
		fit_error_margin(sample_knn, preprocessor);
	}
}
