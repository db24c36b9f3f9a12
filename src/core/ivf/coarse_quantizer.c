/* Orders IVF lists by the distance from their centroids to a reduced vector. */
#include "core/ivf/coarse_quantizer.h"

#include <math.h>

/*
 * A probe order grows in fixed stages, so that it does not depend on how it is requested. Each stage selects
 * among MIN_EXPANDED_LISTS + EXPANDED_LISTS_PER_PROBE * probes lists. Ranking a list costs about 2% of
 * scanning it.
 */
#define INITIAL_STAGE_SIZE 16
#define MIN_EXPANDED_LISTS 256
#define EXPANDED_LISTS_PER_PROBE 16

static int
get_padded_cluster_count(const NnCoarseQuantizer *quantizer)
{
	return NN_ROUND_UP(quantizer->cluster_count, NN_LANES);
}

NnStatus
nn_coarse_allocate(NnArena *result_arena, NnCoarseQuantizer *quantizer)
{
	NN_ASSERT(quantizer->cluster_count >= 1 && quantizer->cluster_count <= NN_MAX_TOP_CLUSTERS);
	NN_ASSERT(quantizer->list_count % NN_LANES == 0 && quantizer->dims <= NN_MAX_CODE_DIMS);

	const size_t dims = quantizer->dims;

	quantizer->centroids = NN_NEW(result_arena, float, dims * quantizer->cluster_count);
	quantizer->list_offsets = NN_NEW(result_arena, int32_t, quantizer->cluster_count + 1);
	quantizer->centroid_codes = NN_NEW(result_arena, uint8_t, nn_coarse_centroid_codes_size(quantizer));
	quantizer->cluster_biases = NN_NEW(result_arena, float, quantizer->cluster_count);
	quantizer->list_biases = NN_NEW(result_arena, float, quantizer->list_count);
	quantizer->weights = NN_NEW(result_arena, float, get_padded_cluster_count(quantizer) * dims);
	quantizer->sq_norms = NN_NEW(result_arena, float, get_padded_cluster_count(quantizer));
	return result_arena->failed ? NN_NO_MEMORY : NN_OK;
}

NnStatus
nn_coarse_prepare(NnCoarseQuantizer *quantizer)
{
	if (quantizer->list_offsets[0] != 0 ||
	    quantizer->list_offsets[quantizer->cluster_count] != quantizer->list_count)
		return NN_CORRUPT;
	for (int cluster = 0; cluster < quantizer->cluster_count; cluster++)
	{
		const float *centroid = quantizer->centroids + (size_t) cluster * quantizer->dims;

		if (quantizer->list_offsets[cluster] % NN_LANES != 0 ||
		    quantizer->list_offsets[cluster] > quantizer->list_offsets[cluster + 1])
			return NN_CORRUPT;
		quantizer->sq_norms[cluster] = 0;
		for (int i = 0; i < quantizer->dims; i++)
		{
			quantizer->weights[i * get_padded_cluster_count(quantizer) + cluster] = -2 * centroid[i];
			quantizer->sq_norms[cluster] += centroid[i] * centroid[i];
		}
	}
	return NN_OK;
}

bool
nn_coarse_is_list_used(const NnCoarseQuantizer *quantizer, int list)
{
	NN_ASSERT(list >= 0 && list < quantizer->list_count);

	uint32_t entry[NN_MAX_CODE_ENTRY_WORDS];

	nn_rabitq_unpack_entry(nn_coarse_get_code_format(quantizer), quantizer->centroid_codes, list, entry);
	return isfinite(nn_rabitq_get_factors(nn_coarse_get_code_format(quantizer), entry)->offset);
}

void
nn_coarse_decode_centroid(const NnCoarseQuantizer *quantizer, int list, float *centroid)
{
	NN_ASSERT(list >= 0 && list < quantizer->list_count);

	uint32_t entry[NN_MAX_CODE_ENTRY_WORDS];

	nn_rabitq_unpack_entry(nn_coarse_get_code_format(quantizer), quantizer->centroid_codes, list, entry);
	nn_rabitq_decode_8bit(nn_coarse_get_code_format(quantizer), entry, centroid);
}

