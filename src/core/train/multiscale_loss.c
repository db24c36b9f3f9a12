/* The multi-scale Jensen-Shannon cost (Lee, Peluffo and Verleysen, 2014), with a batch as the data set. */
#include <string.h>

#include "core/train/row_loss.h"

/* The perplexity (effective neighbor count) of the narrowest scale. */
#define MIN_PERPLEXITY 2

NN_VECTORIZED static float
compute_dot_product(const float *a, const float *b, int count)
{
	return nn_dot_inline(a, b, count);
}

void
nn_multiscale_loss(const NnLossParams *params, const NnLossRow *row, NnLossSums *sums)
{
	NnScales scales = nn_affinities_choose_scales(row->count, MIN_PERPLEXITY);
	NnRowCost cost = {.kernel = NN_KERNEL_GAUSSIAN,
	                  .divergence = NN_DIVERGENCE_JS,
	                  .mix = 0.5F,
	                  .scale_count = scales.count,
	                  .precision = expf(params->learned[NN_LOG_SHARPNESS]),
	                  .precision_ratio = params->scale_ratio};
	float *similarities = row->scratch;
	float *saved_output_sq_dists = row->input_sq_dists;
	float precisions[NN_MAX_SCALES];

	nn_affinities_compute(&(NnDistanceRow){.sq_dists = row->input_sq_dists, .count = row->count}, scales,
	                      precisions, similarities);
	for (int h = 0; h + 1 < scales.count; h++)
		sums->intrinsic_dims[h] += nn_affinities_estimate_dimension(precisions[h], precisions[h + 1]);
	memcpy(saved_output_sq_dists, row->output_sq_dists, sizeof(float) * row->count);
	sums->loss += nn_row_cost_compute(&cost, similarities, row->output_sq_dists, row->count,
	                                  row->scratch + NN_PADDED_COUNT(row->count));
	row->output_sq_dists[row->self_index] = 0;
	memset(row->output_sq_dists + row->count, 0, sizeof(float) * (NN_PADDED_COUNT(row->count) - row->count));

	/* Scaling every precision is equivalent to scaling every squared distance. */
	sums->gradient[NN_LOG_SHARPNESS] +=
	    compute_dot_product(row->output_sq_dists, saved_output_sq_dists, row->count);
}
