/*
 * The stopping policy of approximate search. Every function is pure: it allocates nothing, cannot fail and is
 * thread-safe. stop_rule.c gives each formula with the origin and the measured effect of its constants.
 *
 * 1. The probe rule decides how many IVF lists to scan.
 * 2. The refine rule decides how many candidates to refine with their SQ codes.
 * 3. The retry rule repeats both for a larger effective_k when tuples are invisible or fail a filter.
 * 4. Calibration fits the thresholds of rules 1 and 2 for each LIMIT and recall.
 *
 * Rules 1 and 2 continue until they are well past the positions of the best results so far, so they adapt to
 * the difficulty of each query. Throughout, k is the number of neighbors to find, at least 1.
 */
#ifndef NN_IVF_STOP_RULE_H
#define NN_IVF_STOP_RULE_H

#include <math.h>

#include "core/base/env.h"
#include "core/math/topk.h"

/*
 * The version of the statistics that a stored NnCalibration is compared with. Increment it when a change
 * makes stored thresholds mean something else: to the tracked counts, the stop statistic, the mean rank, the
 * grid of LIMITs and miss rates, or the distance estimates of codebook.c. Changes to the retry rule or to the
 * safety margins do not need it. Index format 1 stores no such number, and implies version 1.
 */
#define NN_STOP_RULE_VERSION 1

/* A search that needs more candidates than this, or a larger effective_k, is done exactly instead. */
#define NN_STOP_MAX_CANDIDATES (1 << 17)

typedef struct NnStopThresholds
{
	float probe_threshold; /* probing stops when the stop statistic exceeds this */
	float refine_factor;   /* candidates to refine, as a multiple of the mean rank of the best ones */
} NnStopThresholds;

/* The probe rule. */

/* Statistics of the best codes scanned so far. */
typedef struct NnTopKStats
{
	double mean_probe_rank; /* mean position of their lists in the probe order, from 1 */
	double kth_sq_dist;     /* estimated squared distance of the worst of them; positive */
} NnTopKStats;

/* The statistics of too few codes. They make the stop statistic 0, so that probing continues. */
#define NN_TOPK_STATS_UNKNOWN ((NnTopKStats){1, INFINITY})

/* Returns how many of the best codes NnTopKStats describes. */
int nn_stop_get_tracked_code_count(int k);

/*
 * Returns the statistics of the tracked codes. kth_sq_dist is the raw estimate, which can be negative, and
 * centroid_sq_dist is the query's squared distance from the centroid of the first list.
 */
NnTopKStats nn_stop_make_topk_stats(double mean_probe_rank, double kth_sq_dist, double centroid_sq_dist,
                                    bool is_inner_product);

/*
 * Returns the stop statistic after probe_count lists. sq_dist_gap is the sort key of the next list minus that
 * of the first.
 */
double nn_stop_compute_statistic(NnTopKStats stats, int probe_count, double sq_dist_gap);

/* Returns how many lists in total may be probed on statistics that were computed after probe_count lists. */
int nn_stop_get_max_probe_count(int probe_count);

/*
 * Returns how many lists in total to probe regardless of the stop statistic, in order to scan min_code_count
 * codes, if probe_count lists held code_count. The result is between probe_count and
 * nn_stop_get_max_probe_count(probe_count).
 */
int nn_stop_get_min_probe_count(int probe_count, int code_count, int min_code_count);

/* The refine rule. A candidate's rank is its position in the order of the RaBitQ estimates, from 1. */

/* Returns how many of the best refined candidates the mean rank covers. */
int nn_stop_get_tracked_sq_count(int k);

/* Returns the mean rank if the RaBitQ estimates were in perfect order. */
double nn_stop_get_ideal_mean_rank(int k);

/*
 * Returns the mean rank, given the sum of the ranks of the best known_count of refined_count candidates. If
 * that is fewer than the tracked count, the missing ones count as ranked last.
 */
double nn_stop_compute_mean_rank(double rank_sum, int known_count, int refined_count, int k);

/* Returns how many candidates must be refined in total. */
double nn_stop_get_required_candidate_count(NnStopThresholds thresholds, double mean_rank, int k);

/* The retry rule. */

