/*
 * The stopping policy of approximate search.
 *
 * The constants are empirical. Unless a comment gives an origin, the data that a value was chosen on is not
 * recorded. "Without it" compares recall and the EXPLAIN counters per query with that one constant removed,
 * and the index calibrated again if calibration depends on it. The data sets, with 60 to 300 held-out queries
 * each:
 *
 *   fashion     30,000 Fashion-MNIST images of 784 dimensions
 *   clustered   50,000 synthetic vectors of 200 dimensions in clusters
 *   blobs       20,000 vectors of 64 dimensions in 200 tight, well-separated clusters
 *
 * The default workload is LIMIT 10 at recall 0.95. A "5% filter" passes every 20th row. A "far filter"
 * rejects the query's own cluster: its blob, or one of 30 k-means clusters. "Noisy" queries have Gaussian
 * noise of 0.7 times the data's standard deviation added.
 */
#include "core/ivf/stop_rule.h"

/* The probe rule. */

/*
 * Tracked codes = k + EXTRA_TRACKED_CODES, since the statistics of very few codes are erratic. Without it,
 * LIMIT 1 probes 8.5 lists instead of 4.3 on fashion, and 50 instead of 29 on clustered.
 */
#define EXTRA_TRACKED_CODES 20

/*
 * kth_sq_dist is at least this fraction of the squared distance to the first centroid, because among
 * duplicates the estimate is only quantization noise. Without it nothing changed, on data with 50 or 250
 * copies of a vector either. It remains because stored thresholds were fitted to a statistic that includes
 * it.
 */
#define MIN_KTH_SQ_DIST_FRACTION 0.05

/* Keeps the divisor positive if the query equals a centroid. */
#define MIN_KTH_SQ_DIST 1e-20

/*
 * The statistics become stale as better codes are found, so after n lists they are used up to
 * PROBE_GROWTH_FACTOR * n + INITIAL_PROBE_COUNT lists. Computing them after every list saves at most 0.4
 * lists on fashion and none on clustered, and takes a top-k pass per list.
 */
#define PROBE_GROWTH_FACTOR 2
#define INITIAL_PROBE_COUNT 3

int
nn_stop_get_tracked_code_count(int k)
{
	return k + EXTRA_TRACKED_CODES;
}

NnTopKStats
nn_stop_make_topk_stats(double mean_probe_rank, double kth_sq_dist, double centroid_sq_dist,
                        bool is_inner_product)
{
	const double min_sq_dist = MIN_KTH_SQ_DIST_FRACTION * centroid_sq_dist + MIN_KTH_SQ_DIST;

	/*
	 * Inner-product estimates are not distances, but need no normalization: all queries have the same norm.
	 */
	return (NnTopKStats){mean_probe_rank, is_inner_product ? 1 : NN_MAX(min_sq_dist, kth_sq_dist)};
}

/*
 * statistic = sq_dist_gap / kth_sq_dist * (probe_count / mean_probe_rank)^0.75
 *
 * For a query unlike the data all lists are about equally far, so the first factor grows slowly. It was added
 * because the second alone left such queries up to 0.2 short of the recall. The second grows slowly while new
 * lists still contribute codes. Without it, fashion probes 12.0 lists instead of 9.1 at recall 0.99, and 56
 * instead of 17 for noisy queries; clustered changes by under 4%.
 */
double
nn_stop_compute_statistic(NnTopKStats stats, int probe_count, double sq_dist_gap)
{
	const double rank_ratio = probe_count / stats.mean_probe_rank;

	return sq_dist_gap / stats.kth_sq_dist * sqrt(rank_ratio * sqrt(rank_ratio));
}

int
nn_stop_get_max_probe_count(int probe_count)
{
	return PROBE_GROWTH_FACTOR * probe_count + INITIAL_PROBE_COUNT;
}

int
nn_stop_get_min_probe_count(int probe_count, int code_count, int min_code_count)
{
	const int max_probe_count = nn_stop_get_max_probe_count(probe_count);
	const double extrapolated_count = ceil((double) probe_count * min_code_count / NN_MAX(code_count, 1));

	return (int) NN_MAX(probe_count, NN_MIN(max_probe_count, extrapolated_count));
}

