/*
 * Calibrates the stop thresholds.
 *
 * For each query, one list scan runs until it has found all the true neighbors. Replaying the probe rule and
 * the refine rule along that scan gives the smallest thresholds that would have found each neighbor. The
 * thresholds for a recall are quantiles of those. A real search tests the rules less often than the replay
 * does, so it stops no earlier.
 */
#include "core/ivf/calibrate.h"

/*
 * Every query serves LIMIT 1 to 100. MAX_LIMIT_QUERY_COUNT of them also serve LIMIT 1,000, where recall
 * varies less between queries.
 */
#define DEFAULT_NEIGHBOR_COUNT 100
#define MAX_NEIGHBOR_COUNT 1000
#define MAX_LIMIT_QUERY_COUNT 100

#define HASH_BITS 13
#define HASH_SIZE (1 << HASH_BITS)

/* Makes a required threshold strictly greater than its statistic after conversion to float. */
#define THRESHOLD_TOLERANCE_FACTOR 1.0001

/* A true neighbor of the current query. */
typedef struct Neighbor
{
	uint32_t id;
	int entry; /* its number in the scan, or -1 if not found */
	int rank;  /* by estimate among the scan's entries, from 1 */
	NnStopThresholds required[NN_CALIBRATED_LIMIT_COUNT];
} Neighbor;

typedef struct CalibrationState
{
	NnIvfScan scan;
	Neighbor neighbors[MAX_NEIGHBOR_COUNT];
	int neighbor_count;
	int16_t hash_table[HASH_SIZE]; /* maps an id to 1 + its index in `neighbors` */
	NnKeyId by_key[MAX_NEIGHBOR_COUNT];
	float query[NN_MAX_DIMS];

	/* For each LIMIT, the required thresholds of every true neighbor of the queries so far. */
	NnStopThresholds *required[NN_CALIBRATED_LIMIT_COUNT];
	int required_counts[NN_CALIBRATED_LIMIT_COUNT];
	NnKeyId *sort_buffer;
} CalibrationState;

NnStatus
nn_calibration_prepare(NnArena *result_arena, const NnPreprocessor *preprocessor, const NnMatrix *queries,
                       NnGroundTruth *ground_truth)
{
	int neighbor_counts[NN_MAX_CALIBRATION_QUERIES];

	/* The queries for LIMIT 1,000 are spread evenly, to balance the threads. */
	for (int q = 0; q < queries->rows; q++)
		neighbor_counts[q] = q * MAX_LIMIT_QUERY_COUNT % queries->rows < MAX_LIMIT_QUERY_COUNT
		                         ? MAX_NEIGHBOR_COUNT
		                         : DEFAULT_NEIGHBOR_COUNT;
	return nn_ground_truth_create(result_arena, preprocessor, queries, neighbor_counts, ground_truth);
}

/* Returns the hash slot that holds `id`, or the empty slot where it belongs. */
static int16_t *
find_slot(CalibrationState *state, uint32_t id)
{
	uint32_t slot = id * 0x9E3779B1U >> (32 - HASH_BITS);

	while (state->hash_table[slot] != 0 && state->neighbors[state->hash_table[slot] - 1].id != id)
		slot = (slot + 1) % HASH_SIZE;
	return &state->hash_table[slot];
}

/* Records the neighbors among the entries from first_entry on, and returns their number. */
static int
record_found_neighbors(CalibrationState *state, int first_entry, const double *max_statistics)
{
	const NnIvfScan *scan = &state->scan;
	int found_count = 0;

	for (int entry = first_entry; entry < scan->entry_count; entry++)
	{
		int position = *find_slot(state, scan->sq_ids[entry]);

		if (position == 0 || !isfinite(scan->keys[entry]))
			continue;
		state->neighbors[position - 1].entry = entry;
		for (int l = 0; l < NN_CALIBRATED_LIMIT_COUNT; l++)
			state->neighbors[position - 1].required[l].probe_threshold =
			    (float) (max_statistics[l] * THRESHOLD_TOLERANCE_FACTOR);
		found_count++;
	}
	return found_count;
}

/*
 * Scans lists, and sets each neighbor's required probe_threshold just above the largest stop statistic before
 * its list. The top-k statistics are recomputed whenever the list count has grown by 1/8.
 */
