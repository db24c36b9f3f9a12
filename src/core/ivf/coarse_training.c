/* Trains the coarse quantizer by two-level k-means. */
#include "core/ivf/coarse_training.h"

#include <math.h>

#include "core/ivf/kmeans.h"
#include "core/math/dot.h"

/* With fewer lists, much of a cluster's last block of centroid codes would be padding. */
#define MIN_LISTS_PER_CLUSTER 48

static void
set_list_centroid(const NnCoarseQuantizer *quantizer, int list, const float *centroid)
{
	const NnCodeFormat format = nn_coarse_get_code_format(quantizer);
	uint32_t entry[NN_MAX_CODE_ENTRY_WORDS];
	float decoded[NN_MAX_CODE_DIMS];

	nn_rabitq_encode(format, centroid, entry, decoded);
	nn_rabitq_get_factors(format, entry)->offset = (float) nn_dot(decoded, decoded, quantizer->dims);
	nn_rabitq_get_factors(format, entry)->sq_id = list;
	nn_rabitq_pack_entry(format, quantizer->centroid_codes, list, entry);
}

/*
 * Partitions the sample rows with kmeans_label into the list_count lists of `cluster`. The two numbers differ
 * because empty k-means clusters are skipped.
 */
static NnStatus
train_cluster_lists(const NnEnv *env, const NnMatrix *sample, const int *labels, int kmeans_label,
                    int member_count, int list_count, NnRng *rng, const NnCoarseQuantizer *quantizer,
                    int cluster)
{
	NnArena scratch = {.env = env};
	const size_t dims = quantizer->dims;
	const float *cluster_centroid = quantizer->centroids + cluster * dims;
	NnMatrix members = {NN_NEW(&scratch, float, member_count *dims), 0, quantizer->dims};
	NnMatrix centroids = {NN_NEW(&scratch, float, list_count *dims), list_count, quantizer->dims};
	int *member_lists = NN_NEW(&scratch, int, member_count);
	NnStatus status = NN_NO_MEMORY;

	if (!scratch.failed)
	{
		for (int row = 0; row < sample->rows; row++)
			if (labels[row] == kmeans_label)
			{
				float *member = nn_matrix_get_row(&members, members.rows++);

				for (size_t i = 0; i < dims; i++)
					member[i] = nn_matrix_get_row(sample, row)[i] - cluster_centroid[i];
			}
		status = nn_kmeans_fit(env, &members, rng, &centroids, member_lists);
	}
	for (int i = 0; status == NN_OK && i < list_count; i++)
		set_list_centroid(quantizer, quantizer->list_offsets[cluster] + i, nn_matrix_get_row(&centroids, i));
	nn_arena_free(&scratch);
	return status;
}

/* Returns a cluster's number of lists, in proportion to its members. */
static int
apportion_lists(int list_count, int member_count, int sample_count)
{
	return member_count == 0
	           ? 0
	           : (int) NN_MAX(1, ((int64_t) list_count * member_count + sample_count / 2) / sample_count);
}

static NnStatus
train_quantizer(NnArena *result_arena, NnArena *scratch, const NnMatrix *sample, int list_count, NnRng *rng,
                NnCoarseQuantizer *quantizer)
{
	const int max_cluster_count = NN_MAX(
	    1, NN_MIN(NN_MIN((int) sqrt(list_count), list_count / MIN_LISTS_PER_CLUSTER), NN_MAX_TOP_CLUSTERS));
	NnMatrix centroids = {NN_NEW(scratch, float, (size_t) max_cluster_count * sample->cols),
	                      max_cluster_count, sample->cols};
	int *labels = NN_NEW(scratch, int, sample->rows);
	int member_counts[NN_MAX_TOP_CLUSTERS] = {0};

	if (scratch->failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_kmeans_fit(result_arena->env, sample, rng, &centroids, labels));
	for (int row = 0; row < sample->rows; row++)
		member_counts[labels[row]]++;

	*quantizer = (NnCoarseQuantizer){.dims = sample->cols};
	for (int label = 0; label < max_cluster_count; label++)
	{
		quantizer->cluster_count += member_counts[label] > 0;
		quantizer->list_count +=
		    NN_ROUND_UP(apportion_lists(list_count, member_counts[label], sample->rows), NN_LANES);
	}
	NN_TRY(nn_coarse_allocate(result_arena, quantizer));
	for (int list = 0; list < quantizer->list_count; list++)
		nn_rabitq_clear_entry(nn_coarse_get_code_format(quantizer), quantizer->centroid_codes, list);

	for (int label = 0, cluster = 0; label < max_cluster_count; label++)
	{
		int cluster_list_count = apportion_lists(list_count, member_counts[label], sample->rows);

		if (cluster_list_count == 0)
			continue;
		memcpy(quantizer->centroids + (size_t) cluster * quantizer->dims,
		       nn_matrix_get_row(&centroids, label), quantizer->dims * sizeof(float));
		quantizer->list_offsets[cluster + 1] =
		    quantizer->list_offsets[cluster] + NN_ROUND_UP(cluster_list_count, NN_LANES);
		NN_TRY(train_cluster_lists(result_arena->env, sample, labels, label, member_counts[label],
		                           cluster_list_count, rng, quantizer, cluster++));
	}
	return nn_coarse_prepare(quantizer);
}