/* The refine rule. */

/* Tracked candidates = max(k, MIN_TRACKED_SQ_COUNT). Without it, LIMIT 1 on clustered has recall 0.943, not
 * 0.967. */
#define MIN_TRACKED_SQ_COUNT 10

/*
 * At least MIN_CANDIDATE_FACTOR * tracked + EXTRA_CANDIDATES candidates are refined, since any order of
 * hardly more than the tracked ones looks good. Added with the handling of tight clusters. Without the
 * addend, LIMIT 1 on fashion reads 21 SQ codes instead of 26 and has recall 0.973, not 0.977. Without both,
 * 16 and 0.970.
 */
#define MIN_CANDIDATE_FACTOR 2
#define EXTRA_CANDIDATES 5

/*
 * refine_factor is at least min(REFINE_FLOOR_SCALE * sqrt(mean_rank / ideal mean rank), MAX_REFINE_FLOOR). If
 * the codes cannot order the candidates at all, the mean rank is half of the refined count, so only a factor
 * above 2 continues. Added for outliers, duplicates and tight clusters. Without the floor, blobs reads 24% to
 * 46% fewer SQ codes at the same recall, and LIMIT 1 on clustered has recall 0.963, not 0.967. Without its
 * limit, a far filter on blobs reads 9% more.
 */
#define REFINE_FLOOR_SCALE 2.25
#define MAX_REFINE_FLOOR 10

int
nn_stop_get_tracked_sq_count(int k)
{
	return NN_MAX(k, MIN_TRACKED_SQ_COUNT);
}

double
nn_stop_get_ideal_mean_rank(int k)
{
	return (nn_stop_get_tracked_sq_count(k) + 1) / 2.0;
}

double
nn_stop_compute_mean_rank(double rank_sum, int known_count, int refined_count, int k)
{
	const int tracked_count = nn_stop_get_tracked_sq_count(k);

	NN_ASSERT(known_count <= tracked_count);
	return (rank_sum + (double) (tracked_count - known_count) * refined_count) / tracked_count;
}

double
nn_stop_get_required_candidate_count(NnStopThresholds thresholds, double mean_rank, int k)
{
	const int min_count = MIN_CANDIDATE_FACTOR * nn_stop_get_tracked_sq_count(k) + EXTRA_CANDIDATES;
	const double rank_ratio = mean_rank / nn_stop_get_ideal_mean_rank(k);
	const double min_factor = fmin(REFINE_FLOOR_SCALE * sqrt(NN_MAX(1, rank_ratio)), MAX_REFINE_FLOOR);

	return NN_MAX(min_count, mean_rank * NN_MAX(thresholds.refine_factor, min_factor));
}

/* The retry rule. */

/*
 * An iteration scans at least CODES_PER_REJECTION * (effective_k - k) codes. The tuples that pass a filter
 * near the query can be exactly those far from their centroids, which calibration does not sample, and this
 * many codes cost little beside re-ranking one rejected tuple. Added when such a filter gave recall 0.83 for
 * a requested 0.99. Without it, a far filter on blobs has recall 0.50, not 0.997, and a 5% filter on fashion
 * probes 13 lists instead of 34 and has 0.959, not 1.000.
 */
#define CODES_PER_REJECTION 16

/*
 * A search with k hits is retried only if effective_k or the candidate count would grow by more than this
 * factor. Without it, filtered searches read up to 3% more SQ codes and gain up to 0.002 of recall.
 */
#define MIN_GROWTH_FACTOR 1.15

/*
 * With fewer than k hits, effective_k is extrapolated from the pass rate by at most this factor, and at least
 * doubled. A far filter on clustered reads 5,600 SQ codes; with doubling alone or with unlimited
 * extrapolation, 10,400.
 */
#define MAX_GROWTH_FACTOR 6

/*
 * If one tuple in s passes a filter at random, the k nearest hits are distributed like the k * s nearest of
 * all tuples. But if the filter rejects the query's neighborhood, all hits come last among those, where most
 * misses occur. So the equivalent LIMIT is at least REFERENCE_RANK_FACTOR times the rank, among all tuples,
 * of the hit at index (k - 1) / REFERENCE_HIT_DIVISOR. Added when such a filter gave recall 0.15 for a
 * requested 0.9. Without it, a far filter on blobs has recall 0.963, not 0.997.
 */
