/* Scans IVF lists until the probe rule of stop_rule.h is met. */
#include "core/ivf/ivf_scan.h"

#define INITIAL_CAPACITY 16384

NnStatus
nn_ivf_scan_init(NnArena *result_arena, const NnCodebook *codebook, NnIvfScan *scan)
{
	*scan = (NnIvfScan){.entry_arena = {.env = result_arena->env},
	                    .topk_arena = {.env = result_arena->env},
	                    .codebook = codebook,
	                    .preprocessed = NN_NEW(result_arena, float, codebook->preprocessor.dims),
	                    .reduced = NN_NEW(result_arena, float, nn_codebook_reduced_float_count(codebook)),
	                    .scratch = NN_NEW(result_arena, float, nn_codebook_scratch_float_count(codebook))};
	return nn_probe_order_init(result_arena, &codebook->coarse_quantizer, &scan->probe_order);
}

void
nn_ivf_scan_free(NnIvfScan *scan)
{
	nn_arena_free(&scan->entry_arena);
	nn_arena_free(&scan->topk_arena);
}

bool
nn_ivf_scan_start(NnIvfScan *scan, NnVector query, NnListReader read_lists, void *callback_arg)
{
	scan->read_lists = read_lists;
	scan->callback_arg = callback_arg;
	scan->scanned_list_count = scan->entry_count = scan->topk.k = scan->topk.count = 0;
	if (nn_preprocessor_apply_to_query(&scan->codebook->preprocessor, query, scan->preprocessed) !=
	    NN_PREPROCESS_OK)
		return false;
	scan->residual_sq_norm =
	    nn_codebook_reduce_vector(scan->codebook, scan->preprocessed, scan->scratch, scan->reduced);
	nn_probe_order_start(&scan->probe_order, scan->reduced);
	return true;
}

static NnStatus
grow_entry_arrays(NnIvfScan *scan, int entry_count)
{
	const int capacity = NN_MAX(entry_count, NN_MIN(NN_MAX(INITIAL_CAPACITY, 2 * scan->entry_capacity),
	                                                NN_IVF_SCAN_MAX_ENTRIES + INITIAL_CAPACITY));
	NnArena new_arena = {.env = scan->entry_arena.env};
	float *keys = NN_NEW(&new_arena, float, capacity);
	uint32_t *sq_ids = NN_NEW(&new_arena, uint32_t, capacity);
	int32_t *probe_ranks = NN_NEW(&new_arena, int32_t, capacity / NN_LANES);

	if (new_arena.failed)
	{
		nn_arena_free(&new_arena);
		return NN_NO_MEMORY;
	}
	if (scan->entry_count > 0)
	{
		memcpy(keys, scan->keys, scan->entry_count * sizeof(float));
		memcpy(sq_ids, scan->sq_ids, scan->entry_count * sizeof(uint32_t));
		memcpy(probe_ranks, scan->probe_ranks, scan->entry_count / NN_LANES * sizeof(int32_t));
	}
	nn_arena_free(&scan->entry_arena);
	scan->entry_arena = new_arena;
	scan->keys = keys;
	scan->sq_ids = sq_ids;
	scan->probe_ranks = probe_ranks;
	scan->entry_capacity = capacity;
	return NN_OK;
}

NnStatus
nn_ivf_scan_add_blocks(NnIvfScan *scan, int probe_index, const uint8_t *blocks, int block_count)
{
	NN_ASSERT(probe_index >= 0 && probe_index < scan->probe_order.probe_count);
	NN_ASSERT(scan->entry_count % NN_LANES == 0 && !nn_ivf_scan_is_full(scan));

	const int entry_count = scan->entry_count + block_count * NN_LANES;
	const NnCodeQuery query = nn_codebook_make_query(scan->codebook, &scan->probe_order.probes[probe_index]);

	if (entry_count > scan->entry_capacity)
		NN_TRY(grow_entry_arrays(scan, entry_count));
	nn_kernels.scan_codes(scan->codebook->format, blocks, block_count, &query, scan->keys + scan->entry_count,
	                      scan->sq_ids + scan->entry_count);
	for (int block = 0; block < block_count; block++)
		scan->probe_ranks[scan->entry_count / NN_LANES + block] = probe_index + 1;
	scan->entry_count = entry_count;
	return NN_OK;
}

