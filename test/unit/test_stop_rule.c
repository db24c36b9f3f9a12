/*
 * Tests the stopping policy. The expected values are derived from the formulas in stop_rule.c. If those of
 * the probe rule or the refine rule change, see NN_STOP_RULE_VERSION.
 */
#include "check.h"
#include "core/base/rng.h"
#include "core/ivf/stop_rule.h"

#define LAST_RATE (NN_CALIBRATED_MISS_RATE_COUNT - 1)

TEST(stop_rule_version_1_statistics)
{
	CHECK_EQUAL(NN_STOP_RULE_VERSION, 1);
	CHECK_EQUAL(nn_stop_get_tracked_code_count(10), 30);
	CHECK_EQUAL(nn_stop_get_tracked_sq_count(1), 10);
	CHECK_EQUAL(nn_stop_get_tracked_sq_count(100), 100);

	/* 3 / 2 * (32 / 2)^0.75 */
	CHECK_NEAR(nn_stop_compute_statistic((NnTopKStats){2, 2}, 32, 3), 12, 1e-12);
	CHECK_NEAR(nn_stop_compute_statistic(NN_TOPK_STATS_UNKNOWN, 32, 3), 0, 0);
	CHECK_NEAR(nn_stop_make_topk_stats(2, 0.5, 4, false).kth_sq_dist, 0.5, 0);
	CHECK_NEAR(nn_stop_make_topk_stats(2, -0.5, 4, false).kth_sq_dist, 0.2, 1e-12);
	CHECK_COMPARE(nn_stop_make_topk_stats(2, 0, 0, false).kth_sq_dist, >, 0);
	CHECK_NEAR(nn_stop_make_topk_stats(2, -0.5, 4, true).kth_sq_dist, 1, 0);

	CHECK_NEAR(nn_stop_get_ideal_mean_rank(10), 5.5, 0);
	CHECK_NEAR(nn_stop_compute_mean_rank(55, 10, 40, 10), 5.5, 0);
	CHECK_NEAR(nn_stop_compute_mean_rank(20, 6, 40, 10), 18, 0);
	for (int l = 0; l < NN_CALIBRATED_LIMIT_COUNT; l++)
		CHECK_NEAR(nn_calibrated_limits[l], pow(10, l), 1e-9);
}

TEST(stop_rule_probe_counts)
{
	CHECK_EQUAL(nn_stop_get_max_probe_count(0), 3);
	CHECK_EQUAL(nn_stop_get_max_probe_count(10), 23);
	CHECK_EQUAL(nn_stop_get_min_probe_count(10, 1000, 0), 10);
	CHECK_EQUAL(nn_stop_get_min_probe_count(10, 1000, 1401), 15);
	CHECK_EQUAL(nn_stop_get_min_probe_count(10, 1000, 100000), 23);
	CHECK_EQUAL(nn_stop_get_min_probe_count(10, 0, 100), 23);
	CHECK_EQUAL(nn_stop_get_min_code_count(10, 10), 0);
	CHECK_EQUAL(nn_stop_get_min_code_count(10, 110), 1600);
	for (int count = 1; count < 1000; count++)
		CHECK_COMPARE(nn_stop_compute_statistic((NnTopKStats){3, 1}, count + 1, 1), >,
		              nn_stop_compute_statistic((NnTopKStats){3, 1}, count, 1));
}

TEST(stop_rule_required_candidates)
{
	CHECK_NEAR(nn_stop_get_required_candidate_count((NnStopThresholds){0, 1}, 5.5, 10), 25, 0);
	CHECK_NEAR(nn_stop_get_required_candidate_count((NnStopThresholds){0, 8}, 5.5, 10), 44, 0);

	/* The floor on the factor: 2.25 * sqrt(22 / 5.5), and then its limit. */
	CHECK_NEAR(nn_stop_get_required_candidate_count((NnStopThresholds){0, 1}, 22, 10), 99, 0);
	CHECK_NEAR(nn_stop_get_required_candidate_count((NnStopThresholds){0, 1}, 1000, 10), 10000, 0);

	/* If the codes order the candidates at random, refinement must continue, whatever the calibration. */
	for (int k = 1; k <= 10000; k *= 10)
		for (int count = 1; count < NN_STOP_MAX_CANDIDATES; count += 1 + count / 8)
			CHECK_COMPARE(nn_stop_get_required_candidate_count((NnStopThresholds){0, 0}, count / 2.0, k), >,
			              count);
}