#define REFERENCE_HIT_DIVISOR 4
#define REFERENCE_RANK_FACTOR 2

int
nn_stop_get_min_code_count(int k, int effective_k)
{
	return CODES_PER_REJECTION * (effective_k - k);
}

static bool
needs_more_hits(const NnIterationStats *stats)
{
	return stats->hit_count < stats->k && !stats->reached_bound;
}

int
nn_stop_get_reference_hit_index(const NnIterationStats *stats)
{
	const int index = (stats->k - 1) / REFERENCE_HIT_DIVISOR;

	return stats->rejected_count > 0 && !needs_more_hits(stats) && index < stats->hit_count ? index : -1;
}

double
nn_stop_compute_equivalent_limit(const NnIterationStats *stats)
{
	const int min_limit = stats->k + stats->rejected_count;

	if (needs_more_hits(stats))
		return min_limit;

	/* If the bound leaves no reference hit, a missed tuple is farther than all the rejected ones. */
	const int hit_index = nn_stop_get_reference_hit_index(stats);
	const int rank = hit_index < 0 ? stats->rejected_count : hit_index + stats->nearer_rejected_count;

	return NN_MAX(min_limit, REFERENCE_RANK_FACTOR * rank);
}

NnRetryDecision
nn_stop_decide_retry(const NnIterationStats *stats)
{
	const double equivalent_limit = nn_stop_compute_equivalent_limit(stats);
	NnRetryDecision decision = {NN_RETRY_AGAIN, NN_MAX(stats->effective_k, equivalent_limit),
	                            NN_MAX(stats->refined_count, stats->required_candidate_count)};

	if (needs_more_hits(stats))
	{
		const double growth = fmin(MAX_GROWTH_FACTOR, (double) stats->k / (stats->hit_count + 1));

		decision.effective_k = NN_MAX(2 * stats->effective_k, equivalent_limit * growth);
		if (!stats->has_more_candidates && !stats->has_more_lists)
			decision.action = NN_RETRY_EXACT;
	}
	else if (equivalent_limit <= MIN_GROWTH_FACTOR * stats->effective_k &&
	         !(stats->has_more_candidates &&
	           decision.min_candidate_count > MIN_GROWTH_FACTOR * stats->refined_count))
		return (NnRetryDecision){.action = NN_RETRY_DONE};

	if (decision.effective_k > NN_STOP_MAX_CANDIDATES)
		decision.action = NN_RETRY_EXACT;
	return decision;
}

int
nn_stop_grow_partition_k(int k, int limit)
{
	return NN_MIN(limit, 2 * k + 1);
}

/* Calibration. */

/*
 * Both rules see only the reduced space, so they cannot detect a query that lies mostly outside it. With
 *
 *   boost = (residual_sq_norm + RESIDUAL_OFFSET) / (residual_sq_norm_p90 + RESIDUAL_OFFSET)
 *
 * clamped to [1, MAX_BOOST], probe_threshold is multiplied by boost and refine_factor by its square. Without
 * the boost, noisy queries have recall 0.98, not 0.999, and read a quarter of the SQ codes. Without its limit
 * they read about twice as many. The offset keeps the ratio defined when the reducer loses nothing; without
 * it clustered reads 4% more SQ codes at recall 0.99.
 */
#define RESIDUAL_OFFSET 0.02
#define MAX_BOOST 2

/*
 * For a requested miss rate m, calibration aims at
 *
 *   scale * (m / (1 + safety_factor * m) - STANDARD_ERROR_MARGIN * sqrt(m / n))
 *
 * where n counts at most MAX_INDEPENDENT_NEIGHBORS per query, since a query's neighbors tend to be missed
 * together. Without the margin, recall on fashion is 0.989 for a requested 0.99, not 0.991, with 3% fewer
 * lists. Counting every neighbor as independent also gives 0.989.
 */
#define STANDARD_ERROR_MARGIN 0.7
#define MAX_INDEPENDENT_NEIGHBORS 4