NnStatus
nn_ivf_scan_probe_lists(NnIvfScan *scan, int probe_count)
{
	const int first_probe = scan->scanned_list_count;

	if (nn_ivf_scan_is_full(scan) || probe_count <= first_probe)
		return NN_OK;
	scan->scanned_list_count = nn_probe_order_extend(&scan->probe_order, probe_count);
	return scan->read_lists(scan->callback_arg, scan, first_probe, scan->scanned_list_count);
}

NnStatus
nn_ivf_scan_update_topk(NnIvfScan *scan, int k)
{
	if (k > scan->topk.k)
	{
		k = NN_MAX(k, 2 * scan->topk.k);
		if (k > scan->topk_capacity)
		{
			nn_arena_free(&scan->topk_arena);
			scan->topk.items = NN_NEW(&scan->topk_arena, NnKeyId, NN_TOPK_CAPACITY(k));
			scan->topk_capacity = scan->topk.items ? k : 0;
			if (scan->topk.items == NULL)
				return NN_NO_MEMORY;
		}
		scan->topk = nn_topk_create(scan->topk.items, k);
		scan->ranked_count = 0;
	}
	if (scan->ranked_count < scan->entry_count)
	{
		nn_topk_push(&scan->topk, scan->keys + scan->ranked_count, scan->entry_count - scan->ranked_count,
		             scan->ranked_count);
		nn_topk_sort(&scan->topk);
		scan->ranked_count = scan->entry_count;
	}
	return NN_OK;
}

NnTopKStats
nn_ivf_scan_get_topk_stats(const NnIvfScan *scan, int tracked_count)
{
	NN_ASSERT(tracked_count >= 1 && tracked_count <= scan->topk.k);
	NN_ASSERT(scan->ranked_count == scan->entry_count);

	int64_t probe_rank_sum = 0;

	if (scan->topk.count < tracked_count)
		return NN_TOPK_STATS_UNKNOWN;
	for (int i = 0; i < tracked_count; i++)
		probe_rank_sum += scan->probe_ranks[nn_keyid_get_id(scan->topk.items[i]) / NN_LANES];

	const double kth_sq_dist = nn_keyid_get_key(scan->topk.items[tracked_count - 1]) + scan->residual_sq_norm;

	return nn_stop_make_topk_stats((double) probe_rank_sum / tracked_count, kth_sq_dist,
	                               scan->probe_order.probes[0].sq_dist,
	                               scan->codebook->preprocessor.metric == NN_METRIC_INNER_PRODUCT);
}

double
nn_ivf_scan_get_stop_statistic(NnIvfScan *scan, NnTopKStats stats, int probe_count)
{
	if (nn_probe_order_extend(&scan->probe_order, probe_count + 1) <= probe_count)
		return INFINITY;
	return nn_stop_compute_statistic(stats, probe_count,
	                                 scan->probe_order.probes[probe_count].sort_key -
	                                     scan->probe_order.probes[0].sort_key);
}

NnStatus
nn_ivf_scan_probe_to_threshold(NnIvfScan *scan, double probe_threshold, int tracked_count,
                               int min_entry_count)
{
	for (;;)
	{
		NN_TRY(nn_ivf_scan_update_topk(scan, tracked_count));

		const NnTopKStats stats = nn_ivf_scan_get_topk_stats(scan, tracked_count);
		const int old_probe_count = scan->scanned_list_count;
		const int max_probe_count = nn_stop_get_max_probe_count(old_probe_count);
		int probe_count = nn_stop_get_min_probe_count(old_probe_count, scan->entry_count, min_entry_count);

		while (probe_count < max_probe_count &&
		       nn_ivf_scan_get_stop_statistic(scan, stats, probe_count) <= probe_threshold)
			probe_count++;
		NN_TRY(nn_ivf_scan_probe_lists(scan, probe_count));
		if (scan->scanned_list_count == old_probe_count)
			return NN_OK;
	}
}