NnStatus
nn_probe_order_init(NnArena *result_arena, const NnCoarseQuantizer *quantizer, NnProbeOrder *order)
{
	int8_t *values = NN_NEW(result_arena, int8_t, (size_t) quantizer->cluster_count * quantizer->dims);

	*order = (NnProbeOrder){
	    .coarse_quantizer = quantizer,
	    .cluster_keys = NN_NEW(result_arena, float, get_padded_cluster_count(quantizer)),
	    .residuals = NN_NEW(result_arena, NnInt8Vector, quantizer->cluster_count),
	    .sq_dists = NN_NEW(result_arena, float, quantizer->list_count),
	    .sort_keys = NN_NEW(result_arena, float, quantizer->list_count),
	    .list_ids = NN_NEW(result_arena, uint32_t, quantizer->list_count),
	    .block_clusters = NN_NEW(result_arena, int32_t, quantizer->list_count / NN_LANES),
	    .probes = NN_NEW(result_arena, NnProbe, quantizer->list_count),
	    .topk_items =
	        NN_NEW(result_arena, NnKeyId, NN_TOPK_CAPACITY(quantizer->list_count / 2 + INITIAL_STAGE_SIZE))};
	if (result_arena->failed)
		return NN_NO_MEMORY;
	for (int cluster = 0; cluster < quantizer->cluster_count; cluster++)
		order->residuals[cluster].values = values + (size_t) cluster * quantizer->dims;
	return NN_OK;
}

static void
add_biases(const NnProbeOrder *order, const float *restrict sq_dists, const float *restrict biases, int count,
           float *restrict keys)
{
	const float weight = order->use_biases;

	for (int i = 0; i < count; i++)
		keys[i] = sq_dists[i] + weight * biases[i];
}

static void
reset_probe_order(NnProbeOrder *order, const float *vector, bool use_biases)
{
	const NnCoarseQuantizer *quantizer = order->coarse_quantizer;

	order->vector = vector;
	order->use_biases = use_biases;
	order->expanded_cluster_count = order->expanded_list_count = order->probe_count =
	    order->requested_probe_count = 0;
	add_biases(order, quantizer->sq_norms, quantizer->cluster_biases, quantizer->cluster_count,
	           order->cluster_keys);
	for (int cluster = quantizer->cluster_count; cluster < get_padded_cluster_count(quantizer); cluster++)
		order->cluster_keys[cluster] = INFINITY;
	nn_kernels.dense(quantizer->weights, quantizer->dims, get_padded_cluster_count(quantizer), vector,
	                 order->cluster_keys);
}

void
nn_probe_order_start(NnProbeOrder *order, const float *vector)
{
	reset_probe_order(order, vector, true);
}

static void
expand_cluster(NnProbeOrder *order, int cluster)
{
	const NnCoarseQuantizer *quantizer = order->coarse_quantizer;
	const NnCodeFormat format = nn_coarse_get_code_format(quantizer);
	const int first_list = quantizer->list_offsets[cluster];
	const int list_count = quantizer->list_offsets[cluster + 1] - first_list;
	const int offset = order->expanded_list_count;
	NnInt8Vector *residual = &order->residuals[cluster];

	NN_ASSERT(offset % NN_LANES == 0 && list_count % NN_LANES == 0 &&
	          offset + list_count <= quantizer->list_count);
	nn_kernels.quantize_int8(order->vector, quantizer->centroids + (size_t) cluster * quantizer->dims,
	                         quantizer->dims, residual);

	NnCodeQuery query =
	    nn_rabitq_make_query(format, residual, residual->scale * residual->scale * (float) residual->sq_norm);

	nn_kernels.scan_codes(format,
	                      quantizer->centroid_codes + first_list / NN_LANES * NN_CODE_BLOCK_BYTES(format),
	                      list_count / NN_LANES, &query, order->sq_dists + offset, order->list_ids + offset);
	add_biases(order, order->sq_dists + offset, quantizer->list_biases + first_list, list_count,
	           order->sort_keys + offset);
	for (int block = 0; block < list_count / NN_LANES; block++)
		order->block_clusters[offset / NN_LANES + block] = cluster;
	order->cluster_keys[cluster] = INFINITY;
	order->expanded_list_count += list_count;
}

