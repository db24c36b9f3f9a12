/* Evaluates the similarity and the loss of one pair of rows. */
#include "core/train/pairwise/pair_loss.h"

#include <math.h>

/* Keeps the logarithm of an input similarity finite. */
#define MIN_SIMILARITY 1e-30

static double
compute_log_similarity(const NnPairLoss *loss, double sq_dist)
{
	return loss->similarity == NN_SIMILARITY_EXPONENTIAL ? -sq_dist / 2 : -log1p(sq_dist);
}

double
nn_pair_compute_similarity(const NnPairLoss *loss, double sq_dist)
{
	return exp(compute_log_similarity(loss, sq_dist));
}

/* Duplicates would make min_sq_dist zero, so they are treated as one row, with a self-similarity of 1. */
double
nn_pair_compute_relative_similarity(const NnPairLoss *loss, double sq_dist, double min_sq_dist)
{
	return sq_dist > 0
	           ? nn_pair_compute_similarity(loss, loss->epsilon + (sq_dist - min_sq_dist) / min_sq_dist)
	           : 1;
}

double
nn_pair_compute_loss(const NnPairLoss *loss, double input_similarity, double output_sq_dist,
                     double *derivative)
{
	double a = fmax(input_similarity, MIN_SIMILARITY);
	double log_b = compute_log_similarity(loss, output_sq_dist);
	double b = exp(log_b);
	double log_ratio = log_b - log(a);
	double sse_weight = loss->kind == NN_PAIR_SSE ? 1 : loss->kind == NN_PAIR_KL ? 0 : loss->lambda;
	double value = sse_weight * (a - b) * (a - b);
	double grad_log_b = sse_weight * 2 * (b - a) * b;

	if (loss->kind == NN_PAIR_REVERSE_KL_SSE)
	{
		value += b * log_ratio;
		grad_log_b += b * (log_ratio + 1);
	}
	else if (loss->kind != NN_PAIR_SSE)
	{
		value -= a * log_ratio;
		grad_log_b -= a;
	}
	*derivative = -grad_log_b * (loss->similarity == NN_SIMILARITY_EXPONENTIAL ? 0.5 : b);
	return value;
}