/*
 * Aims higher at low recalls, where that is cheap and where queries unlike the data fall furthest short.
 * Without it, a requested 0.9 gives 0.921, not 0.935, on fashion and 0.911, not 0.929, on clustered, with 5%
 * to 9% fewer lists.
 */
#define SAFETY_FACTOR 3

/*
 * Under inner product a few queries have most of the misses, and the held-out rows sample those poorly. On
 * 20,000 vectors of clustered with log-normal norms, a requested 0.9 gives 0.973; with scale 1, 0.962; with
 * SAFETY_FACTOR, 0.956. Either saves about 15% of the lists.
 */
#define INNER_PRODUCT_MISS_SCALE 0.7
#define INNER_PRODUCT_SAFETY_FACTOR 10

/*
 * The fraction of the allowed misses that the refine rule gets. It is the smaller part because SQ codes are
 * cheaper than lists. On fashion at recall 0.99, it gives 9.1 lists and 40 SQ codes; 0 gives 8.6 and 107, and
 * 0.5 gives 10.3 and 33.
 */
#define REFINE_MISS_FRACTION 0.2

/* A LIMIT above this fraction of the table is easy only until the table grows. Its effect is not measured. */
#define LARGE_LIMIT_FRACTION 0.05

#define UNREACHABLE_THRESHOLD 1e30F

const int nn_calibrated_limits[NN_CALIBRATED_LIMIT_COUNT] = {1, 10, 100, 1000};

const double nn_calibrated_miss_rates[NN_CALIBRATED_MISS_RATE_COUNT] = {0.5,  0.3,  0.2,  0.1,   0.05,
                                                                        0.03, 0.02, 0.01, 0.005, 0.002};

bool
nn_stop_is_recall_calibrated(double recall)
{
	return recall <= 1 - nn_calibrated_miss_rates[NN_CALIBRATED_MISS_RATE_COUNT - 1];
}

static NnStopThresholds
interpolate_thresholds(NnStopThresholds a, NnStopThresholds b, double weight)
{
	return (NnStopThresholds){(float) (a.probe_threshold + (b.probe_threshold - a.probe_threshold) * weight),
	                          (float) (a.refine_factor + (b.refine_factor - a.refine_factor) * weight)};
}

/* Interpolates one LIMIT's thresholds linearly in log(miss_rate). */
static NnStopThresholds
interpolate_miss_rate(const NnStopThresholds *thresholds, double miss_rate)
{
	const double *rates = nn_calibrated_miss_rates;
	int i = 0;

	while (i < NN_CALIBRATED_MISS_RATE_COUNT - 2 && miss_rate < rates[i + 1])
		i++;
	return interpolate_thresholds(thresholds[i], thresholds[i + 1],
	                              NN_MAX(0, log(miss_rate / rates[i]) / log(rates[i + 1] / rates[i])));
}

NnStopThresholds
nn_stop_get_thresholds(const NnCalibration *calibration, int k, double recall, double residual_sq_norm)
{
	NN_ASSERT(k >= 1 && nn_stop_is_recall_calibrated(recall));

	/* nn_calibrated_limits[i] is 10^i. A larger k than the last has the same thresholds. */
	const double position = log10(k);
	const int lower = NN_MIN((int) position, NN_CALIBRATED_LIMIT_COUNT - 2);
	NnStopThresholds thresholds = interpolate_thresholds(
	    interpolate_miss_rate(calibration->thresholds[lower], 1 - recall),
	    interpolate_miss_rate(calibration->thresholds[lower + 1], 1 - recall), NN_MIN(1, position - lower));
	const double residual_ratio =
	    (residual_sq_norm + RESIDUAL_OFFSET) / (calibration->residual_sq_norm_p90 + RESIDUAL_OFFSET);
	const double boost = NN_MAX(1, NN_MIN(MAX_BOOST, residual_ratio));

	thresholds.probe_threshold *= (float) boost;
	thresholds.refine_factor *= (float) (boost * boost);
	return thresholds;
}

/*
 * The tracked candidates that are not true neighbors are assumed to rank early, which stops a search soonest.
 */
