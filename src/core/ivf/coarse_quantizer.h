/*
 * The coarse quantizer of the IVF index: a two-level centroid tree that finds the lists near a reduced vector
 * without comparing it with every centroid. The centroid of a top-level cluster is stored as floats, and the
 * centroid of each of its lists as an 8-bit RaBitQ code of the difference.
 *
 * Threads may share an NnCoarseQuantizer, but each needs its own NnProbeOrder.
 */
#ifndef NN_IVF_COARSE_QUANTIZER_H
#define NN_IVF_COARSE_QUANTIZER_H

#include "core/math/topk.h"
#include "core/quant/rabitq.h"

#define NN_MAX_TOP_CLUSTERS 512

typedef struct NnCoarseQuantizer
{
	int dims;
	int cluster_count;
	int list_count; /* including the unused numbers that pad each cluster to whole blocks */

	float *centroids;        /* of the top-level clusters: cluster_count x dims */
	int32_t *list_offsets;   /* each cluster's first list, followed by list_count */
	uint8_t *centroid_codes; /* blocks with one entry per list */

	/*
	 * The mean amount that a member adds to a query's squared distance from the centroid. 0 except under
	 * inner product.
	 */
	float *cluster_biases;
	float *list_biases;

	/*
	 * Derived by nn_coarse_prepare for nn_kernels.dense: -2 * centroids, transposed, and their squared norms.
	 */
	float *weights;
	float *sq_norms;
} NnCoarseQuantizer;

/* Returns the format of centroid_codes. */
static inline NnCodeFormat
nn_coarse_get_code_format(const NnCoarseQuantizer *quantizer)
{
	return nn_rabitq_make_format(quantizer->dims, 8);
}

/* Returns the size of centroid_codes in bytes. */
static inline size_t
nn_coarse_centroid_codes_size(const NnCoarseQuantizer *quantizer)
{
	return quantizer->list_count / NN_LANES * NN_CODE_BLOCK_BYTES(nn_coarse_get_code_format(quantizer));
}

/* Allocates zeroed arrays, given dims, cluster_count and list_count. Returns NN_OK or NN_NO_MEMORY. */
NnStatus nn_coarse_allocate(NnArena *result_arena, NnCoarseQuantizer *quantizer);

/*
 * Computes the derived fields from centroids and list_offsets. Returns NN_CORRUPT unless the offsets are
 * ascending multiples of NN_LANES from 0 to list_count.
 */
NnStatus nn_coarse_prepare(NnCoarseQuantizer *quantizer);

/* Returns false if the list number is padding, or its list was empty after training. */
bool nn_coarse_is_list_used(const NnCoarseQuantizer *quantizer, int list);

/* Writes the list's centroid minus its top-level cluster's centroid: `dims` floats. */
void nn_coarse_decode_centroid(const NnCoarseQuantizer *quantizer, int list, float *centroid);

/* One list in a probe order. */
typedef struct NnProbe
{
	int list;
	int cluster;
	float sort_key;               /* sq_dist plus the list's bias */
	float sq_dist;                /* from the vector to the list's centroid */
	const NnInt8Vector *residual; /* the vector minus the cluster's centroid */
} NnProbe;

/* The lists in approximately ascending distance from one vector, computed on demand. Reusable. */
typedef struct NnProbeOrder
{
	const NnCoarseQuantizer *coarse_quantizer;
	const float *vector;
	bool use_biases;

	float *cluster_keys;     /* +infinity once expanded */
	NnInt8Vector *residuals; /* by cluster; valid once it is expanded */
	int expanded_cluster_count;

	int expanded_list_count; /* lists of the expanded clusters, which the next four arrays describe */
	float *sq_dists;
	float *sort_keys; /* +infinity once in `probes` */
	uint32_t *list_ids;
	int32_t *block_clusters; /* the cluster of each block */

	NnProbe *probes;
	int probe_count;
	int requested_probe_count; /* total size of the stages so far */
	NnKeyId *topk_items;
} NnProbeOrder;

/* Allocates a probe order for `quantizer`, which must outlive it. Returns NN_OK or NN_NO_MEMORY. */
NnStatus nn_probe_order_init(NnArena *result_arena, const NnCoarseQuantizer *quantizer, NnProbeOrder *order);

/* Starts the probe order of a reduced query, using the biases. Keeps a pointer to `vector`. */
void nn_probe_order_start(NnProbeOrder *order, const float *vector);

/*
 * Computes the first probe_count elements of order->probes. Returns probe_count, or the number of used lists
 * if that is smaller. The order does not depend on the sequence of calls.
 */
int nn_probe_order_extend(NnProbeOrder *order, int probe_count);

/*
 * Returns the list to store a reduced vector in. Overwrites `order`; the result's residual is valid until its
 * next use.
 */
NnProbe nn_coarse_assign_list(NnProbeOrder *order, const float *vector);

#endif