/* Expands the nearest remaining clusters, until about list_count lists are expanded. */
static void
expand_nearest_clusters(NnProbeOrder *order, int64_t list_count)
{
	const NnCoarseQuantizer *quantizer = order->coarse_quantizer;
	const int cluster_count = (int) NN_MIN(quantizer->cluster_count,
	                                       list_count * quantizer->cluster_count / quantizer->list_count + 2);

	if (cluster_count <= order->expanded_cluster_count)
		return;

	NnKeyId items[NN_TOPK_CAPACITY(NN_MAX_TOP_CLUSTERS)];
	NnTopK nearest = nn_topk_create(items, cluster_count - order->expanded_cluster_count);

	nn_topk_push(&nearest, order->cluster_keys, get_padded_cluster_count(quantizer), 0);
	nn_topk_sort(&nearest);
	for (int i = 0; i < nearest.count; i++)
		expand_cluster(order, (int) nn_keyid_get_id(items[i]));
	order->expanded_cluster_count = cluster_count;
}

/* Appends the nearest `count` expanded lists that are not yet in the order, or all if there are fewer. */
static void
append_probes(NnProbeOrder *order, int count)
{
	NnTopK nearest = nn_topk_create(order->topk_items, count);

	nn_topk_push(&nearest, order->sort_keys, order->expanded_list_count, 0);
	nn_topk_sort(&nearest);
	for (int i = 0; i < nearest.count; i++)
	{
		uint32_t index = nn_keyid_get_id(nearest.items[i]);
		int cluster = order->block_clusters[index / NN_LANES];

		NN_ASSERT(order->probe_count < order->expanded_list_count);
		order->probes[order->probe_count++] =
		    (NnProbe){(int) (order->list_ids[index] % order->coarse_quantizer->list_count), cluster,
		              order->sort_keys[index], order->sq_dists[index], &order->residuals[cluster]};
		order->sort_keys[index] = INFINITY;
	}
}

int
nn_probe_order_extend(NnProbeOrder *order, int probe_count)
{
	while (order->probe_count < probe_count)
	{
		const int old_probe_count = order->probe_count;
		const int count =
		    NN_MAX(INITIAL_STAGE_SIZE, NN_MIN(old_probe_count, order->coarse_quantizer->list_count / 2));

		order->requested_probe_count += count;
		expand_nearest_clusters(order, MIN_EXPANDED_LISTS +
		                                   (int64_t) EXPANDED_LISTS_PER_PROBE * order->requested_probe_count);
		append_probes(order, count);
		if (order->probe_count == old_probe_count &&
		    order->expanded_cluster_count == order->coarse_quantizer->cluster_count)
			break;
	}
	return NN_MIN(probe_count, order->probe_count);
}

NnProbe
nn_coarse_assign_list(NnProbeOrder *order, const float *vector)
{
	reset_probe_order(order, vector, false);
	order->probes[0] = (NnProbe){0};

	/* All lists of the nearest clusters can be unused. */
	for (int64_t list_count = MIN_EXPANDED_LISTS;
	     order->probe_count == 0 && order->expanded_cluster_count < order->coarse_quantizer->cluster_count;
	     list_count *= 2)
	{
		expand_nearest_clusters(order, list_count);
		append_probes(order, 1);
	}
	return order->probes[0];
}
