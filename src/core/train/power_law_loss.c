/*
 * The loss of `linear` and `neural`: a KL divergence between power-law kernels for the neighborhoods, and an
 * optional correlation term for the global structure.
 */
#include <string.h>

#include "core/base/vector.h"
#include "core/train/row_loss.h"

/*
 * Each row's input exponent starts at INITIAL_POWER. Corrections then bring its effective neighbor count,
 * which is 1 / sum(p^2), near TARGET_NEIGHBOR_COUNT.
 */
#define INITIAL_POWER 10.0F
#define TARGET_NEIGHBOR_COUNT 10.0F
#define POWER_CORRECTION_COUNT 2

/* The unexplained fraction of the variance of squared distances below which the loss flattens. */
#define GLOBAL_STRUCTURE_TOLERANCE 1e-4F

typedef struct RowState
{
	int padded_count;
	float other_count;
	float *in;   /* squared input distances */
	float *out;  /* squared output distances */
	float *mask; /* 1 for other rows; 0 for this row and the padding */
	float *logs;
	float *p; /* unnormalized input weights */
	float *q; /* unnormalized output weights */
} RowState;

typedef struct KernelSums
{
	float normalizer;    /* sum of the weights */
	float sq_sum;        /* sum of their squares */
	float mean_exponent; /* weighted mean of their logarithms */
} KernelSums;

/* Sets `weights` to (sq_dist / minimum sq_dist)^-power, given the logarithms of that ratio in row->logs. */
NN_VECTORIZED static KernelSums
evaluate_kernel(const RowState *row, float power, float *restrict weights)
{
	float normalizer[NN_CHUNK_LANES] = {0};
	float sq_sum[NN_CHUNK_LANES] = {0};
	float weighted_logs[NN_CHUNK_LANES] = {0};

	for (int offset = 0; offset < row->padded_count; offset += NN_CHUNK_LANES)
	{
		const float *chunk_logs = row->logs + offset;
		const float *mask = row->mask + offset;
		float *chunk_weights = weights + offset;

		NN_EACH_LANE(j)
		{
			float value = mask[j] * nn_exp(-power * chunk_logs[j]);

			chunk_weights[j] = value;
			normalizer[j] += value;
			sq_sum[j] += value * value;
			weighted_logs[j] += value * chunk_logs[j];
		}
	}

	float total = nn_lanes_sum(normalizer);

	return (KernelSums){total, nn_lanes_sum(sq_sum), -power * nn_lanes_sum(weighted_logs) / total};
}

NN_VECTORIZED static void
compute_log_ratios(const float *sq_dists, float softening, int count, float *restrict logs)
{
	float inverse_min = 1 / (nn_lanes_find_min(sq_dists, count) + softening);

	for (int j = 0; j < count; j++)
		logs[j] = nn_log((sq_dists[j] + softening) * inverse_min);
}

/*
 * Fills row->p. Intrinsic dimension varies, so a fixed exponent would give some rows one neighbor and others
 * hundreds.
 */
static KernelSums
compute_input_weights(const RowState *row)
{
	float power = INITIAL_POWER;

	compute_log_ratios(row->in, 0, row->padded_count, row->logs);

	KernelSums p = evaluate_kernel(row, power, row->p);

	for (int i = 0; i < POWER_CORRECTION_COUNT; i++)
	{
		float neighbor_count = p.normalizer * p.normalizer / p.sq_sum;

		power *= fminf(fmaxf(powf(neighbor_count / TARGET_NEIGHBOR_COUNT, 0.4F), 0.6F), 1.7F);
		p = evaluate_kernel(row, power, row->p);
	}
	return p;
}

/* Writes sq_dists minus their mean, and 0 for masked entries. */
NN_INLINE void
center_sq_dists(const RowState *row, const float *sq_dists, float *restrict centered)
{
	float mean = nn_dot_inline(sq_dists, row->mask, row->padded_count) / row->other_count;

	for (int j = 0; j < row->padded_count; j++)
		centered[j] = (sq_dists[j] - mean) * row->mask[j];
}