/* The outcome of one iteration of probing, refinement and re-ranking. */
typedef struct NnIterationStats
{
	int k;
	double effective_k;        /* the LIMIT whose thresholds the iteration used; k in the first */
	int hit_count;             /* re-ranked tuples that passed */
	int rejected_count;        /* re-ranked tuples that did not, over all iterations */
	int nearer_rejected_count; /* those of them that are nearer than the reference hit, if there is one */
	int refined_count;
	double required_candidate_count; /* by the refine rule, after re-ranking */
	bool reached_bound;              /* the next candidate is beyond the radius or the shared top-k bound */
	bool has_more_candidates;        /* the probed lists may have codes that are not refined */
	bool has_more_lists;
} NnIterationStats;

typedef enum NnRetryAction
{
	NN_RETRY_DONE,  /* the hits are the result */
	NN_RETRY_AGAIN, /* run another iteration */
	NN_RETRY_EXACT, /* fall back to exact search */
} NnRetryAction;

typedef struct NnRetryDecision
{
	NnRetryAction action;
	double effective_k;         /* of the next iteration */
	double min_candidate_count; /* that the next iteration refines */
} NnRetryDecision;

/* Returns the minimum number of codes that an iteration scans. */
int nn_stop_get_min_code_count(int k, int effective_k);

/*
 * Returns the index, in ascending order of distance, of the hit that nearer_rejected_count refers to, or -1
 * if that count is not needed. Reads only k, hit_count, rejected_count and reached_bound.
 */
int nn_stop_get_reference_hit_index(const NnIterationStats *stats);

/* Returns the LIMIT of an unfiltered search whose recall the hits have. */
double nn_stop_compute_equivalent_limit(const NnIterationStats *stats);

/*
 * Returns what to do after an iteration. NN_RETRY_AGAIN multiplies effective_k or the candidate count by more
 * than a constant above 1, and both are limited by NN_STOP_MAX_CANDIDATES, so a search ends.
 */
NnRetryDecision nn_stop_decide_retry(const NnIterationStats *stats);

/*
 * Returns the next k, at most `limit`, for a partition whose k hits were all within the shared top-k bound.
 */
int nn_stop_grow_partition_k(int k, int limit);

/* Calibration. */

#define NN_CALIBRATED_LIMIT_COUNT 4
#define NN_CALIBRATED_MISS_RATE_COUNT 10

/* 1, 10, 100 and 1,000. */
extern const int nn_calibrated_limits[NN_CALIBRATED_LIMIT_COUNT];

/* Descending values of 1 - recall. A few thousand neighbors cannot establish a rate below the last. */
extern const double nn_calibrated_miss_rates[NN_CALIBRATED_MISS_RATE_COUNT];

/* Part of the stored format. */
typedef struct NnCalibration
{
	NnStopThresholds thresholds[NN_CALIBRATED_LIMIT_COUNT][NN_CALIBRATED_MISS_RATE_COUNT];
	float
	    residual_sq_norm_p90; /* 90th percentile, over the queries, of the squared norm lost by the reducer */
} NnCalibration;

/* Returns whether approximate search can guarantee this recall. */
bool nn_stop_is_recall_calibrated(double recall);

/*
 * Returns the thresholds for one query. The recall must be calibrated. residual_sq_norm is the squared norm
 * of the preprocessed query that the reducer loses.
 */
NnStopThresholds nn_stop_get_thresholds(const NnCalibration *calibration, int k, double recall,
                                        double residual_sq_norm);

/*
 * The refine rule solved for refine_factor: returns the largest factor that stops after refined_count
 * candidates, of which known_count are tracked true neighbors whose ranks add up to rank_sum. Returns 0 if
 * refined_count is below the tracked count.
 */
double nn_stop_compute_refine_statistic(double rank_sum, int known_count, int refined_count, int k);

/* Returns how many of neighbor_count true neighbors, k per query, calibration may miss at this miss rate. */
int nn_stop_get_allowed_miss_count(int neighbor_count, int k, double miss_rate, bool is_inner_product);

/*
 * Writes the thresholds for LIMIT k at each of nn_calibrated_miss_rates. required[i] holds the smallest
 * thresholds that find true neighbor i, and `scratch` has neighbor_count elements. With no neighbors, the
 * thresholds never stop a search.
 */
void nn_stop_fit_thresholds(const NnStopThresholds *required, int neighbor_count, int k,
                            bool is_inner_product, NnKeyId *scratch, NnStopThresholds *thresholds);

/*
 * Raises the thresholds of each LIMIT that is a large fraction of row_count to those of the next smaller
 * LIMIT.
 */
void nn_stop_adjust_for_table_growth(NnCalibration *calibration, int64_t row_count);

#endif
