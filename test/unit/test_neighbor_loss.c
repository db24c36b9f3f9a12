/* The neighborhood losses and their gradients, compared with direct evaluation in double. */
#include "check.h"
#include "core/math/linalg.h"
#include "core/train/neighbor_loss.h"
#include "reference.h"
#include "samples.h"

#define BATCH_SIZE 135 /* spans two tasks */

typedef struct LossCase
{
	NnNeighborLoss loss;
	NnBatch batch;
} LossCase;

/* One row's squared distances to the others. */
typedef struct RowDistances
{
	double in[BATCH_SIZE - 1];
	double out[BATCH_SIZE - 1];
} RowDistances;

#define EACH_OTHER(j) for (int(j) = 0; (j) < BATCH_SIZE - 1; (j)++)

/* Sets `probabilities` proportional to (sq_dist + softening)^-power, and returns the sum of their squares. */
static double
compute_power_law(const double *sq_dists, double softening, double power, double *probabilities)
{
	double sum = 0;
	double sq_sum = 0;

	EACH_OTHER(j)
		sum += probabilities[j] = pow(sq_dists[j] + softening, -power);
	EACH_OTHER(j)
		sq_sum += pow(probabilities[j] /= sum, 2);
	return sq_sum;
}

static double
compute_covariance(const double *a, const double *b)
{
	double sums[3] = {0};

	EACH_OTHER(j)
	{
		sums[0] += a[j];
		sums[1] += b[j];
		sums[2] += a[j] * b[j];
	}
	return sums[2] - sums[0] * sums[1] / (BATCH_SIZE - 1);
}

/* The formulas of src/core/train/README.md, in double. */
static double
compute_expected_power_law_loss(const NnLossParams *params, const RowDistances *row)
{
	double explained = pow(compute_covariance(row->in, row->out), 2) / compute_covariance(row->in, row->in) /
	                   compute_covariance(row->out, row->out);
	double loss = params->global_structure_weight * log1p((1 - explained) / 1e-4);
	double p[BATCH_SIZE];
	double q[BATCH_SIZE];
	double power = 10;
	double mean_sq_dist = 0;

	for (int i = 0; i < 3; i++)
		power *= fmin(fmax(pow(10 * compute_power_law(row->in, 0, power, p), -0.4), 0.6), 1.7);
	EACH_OTHER(j)
		mean_sq_dist += p[j] * row->out[j];
	compute_power_law(row->out, exp((double) params->learned[NN_LOG_SOFTENING]) * mean_sq_dist,
	                  exp((double) params->learned[NN_LOG_SHARPNESS]), q);
	EACH_OTHER(j)
		loss += p[j] * log(p[j] / q[j]);
	return loss;
}

/*
 * Adds `weight` times the softmax of -precision * sq_dists to `sum`, and returns the entropy of the softmax.
 */
static double
add_softmax(const double *sq_dists, double precision, double weight, double *sum)
{
	double min_sq_dist = INFINITY;
	double normalizer = 0;
	double entropy = 0;

	EACH_OTHER(j)
		min_sq_dist = fmin(min_sq_dist, sq_dists[j]);
	EACH_OTHER(j)
		normalizer += exp(precision * (min_sq_dist - sq_dists[j]));
	EACH_OTHER(j)
	{
		double log_value = precision * (min_sq_dist - sq_dists[j]) - log(normalizer);

		sum[j] += weight * exp(log_value);
		entropy -= exp(log_value) * log_value;
	}
	return entropy;
}

static double
compute_expected_multiscale_loss(const NnLossParams *params, const RowDistances *row)
{
	const int scale_count = 6; /* perplexities 64 down to 2 */
	double p[BATCH_SIZE] = {0};
	double q[BATCH_SIZE] = {0};
	double loss = 0;

	for (int h = 0; h < scale_count; h++)
	{
		double log_precision = 0;

		for (int bit = 0; bit < 14; bit++)
			log_precision +=
			    ldexp(add_softmax(row->in, exp(log_precision), 0, p) > log(64 >> h) ? 4 : -4, -bit);
		add_softmax(row->in, exp(log_precision), 1.0 / scale_count, p);
		add_softmax(row->out, exp((double) params->learned[NN_LOG_SHARPNESS]) * pow(params->scale_ratio, h),
		            1.0 / scale_count, q);
	}
	EACH_OTHER(j)
		loss += 2 * (p[j] * log(2 * p[j] / (p[j] + q[j])) + q[j] * log(2 * q[j] / (p[j] + q[j])));
	return loss;
}