static NnStatus
replay_probe_rule(CalibrationState *state, int limit_count)
{
	NnIvfScan *scan = &state->scan;
	double max_statistics[NN_CALIBRATED_LIMIT_COUNT] = {0};
	NnTopKStats stats[NN_CALIBRATED_LIMIT_COUNT] = {0};
	int stats_valid_until = -1;

	for (int found_count = 0; found_count < state->neighbor_count;)
	{
		const int probe_count = scan->scanned_list_count;
		const int first_entry = scan->entry_count;

		if (probe_count > stats_valid_until)
		{
			NN_TRY(nn_ivf_scan_update_topk(
			    scan, nn_stop_get_tracked_code_count(nn_calibrated_limits[limit_count - 1])));
			for (int l = 0; l < limit_count; l++)
				stats[l] =
				    nn_ivf_scan_get_topk_stats(scan, nn_stop_get_tracked_code_count(nn_calibrated_limits[l]));
			stats_valid_until = probe_count + probe_count / 8;
		}
		if (nn_probe_order_extend(&scan->probe_order, probe_count + 1) == probe_count)
			break;
		for (int l = 0; l < limit_count; l++)
			max_statistics[l] =
			    fmax(max_statistics[l], nn_ivf_scan_get_stop_statistic(scan, stats[l], probe_count));
		NN_TRY(nn_ivf_scan_probe_lists(scan, probe_count + 1));
		if (scan->scanned_list_count == probe_count)
			break;
		found_count += record_found_neighbors(state, first_entry, max_statistics);
	}

	/* A search whose scan is full falls back to exact search, which finds the remaining neighbors. */
	for (int i = 0; i < state->neighbor_count; i++)
		for (int l = 0; state->neighbors[i].entry < 0 && l < limit_count; l++)
			state->neighbors[i].required[l].probe_threshold =
			    (float) (max_statistics[l] * THRESHOLD_TOLERANCE_FACTOR);
	return NN_OK;
}

/* Sorts the found neighbors into state->by_key, sets their ranks, and returns their number. */
static int
rank_neighbors(CalibrationState *state)
{
	const NnIvfScan *scan = &state->scan;
	int preceding_counts[MAX_NEIGHBOR_COUNT] = {0};
	int found_count = 0;

	for (int i = 0; i < state->neighbor_count; i++)
		if (state->neighbors[i].entry >= 0)
			state->by_key[found_count++] = nn_keyid_pack(scan->keys[state->neighbors[i].entry], i);
	nn_keyid_sort(state->by_key, found_count);

	const float max_key = found_count > 0 ? nn_keyid_get_key(state->by_key[found_count - 1]) : -INFINITY;

	for (int entry = 0; entry < scan->entry_count; entry++)
		if (scan->keys[entry] < max_key)
		{
			NnKeyId item = nn_keyid_pack(scan->keys[entry], UINT32_MAX);
			int low = 0;

			for (int span = found_count; span > 1; span -= span / 2)
				low += state->by_key[low + span / 2 - 1] <= item ? span / 2 : 0;
			preceding_counts[low]++;
		}
	for (int i = 0, preceding_count = 0, rank = 0; i < found_count; i++)
	{
		preceding_count += preceding_counts[i];
		rank = NN_MAX(rank, preceding_count) + 1;
		state->neighbors[nn_keyid_get_id(state->by_key[i])].rank = rank;
	}
	return found_count;
}

/*
 * Visits the found neighbors by rank, tracking the nearest so far, and sets each one's required refine_factor
 * just above the largest refine statistic before it.
 */
static void
replay_refine_rule(CalibrationState *state, int found_count, int limit_index)
{
	const int tracked_count = nn_stop_get_tracked_sq_count(nn_calibrated_limits[limit_index]);
	bool is_tracked[MAX_NEIGHBOR_COUNT] = {false};
	int worst_index = state->neighbor_count - 1;
	int known_count = 0;
	double rank_sum = 0;
	double max_statistic = 0;

	for (int i = 0; i < found_count; i++)
	{
		const int neighbor_index = (int) nn_keyid_get_id(state->by_key[i]);
		Neighbor *neighbor = &state->neighbors[neighbor_index];
		const double statistic = nn_stop_compute_refine_statistic(rank_sum, known_count, neighbor->rank - 1,
		                                                          nn_calibrated_limits[limit_index]);

		max_statistic = NN_MAX(max_statistic, statistic);
		neighbor->required[limit_index].refine_factor = (float) (max_statistic * THRESHOLD_TOLERANCE_FACTOR);
		if (neighbor_index > worst_index)
			continue;
		is_tracked[neighbor_index] = true;
		rank_sum += neighbor->rank;
		if (++known_count > tracked_count)
		{
			while (!is_tracked[worst_index])
				worst_index--;
			rank_sum -= state->neighbors[worst_index--].rank;
			known_count--;
		}
	}
}