/* Returns the global structure term, and writes its derivatives. Overwrites row->logs and row->q. */
NN_VECTORIZED static float
compute_global_structure_loss(const RowState *row, float weight, float *restrict derivatives)
{
	const float variance_floor = row->other_count * NN_MIN_SQ_DISTANCE * NN_MIN_SQ_DISTANCE;
	float *in = row->logs;
	float *out = row->q;

	center_sq_dists(row, row->in, in);
	center_sq_dists(row, row->out, out);

	float covariance = nn_dot_inline(in, out, row->padded_count);
	float out_variance = nn_dot_inline(out, out, row->padded_count) + variance_floor;
	float regression_coefficient = covariance / (nn_dot_inline(in, in, row->padded_count) + variance_floor);
	float explained = fminf(regression_coefficient * covariance / out_variance, 1);
	float unexplained = 1 - explained + GLOBAL_STRUCTURE_TOLERANCE;
	float factor = 2 * weight / (unexplained * out_variance);

	for (int j = 0; j < row->padded_count; j++)
		derivatives[j] = factor * (explained * out[j] - regression_coefficient * in[j]);
	return weight * logf(unexplained / GLOBAL_STRUCTURE_TOLERANCE);
}

/* Adds KL(p|q) to `sums`, and its derivatives to `derivatives`. */
NN_VECTORIZED static void
add_kl_divergence(const NnLossParams *params, const RowState *row, float *restrict derivatives,
                  NnLossSums *sums)
{
	const KernelSums p = compute_input_weights(row);
	const float power = expf(params->learned[NN_LOG_SHARPNESS]);
	const float mean_sq_dist = nn_dot_inline(row->p, row->out, row->padded_count) / p.normalizer;
	const float softening = expf(params->learned[NN_LOG_SOFTENING]) * mean_sq_dist;

	compute_log_ratios(row->out, softening, row->padded_count, row->logs);

	const KernelSums q = evaluate_kernel(row, power, row->q);
	const float cross_exponent = -power * nn_dot_inline(row->p, row->logs, row->padded_count) / p.normalizer;
	const float p_factor = power / p.normalizer;
	const float q_factor = power / q.normalizer;
	float *restrict direct_derivatives = row->q;

	for (int j = 0; j < row->padded_count; j++)
		direct_derivatives[j] =
		    (p_factor * row->p[j] - q_factor * direct_derivatives[j]) / (row->out[j] + softening);

	/*
	 * The softening is proportional to mean_sq_dist, which adds an indirect term to the neighbors'
	 * derivatives.
	 */
	const float grad_log_softening =
	    softening * nn_dot_inline(direct_derivatives, row->mask, row->padded_count);
	const float indirect_factor = grad_log_softening / (mean_sq_dist * p.normalizer);

	for (int j = 0; j < row->padded_count; j++)
		derivatives[j] += direct_derivatives[j] + indirect_factor * row->p[j];
	sums->loss += p.mean_exponent - cross_exponent + logf(q.normalizer / p.normalizer);
	sums->gradient[NN_LOG_SHARPNESS] += q.mean_exponent - cross_exponent;
	sums->gradient[NN_LOG_SOFTENING] += grad_log_softening;
}

/* A masked entry copies the distances at valid_index, so that it is finite and changes no minimum. */
static void
mask_entry(const RowState *row, int index, int valid_index)
{
	row->mask[index] = 0;
	row->in[index] = row->in[valid_index];
	row->out[index] = row->out[valid_index];
}

NN_VECTORIZED static void
unmask_all_entries(const RowState *row)
{
	for (int j = 0; j < row->padded_count; j++)
		row->mask[j] = 1;
}

void
nn_power_law_loss(const NnLossParams *params, const NnLossRow *row, NnLossSums *sums)
{
	NnMatrix buffers = {row->scratch, 5, NN_PADDED_COUNT(row->count)};
	RowState state = {.padded_count = buffers.cols,
	                  .other_count = (float) (row->count - 1),
	                  .in = row->input_sq_dists,
	                  .out = nn_matrix_get_row(&buffers, 0),
	                  .mask = nn_matrix_get_row(&buffers, 1),
	                  .logs = nn_matrix_get_row(&buffers, 2),
	                  .p = nn_matrix_get_row(&buffers, 3),
	                  .q = nn_matrix_get_row(&buffers, 4)};
	int valid_index = row->self_index == 0 ? 1 : 0;

	memcpy(state.out, row->output_sq_dists, sizeof(float) * row->count);
	unmask_all_entries(&state);
	mask_entry(&state, row->self_index, valid_index);
	for (int j = row->count; j < state.padded_count; j++)
		mask_entry(&state, j, valid_index);
	if (params->global_structure_weight > 0)
		sums->loss +=
		    compute_global_structure_loss(&state, params->global_structure_weight, row->output_sq_dists);
	else
		memset(row->output_sq_dists, 0, sizeof(float) * state.padded_count);
	add_kl_divergence(params, &state, row->output_sq_dists, sums);
}