TEST(stop_rule_refine_statistic_inverts_refine_rule)
{
	const double statistic = nn_stop_compute_refine_statistic(100, 10, 80, 10);

	CHECK_NEAR(statistic, 8, 0);
	CHECK_NEAR(nn_stop_get_required_candidate_count((NnStopThresholds){0, (float) statistic}, 10, 10), 80, 0);
	CHECK_NEAR(nn_stop_compute_refine_statistic(10, 4, 9, 10), 0, 0);

	/* The 6 unknown candidates are assumed to have rank min(refined_count / 2, 10). */
	CHECK_NEAR(nn_stop_compute_refine_statistic(10, 4, 10, 10), 2.5, 0);
	CHECK_NEAR(nn_stop_compute_refine_statistic(40, 4, 80, 10), 8, 0);
}

TEST(stop_rule_equivalent_limit)
{
	NnIterationStats stats = {.k = 10, .hit_count = 10};

	CHECK_EQUAL(nn_stop_get_reference_hit_index(&stats), -1);
	CHECK_NEAR(nn_stop_compute_equivalent_limit(&stats), 10, 0);

	/* A random filter spreads the rejections among the hits. */
	stats.rejected_count = 90;
	stats.nearer_rejected_count = 27;
	CHECK_EQUAL(nn_stop_get_reference_hit_index(&stats), 2);
	CHECK_NEAR(nn_stop_compute_equivalent_limit(&stats), 100, 0);

	/* A filter that rejects the query's neighborhood puts them all first. */
	stats.nearer_rejected_count = 90;
	CHECK_NEAR(nn_stop_compute_equivalent_limit(&stats), 184, 0);

	stats.hit_count = 2;
	CHECK_NEAR(nn_stop_compute_equivalent_limit(&stats), 100, 0);
	stats.reached_bound = true;
	CHECK_EQUAL(nn_stop_get_reference_hit_index(&stats), -1);
	CHECK_NEAR(nn_stop_compute_equivalent_limit(&stats), 180, 0);
}

/* Returns a first iteration for LIMIT 10 that refined 100 candidates, as many as required. */
static NnIterationStats
make_iteration(int hit_count, int rejected_count)
{
	return (NnIterationStats){.k = 10,
	                          .effective_k = 10,
	                          .hit_count = hit_count,
	                          .rejected_count = rejected_count,
	                          .refined_count = 100,
	                          .required_candidate_count = 100,
	                          .has_more_candidates = true,
	                          .has_more_lists = true};
}

#define CHECK_RETRY(stats, expected_k, expected_count)                                                       \
	do                                                                                                       \
	{                                                                                                        \
		const NnIterationStats input = (stats);                                                              \
		const NnRetryDecision decision = nn_stop_decide_retry(&input);                                       \
                                                                                                             \
		CHECK_EQUAL(decision.action, NN_RETRY_AGAIN);                                                        \
		CHECK_NEAR(decision.effective_k, expected_k, 1e-9);                                                  \
		CHECK_NEAR(decision.min_candidate_count, expected_count, 0);                                         \
	} while (0)

TEST(stop_rule_retry_with_all_hits)
{
	NnIterationStats stats = make_iteration(10, 1);

	CHECK_EQUAL(nn_stop_decide_retry(&stats).action, NN_RETRY_DONE);
	CHECK_RETRY(make_iteration(10, 2), 12, 100);
	stats.required_candidate_count = 114;
	CHECK_EQUAL(nn_stop_decide_retry(&stats).action, NN_RETRY_DONE);
	stats.required_candidate_count = 116;
	CHECK_RETRY(stats, 11, 116);
	stats.has_more_candidates = false;
	CHECK_EQUAL(nn_stop_decide_retry(&stats).action, NN_RETRY_DONE);
}

TEST(stop_rule_retry_with_too_few_hits)
{
	NnIterationStats stats = make_iteration(3, 0);

	CHECK_RETRY(make_iteration(9, 1), 20, 100);    /* doubled */
	CHECK_RETRY(make_iteration(4, 96), 212, 100);  /* 106 * 10 / 5 */
	CHECK_RETRY(make_iteration(0, 100), 660, 100); /* 110 * 6 */

	stats.has_more_candidates = false;
	CHECK_RETRY(stats, 25, 100);
	stats.has_more_lists = false;
	CHECK_EQUAL(nn_stop_decide_retry(&stats).action, NN_RETRY_EXACT);
	stats.reached_bound = true;
	CHECK_EQUAL(nn_stop_decide_retry(&stats).action, NN_RETRY_DONE);

	stats = make_iteration(0, NN_STOP_MAX_CANDIDATES / 6);
	CHECK_EQUAL(nn_stop_decide_retry(&stats).action, NN_RETRY_EXACT);

	CHECK_EQUAL(nn_stop_grow_partition_k(3, 10), 7);
	CHECK_EQUAL(nn_stop_grow_partition_k(7, 10), 10);
}