static NnStatus
replay_query(CalibrationState *state, const NnTopK *nearest)
{
	const int limit_count = NN_CALIBRATED_LIMIT_COUNT - (nearest->k <= MAX_NEIGHBOR_COUNT);

	/*
	 * A query with this many duplicates finds them at once, and would make the thresholds too low for others.
	 */
	if (nearest->count < DEFAULT_NEIGHBOR_COUNT ||
	    nn_keyid_get_key(nearest->items[0]) == nn_keyid_get_key(nearest->items[DEFAULT_NEIGHBOR_COUNT - 1]))
		return NN_OK;

	memset(state->hash_table, 0, sizeof(state->hash_table));
	state->neighbor_count = nearest->count;
	for (int i = 0; i < nearest->count; i++)
	{
		state->neighbors[i] = (Neighbor){.id = nn_keyid_get_id(nearest->items[i]), .entry = -1};
		*find_slot(state, state->neighbors[i].id) = (int16_t) (i + 1);
	}
	NN_TRY(replay_probe_rule(state, limit_count));

	const int found_count = rank_neighbors(state);

	for (int l = 0; l < limit_count; l++)
	{
		replay_refine_rule(state, found_count, l);
		for (int i = 0; i < NN_MIN(nn_calibrated_limits[l], state->neighbor_count); i++)
			state->required[l][state->required_counts[l]++] = state->neighbors[i].required[l];
	}
	return NN_OK;
}

static NnStatus
run_calibration(NnArena *scratch, CalibrationState *state, const NnCodebook *codebook,
                NnListReader read_lists, void *callback_arg, const NnGroundTruth *ground_truth,
                const uint32_t *query_ids, NnCalibration *calibration)
{
	const size_t capacity = (size_t) NN_MAX_CALIBRATION_QUERIES * DEFAULT_NEIGHBOR_COUNT;

	state->sort_buffer = NN_NEW(scratch, NnKeyId, capacity);
	for (int l = 0; l < NN_CALIBRATED_LIMIT_COUNT; l++)
		state->required[l] =
		    NN_NEW(scratch, NnStopThresholds,
		           NN_MIN(capacity, (size_t) NN_MAX_CALIBRATION_QUERIES * nn_calibrated_limits[l]));
	NN_TRY(nn_ivf_scan_init(scratch, codebook, &state->scan));

	for (int q = 0; q < ground_truth->queries.rows; q++)
	{
		nn_preprocessor_invert(&codebook->preprocessor, nn_matrix_get_row(&ground_truth->queries, q),
		                       state->query);
		if (nn_ivf_scan_start(&state->scan, (NnVector){state->query, codebook->preprocessor.dims, false},
		                      read_lists, callback_arg))
			NN_TRY(replay_query(state, nn_ground_truth_finish_query(ground_truth, q, query_ids[q])));
		state->sort_buffer[q] = nn_keyid_pack((float) NN_MAX(0, state->scan.residual_sq_norm), q);
		NN_TRY(nn_env_check_cancel(scratch->env));
	}
	nn_keyid_sort(state->sort_buffer, ground_truth->queries.rows);
	calibration->residual_sq_norm_p90 =
	    nn_keyid_get_key(state->sort_buffer[ground_truth->queries.rows * 9 / 10]);
	for (int l = 0; l < NN_CALIBRATED_LIMIT_COUNT; l++)
		nn_stop_fit_thresholds(state->required[l], state->required_counts[l], nn_calibrated_limits[l],
		                       codebook->preprocessor.metric == NN_METRIC_INNER_PRODUCT, state->sort_buffer,
		                       calibration->thresholds[l]);
	nn_stop_adjust_for_table_growth(calibration, ground_truth->row_count);
	return NN_OK;
}

NnStatus
nn_calibration_fit_thresholds(const NnCodebook *codebook, NnListReader read_lists, void *callback_arg,
                              const NnGroundTruth *ground_truth, const uint32_t *query_ids,
                              NnCalibration *calibration)
{
	NnArena scratch = {.env = ground_truth->env};
	CalibrationState *state = NN_NEW(&scratch, CalibrationState, 1);

	if (state == NULL)
		return NN_NO_MEMORY;

	NnStatus status = run_calibration(&scratch, state, codebook, read_lists, callback_arg, ground_truth,
	                                  query_ids, calibration);

	nn_ivf_scan_free(&state->scan);
	nn_arena_free(&scratch);
	return status;
}