double
nn_stop_compute_refine_statistic(double rank_sum, int known_count, int refined_count, int k)
{
	const int tracked_count = nn_stop_get_tracked_sq_count(k);
	const double assumed_rank = NN_MIN(refined_count / 2.0, tracked_count);

	if (refined_count < tracked_count)
		return 0;
	return (double) refined_count * tracked_count / (rank_sum + (tracked_count - known_count) * assumed_rank);
}

int
nn_stop_get_allowed_miss_count(int neighbor_count, int k, double miss_rate, bool is_inner_product)
{
	const double independent_count = (double) neighbor_count / k * NN_MIN(MAX_INDEPENDENT_NEIGHBORS, k);
	const double scale = is_inner_product ? INNER_PRODUCT_MISS_SCALE : 1;
	const double safety_factor = is_inner_product ? INNER_PRODUCT_SAFETY_FACTOR : SAFETY_FACTOR;
	const double target_rate = scale * (miss_rate / (1 + safety_factor * miss_rate) -
	                                    STANDARD_ERROR_MARGIN * sqrt(miss_rate / independent_count));

	return (int) (neighbor_count * NN_MAX(0, target_rate));
}

/*
 * Sets the smallest probe_threshold at which, with thresholds->refine_factor, at most allowed_count neighbors
 * are missed. `order` lists the neighbors by descending required probe_threshold.
 */
static void
fit_probe_threshold(const NnStopThresholds *required, const NnKeyId *order, int neighbor_count,
                    int allowed_count, NnStopThresholds *thresholds)
{
	for (int i = 0; i < neighbor_count; i++)
		allowed_count -= required[i].refine_factor > thresholds->refine_factor;
	for (int i = 0; i < neighbor_count && allowed_count >= 0; i++)
	{
		thresholds->probe_threshold = -nn_keyid_get_key(order[i]);
		allowed_count -= required[nn_keyid_get_id(order[i])].refine_factor <= thresholds->refine_factor;
	}
}

void
nn_stop_fit_thresholds(const NnStopThresholds *required, int neighbor_count, int k, bool is_inner_product,
                       NnKeyId *scratch, NnStopThresholds *thresholds)
{
	int allowed_counts[NN_CALIBRATED_MISS_RATE_COUNT];

	for (int m = 0; m < NN_CALIBRATED_MISS_RATE_COUNT; m++)
		thresholds[m] = (NnStopThresholds){UNREACHABLE_THRESHOLD, UNREACHABLE_THRESHOLD};
	if (neighbor_count == 0)
		return;

	for (int i = 0; i < neighbor_count; i++)
		scratch[i] = nn_keyid_pack(-required[i].refine_factor, i);
	nn_keyid_sort(scratch, neighbor_count);
	for (int m = 0; m < NN_CALIBRATED_MISS_RATE_COUNT; m++)
	{
		allowed_counts[m] =
		    nn_stop_get_allowed_miss_count(neighbor_count, k, nn_calibrated_miss_rates[m], is_inner_product);
		thresholds[m].refine_factor =
		    -nn_keyid_get_key(scratch[(int) (REFINE_MISS_FRACTION * allowed_counts[m])]);
	}

	for (int i = 0; i < neighbor_count; i++)
		scratch[i] = nn_keyid_pack(-required[i].probe_threshold, i);
	nn_keyid_sort(scratch, neighbor_count);
	for (int m = 0; m < NN_CALIBRATED_MISS_RATE_COUNT; m++)
		fit_probe_threshold(required, scratch, neighbor_count, allowed_counts[m], &thresholds[m]);
}

void
nn_stop_adjust_for_table_growth(NnCalibration *calibration, int64_t row_count)
{
	for (int l = 1; l < NN_CALIBRATED_LIMIT_COUNT; l++)
	{
		if (nn_calibrated_limits[l] <= LARGE_LIMIT_FRACTION * (double) row_count)
			continue;
		for (int m = 0; m < NN_CALIBRATED_MISS_RATE_COUNT; m++)
		{
			const NnStopThresholds smaller = calibration->thresholds[l - 1][m];
			NnStopThresholds *thresholds = &calibration->thresholds[l][m];

			thresholds->probe_threshold = NN_MAX(thresholds->probe_threshold, smaller.probe_threshold);
			thresholds->refine_factor = NN_MAX(thresholds->refine_factor, smaller.refine_factor);
		}
	}
}