/*
 * For any input, a retry shrinks neither size and grows one by over 15%, so the number of retries is bounded.
 */
TEST(stop_rule_every_retry_makes_progress)
{
	NnRng rng = {1};
	int action_counts[NN_RETRY_EXACT + 1] = {0};

	for (int trial = 0; trial < 100000; trial++)
	{
		NnIterationStats stats = {.k = 1 + (int) nn_rng_next_below(&rng, 100)};

		stats.effective_k = stats.k * pow(1000, nn_rng_next_uniform(&rng));
		stats.hit_count = (int) nn_rng_next_below(&rng, 2 * stats.k);
		stats.rejected_count = (int) pow(100000, nn_rng_next_uniform(&rng)) - 1;
		stats.nearer_rejected_count = (int) nn_rng_next_below(&rng, stats.rejected_count + 1);
		stats.refined_count = stats.hit_count + stats.rejected_count;
		stats.required_candidate_count = 2 * stats.refined_count * nn_rng_next_uniform(&rng);
		stats.reached_bound = nn_rng_next_below(&rng, 2);
		stats.has_more_candidates = nn_rng_next_below(&rng, 2);
		stats.has_more_lists = nn_rng_next_below(&rng, 2);

		const NnRetryDecision decision = nn_stop_decide_retry(&stats);

		action_counts[decision.action]++;
		if (decision.action == NN_RETRY_DONE && !stats.reached_bound)
			CHECK_COMPARE(stats.hit_count, >=, stats.k);
		if (decision.action != NN_RETRY_AGAIN)
			continue;
		CHECK_COMPARE(decision.effective_k, >=, stats.effective_k);
		CHECK_COMPARE(decision.effective_k, <=, NN_STOP_MAX_CANDIDATES);
		CHECK_COMPARE(decision.min_candidate_count, >=, stats.refined_count);
		CHECK_COMPARE(fmax(decision.effective_k / stats.effective_k,
		                   decision.min_candidate_count / stats.refined_count),
		              >, 1.15);
	}
	for (int action = 0; action <= NN_RETRY_EXACT; action++)
		CHECK_COMPARE(action_counts[action], >, 1000);
}

/* A filter that passes nothing, on an unlimited table, must soon lead to exact search. */
TEST(stop_rule_retry_ends_without_hits)
{
	NnIterationStats stats = make_iteration(0, 0);
	NnRetryDecision decision = {.action = NN_RETRY_AGAIN, .effective_k = 10};
	int iteration_count = 0;

	for (; decision.action == NN_RETRY_AGAIN && iteration_count < 100; iteration_count++)
	{
		stats.effective_k = decision.effective_k;
		stats.rejected_count = stats.refined_count = 2 * (int) decision.effective_k + 5;
		decision = nn_stop_decide_retry(&stats);
	}
	CHECK_EQUAL(decision.action, NN_RETRY_EXACT);
	CHECK_EQUAL(iteration_count, 4); /* effective_k is 10, 210, 2,610 and 31,410 */
}

/* Returns a calibration with probe_threshold 10 * l + m + 1 at LIMIT index l and miss rate index m. */
static NnCalibration
make_calibration(void)
{
	NnCalibration calibration = {.residual_sq_norm_p90 = 0.08F};

	for (int l = 0; l < NN_CALIBRATED_LIMIT_COUNT; l++)
		for (int m = 0; m < NN_CALIBRATED_MISS_RATE_COUNT; m++)
			calibration.thresholds[l][m] = (NnStopThresholds){(float) (10 * l + m + 1), (float) (m + 1)};
	return calibration;
}

TEST(stop_rule_interpolates_thresholds)
{
	const NnCalibration calibration = make_calibration();
	NnStopThresholds previous = {0, 0};

	CHECK(nn_stop_is_recall_calibrated(0.998));
	CHECK(!nn_stop_is_recall_calibrated(0.999));
	for (int l = 0; l < NN_CALIBRATED_LIMIT_COUNT; l++)
		for (int m = 0; m < NN_CALIBRATED_MISS_RATE_COUNT; m++)
			CHECK_NEAR(nn_stop_get_thresholds(&calibration, nn_calibrated_limits[l],
			                                  1 - nn_calibrated_miss_rates[m], 0)
			               .probe_threshold,
			           10 * l + m + 1, 1e-5);
	CHECK_NEAR(nn_stop_get_thresholds(&calibration, 1, 1 - sqrt(0.1 * 0.05), 0).probe_threshold, 4.5, 1e-5);
	CHECK_NEAR(nn_stop_get_thresholds(&calibration, 20, 0.5, 0).probe_threshold, 1 + 10 * log10(20), 1e-5);
	CHECK_NEAR(nn_stop_get_thresholds(&calibration, 50000, 0.1, 0).probe_threshold, 31, 0);

	for (int permille = 0; permille < 998; permille++)
	{
		const NnStopThresholds thresholds = nn_stop_get_thresholds(&calibration, 30, permille / 1000.0, 0);

		CHECK_COMPARE(thresholds.probe_threshold, >=, previous.probe_threshold);
		CHECK_COMPARE(thresholds.refine_factor, >=, previous.refine_factor);
		previous = thresholds;
	}
}