static double
compute_expected_loss(const void *context)
{
	const LossCase *loss_case = context;
	const NnBatch *batch = &loss_case->batch;
	double total = 0;

	for (int i = 0; i < BATCH_SIZE; i++)
	{
		RowDistances row;

		EACH_OTHER(j)
		{
			int other = j + (j >= i);

			row.in[j] = reference_compute_sq_dist(&batch->inputs, i, other) + batch->residual_sq_norms[i] +
			            batch->residual_sq_norms[other];
			row.out[j] = reference_compute_sq_dist(&batch->outputs, i, other);
		}
		total += (loss_case->loss.row_loss == nn_power_law_loss
		              ? compute_expected_power_law_loss
		              : compute_expected_multiscale_loss)(&loss_case->loss.params, &row);
	}
	return total / BATCH_SIZE;
}

/* Checks the gradient of every `stride`th output. */
static void
check_neighbor_loss(NnRowLossFunction row_loss, NnLossParams params, int stride, double tolerance)
{
	NnArena arena = {.env = &check_env};
	float *residual_sq_norms = NN_NEW(&arena, float, BATCH_SIZE);
	LossCase loss_case = {.batch = {sample_generate_normal(&arena, BATCH_SIZE, 5, 0.8, 1), residual_sq_norms,
	                                sample_generate_normal(&arena, BATCH_SIZE, 2, 1, 2)}};
	NnMatrix gradient = nn_matrix_create(&arena, BATCH_SIZE, 2);

	for (int i = 0; i < BATCH_SIZE; i++)
		residual_sq_norms[i] = 0.1F * (float) (i % 3);
	for (int i = 0; i < BATCH_SIZE * 2; i++)
		loss_case.batch.outputs.values[i] += nn_matrix_get_row(&loss_case.batch.inputs, i / 2)[i % 2];
	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	CHECK_EQUAL(nn_neighbor_loss_create(&arena, BATCH_SIZE, 2, &loss_case.loss), NN_OK);
	loss_case.loss.row_loss = row_loss;
	loss_case.loss.params = params;
	nn_neighbor_loss_compute(&check_env, &loss_case.loss, &loss_case.batch, &gradient);
	CHECK_NEAR(loss_case.loss.means.loss, compute_expected_loss(&loss_case), 20 * tolerance);
	for (int i = 0; i < NN_LOSS_PARAMETER_COUNT; i++)
		CHECK_NEAR(loss_case.loss.means.gradient[i],
		           reference_compute_derivative(compute_expected_loss, &loss_case,
		                                        &loss_case.loss.params.learned[i]),
		           20 * tolerance);
	for (int i = 0; i < BATCH_SIZE * 2; i += stride)
		CHECK_NEAR(gradient.values[i],
		           reference_compute_derivative(compute_expected_loss, &loss_case,
		                                        &loss_case.batch.outputs.values[i]),
		           tolerance);
	nn_arena_free(&arena);
}

TEST(neighbor_loss_power_law_gradient_matches_finite_differences)
{
	check_neighbor_loss(nn_power_law_loss, (NnLossParams){{0.8F, -1}}, 7, 5e-6);
	check_neighbor_loss(nn_power_law_loss, (NnLossParams){{0.8F, -1}, .global_structure_weight = 2}, 7, 5e-6);
}

TEST(neighbor_loss_multiscale_gradient_matches_finite_differences)
{
	check_neighbor_loss(nn_multiscale_loss, (NnLossParams){{-1}, .scale_ratio = 1.7F}, 53, 2e-5);
}
