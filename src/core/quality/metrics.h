/* The result of a quality evaluation, and the two spaces that it compares. */
#ifndef NN_QUALITY_METRICS_H
#define NN_QUALITY_METRICS_H

#include "core/model/model.h"

typedef enum NnSpace
{
	NN_SPACE_ORIGINAL,
	NN_SPACE_REDUCED,
	NN_SPACE_COUNT
} NnSpace;

typedef struct NnQualityMetrics
{
	int query_count;
	bool is_sampled; /* whether any value is an estimate */
	double auc;      /* area under R_NX(K), with K on a logarithmic axis */
	double recall;   /* Q_NX(10) */

	/* The fraction of queries whose nearest neighbor is within each of nn_hit_rate_ranks after reduction. */
	double top_k_hit_rates[NN_HIT_RATE_COUNT];

	/* The curves. k is 1, 2, 3, ..., and continues in larger steps only if the rankings are sampled. */
	int curve_length;
	int *k;
	double *q_nx; /* the mean fraction of the k nearest neighbors that is preserved */
	double *r_nx;

	/*
	 * The ratios R, ascending: the original distance to a query's nearest row in the reduced space, divided
	 * by the distance to its true nearest neighbor, minus 1. A query whose duplicate is missed has none.
	 */
	int ratio_count;
	double *ratios;
} NnQualityMetrics;

/*
 * Returns R_NX: q_nx rescaled so that chance_q_nx, its expected value for a random embedding, maps to 0.
 * Returns 1 if chance_q_nx is 1.
 */
static inline double
nn_quality_compute_r_nx(double q_nx, double chance_q_nx)
{
	return chance_q_nx < 1 ? (q_nx - chance_q_nx) / (1 - chance_q_nx) : 1;
}

#endif