TEST(stop_rule_boosts_queries_outside_reduced_space)
{
	const NnCalibration calibration = make_calibration();

	CHECK_NEAR(nn_stop_get_thresholds(&calibration, 1, 0.5, 0.08).probe_threshold, 1, 1e-6);
	CHECK_NEAR(nn_stop_get_thresholds(&calibration, 1, 0.5, 0.13).probe_threshold, 1.5, 1e-6);
	CHECK_NEAR(nn_stop_get_thresholds(&calibration, 1, 0.5, 0.13).refine_factor, 2.25, 1e-6);
	CHECK_NEAR(nn_stop_get_thresholds(&calibration, 1, 0.5, 100).probe_threshold, 2, 0);
}

TEST(stop_rule_allowed_misses)
{
	/* 10,000 * (0.1 / 1.3 - 0.7 * sqrt(0.1 / 4,000)), and 7,000 * (0.1 / 2 - the same margin) */
	CHECK_EQUAL(nn_stop_get_allowed_miss_count(10000, 10, 0.1, false), 734);
	CHECK_EQUAL(nn_stop_get_allowed_miss_count(10000, 10, 0.1, true), 325);
	CHECK_EQUAL(nn_stop_get_allowed_miss_count(100, 1, 0.002, false), 0);
}

#define NEIGHBOR_COUNT 5000

/* For distinct requirements, the fitted thresholds miss exactly the allowed number of neighbors. */
TEST(stop_rule_fitted_thresholds_meet_miss_rates)
{
	static NnStopThresholds required[NEIGHBOR_COUNT];
	static NnKeyId scratch[NEIGHBOR_COUNT];
	NnStopThresholds thresholds[NN_CALIBRATED_MISS_RATE_COUNT];

	for (int i = 0; i < NEIGHBOR_COUNT; i++)
		required[i] = (NnStopThresholds){(float) (i * 1237 % NEIGHBOR_COUNT), (float) i};
	nn_stop_fit_thresholds(required, NEIGHBOR_COUNT, 10, false, scratch, thresholds);
	for (int m = 0; m < NN_CALIBRATED_MISS_RATE_COUNT; m++)
	{
		int miss_count = 0;

		for (int i = 0; i < NEIGHBOR_COUNT; i++)
			miss_count += required[i].probe_threshold > thresholds[m].probe_threshold ||
			              required[i].refine_factor > thresholds[m].refine_factor;
		CHECK_EQUAL(miss_count,
		            nn_stop_get_allowed_miss_count(NEIGHBOR_COUNT, 10, nn_calibrated_miss_rates[m], false));
		CHECK_COMPARE(miss_count, <, NEIGHBOR_COUNT * nn_calibrated_miss_rates[m]);
		if (m > 0)
		{
			CHECK_COMPARE(thresholds[m].probe_threshold, >=, thresholds[m - 1].probe_threshold);
			CHECK_COMPARE(thresholds[m].refine_factor, >=, thresholds[m - 1].refine_factor);
		}
	}

	nn_stop_fit_thresholds(required, 0, 10, false, scratch, thresholds);
	CHECK_COMPARE(thresholds[0].probe_threshold, >, 1e29);
	CHECK_COMPARE(thresholds[0].refine_factor, >, NN_STOP_MAX_CANDIDATES);
}

TEST(stop_rule_raises_thresholds_of_large_limits)
{
	NnCalibration calibration = {0};

	for (int l = 0; l < NN_CALIBRATED_LIMIT_COUNT; l++)
		calibration.thresholds[l][LAST_RATE] = (NnStopThresholds){(float) (4 - l), (float) (1 + l)};

	/* Only LIMIT 1,000 is more than 5% of 2,000 rows. */
	nn_stop_adjust_for_table_growth(&calibration, 2000);
	CHECK_NEAR(calibration.thresholds[2][LAST_RATE].probe_threshold, 2, 0);
	CHECK_NEAR(calibration.thresholds[3][LAST_RATE].probe_threshold, 2, 0);
	CHECK_NEAR(calibration.thresholds[3][LAST_RATE].refine_factor, 4, 0);

	nn_stop_adjust_for_table_growth(&calibration, 100);
	CHECK_NEAR(calibration.thresholds[3][LAST_RATE].probe_threshold, 4, 0);
}