NnStatus
nn_coarse_train(NnArena *result_arena, const NnMatrix *sample, int list_count, uint64_t seed,
                NnCoarseQuantizer *quantizer)
{
	NN_ASSERT(list_count >= 1 && list_count <= sample->rows);

	NnArena scratch = {.env = result_arena->env};
	NnStatus status = train_quantizer(result_arena, &scratch, sample, list_count, &(NnRng){seed}, quantizer);

	nn_arena_free(&scratch);
	return status;
}

NnStatus
nn_lloyd_pass_init(NnArena *result_arena, NnCoarseQuantizer *quantizer, bool train_biases, NnLloydPass *pass)
{
	*pass = (NnLloydPass){quantizer, train_biases,
	                      NN_NEW(result_arena, float, (size_t) quantizer->list_count * quantizer->dims),
	                      NN_NEW(result_arena, double, quantizer->list_count),
	                      NN_NEW(result_arena, int64_t, quantizer->list_count)};
	return result_arena->failed ? NN_NO_MEMORY : NN_OK;
}

void
nn_lloyd_pass_add_vector(NnLloydPass *pass, const NnProbe *assignment, const float *vector, double bias)
{
	NN_ASSERT(assignment->list >= pass->coarse_quantizer->list_offsets[assignment->cluster] &&
	          assignment->list < pass->coarse_quantizer->list_offsets[assignment->cluster + 1]);

	const size_t dims = pass->coarse_quantizer->dims;
	const float *cluster_centroid = pass->coarse_quantizer->centroids + assignment->cluster * dims;
	float *restrict sum = pass->residual_sums + assignment->list * dims;

	for (size_t i = 0; i < dims; i++)
		sum[i] += vector[i] - cluster_centroid[i];
	pass->bias_sums[assignment->list] += pass->train_biases ? assignment->sq_dist + bias : 0;
	pass->counts[assignment->list]++;
}

/* Updates the cluster's lists. Returns its bias: the mean bias of its vectors, relative to its centroid. */
static float
update_cluster(NnLloydPass *pass, int cluster)
{
	const NnCoarseQuantizer *quantizer = pass->coarse_quantizer;
	double bias_sum = 0;
	double vector_count = 0;

	for (int list = quantizer->list_offsets[cluster]; list < quantizer->list_offsets[cluster + 1]; list++)
	{
		float *centroid = pass->residual_sums + (size_t) list * quantizer->dims;
		double count = (double) pass->counts[list];

		if (count == 0)
		{
			nn_rabitq_clear_entry(nn_coarse_get_code_format(quantizer), quantizer->centroid_codes, list);
			continue;
		}
		for (int i = 0; i < quantizer->dims; i++)
			centroid[i] /= (float) count;
		set_list_centroid(quantizer, list, centroid);
		quantizer->list_biases[list] = (float) (pass->bias_sums[list] / count);
		bias_sum +=
		    pass->bias_sums[list] + pass->train_biases * count * nn_dot(centroid, centroid, quantizer->dims);
		vector_count += count;
	}
	return vector_count > 0 ? (float) (bias_sum / vector_count) : 0;
}

void
nn_lloyd_pass_finish(NnLloydPass *pass)
{
	for (int cluster = 0; cluster < pass->coarse_quantizer->cluster_count; cluster++)
		pass->coarse_quantizer->cluster_biases[cluster] = update_cluster(pass, cluster);
}
