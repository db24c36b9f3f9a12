/* Finds the exact nearest neighbors of preprocessed queries by brute force. */
#include "core/ivf/ground_truth.h"

#include <math.h>

#include "core/quant/outliers.h"

#define QUERY_BLOCK_SIZE 250
#define ROW_BLOCK_SIZE 512

typedef struct BlockState
{
	const NnGroundTruth *ground_truth;
	uint32_t first_id;
} BlockState;

NnStatus
nn_ground_truth_create(NnArena *result_arena, const NnPreprocessor *preprocessor, const NnMatrix *queries,
                       const int *neighbor_counts, NnGroundTruth *ground_truth)
{
	*ground_truth =
	    (NnGroundTruth){.env = result_arena->env,
	                    .preprocessor = preprocessor,
	                    .queries = *queries,
	                    .nearest = NN_NEW(result_arena, NnTopK, queries->rows),
	                    .row_terms = NN_NEW(result_arena, float, ROW_BLOCK_SIZE),
	                    .scan = nn_knn_scan_create(result_arena, queries, QUERY_BLOCK_SIZE, ROW_BLOCK_SIZE)};

	/* One extra neighbor, since a query can be among the rows. */
	for (int q = 0; q < queries->rows && !result_arena->failed; q++)
		ground_truth->nearest[q] = nn_topk_create(
		    NN_NEW(result_arena, NnKeyId, NN_TOPK_CAPACITY(neighbor_counts[q] + 1)), neighbor_counts[q] + 1);
	return result_arena->failed ? NN_NO_MEMORY : NN_OK;
}

/* An NnKnnBlockCallback. */
static void
push_block(void *context, const NnMatrix *cross_terms, int first_query, int first_row)
{
	const BlockState *state = context;
	const NnGroundTruth *ground_truth = state->ground_truth;
	const int row_count = cross_terms->cols;
	const int padded_count = NN_ROUND_UP(row_count, NN_LANES);
	float keys[ROW_BLOCK_SIZE];

	NN_ASSERT(first_row == 0);
	for (int i = row_count; i < padded_count; i++)
		keys[i] = INFINITY;
	for (int q = 0; q < cross_terms->rows; q++)
	{
		const float *terms = nn_matrix_get_row(cross_terms, q);

		for (int i = 0; i < row_count; i++)
			keys[i] = ground_truth->row_terms[i] + terms[i];
		nn_topk_push(&ground_truth->nearest[first_query + q], keys, padded_count, state->first_id);
	}
}

NnStatus
nn_ground_truth_add_rows(NnGroundTruth *ground_truth, const NnMatrix *rows, uint32_t first_id)
{
	NN_ASSERT(rows->cols == ground_truth->queries.cols);

	ground_truth->row_count += rows->rows;
	for (int first = 0; first < rows->rows; first += ROW_BLOCK_SIZE)
	{
		const NnMatrix block = nn_matrix_slice_rows(rows, first, NN_MIN(ROW_BLOCK_SIZE, rows->rows - first));
		BlockState state = {ground_truth, first_id + first};

		for (int i = 0; i < block.rows; i++)
		{
			const float *row = nn_matrix_get_row(&block, i);

			ground_truth->row_terms[i] =
			    nn_preprocessor_is_outlier(ground_truth->preprocessor, row)
			        ? INFINITY
			        : (float) nn_preprocessor_compute_bias(ground_truth->preprocessor, row);
		}
		NN_TRY(nn_knn_scan_rows(&ground_truth->scan, &block, 0, push_block, &state));
	}
	return NN_OK;
}

const NnTopK *
nn_ground_truth_finish_query(const NnGroundTruth *ground_truth, int query, uint32_t self_id)
{
	NN_ASSERT(query >= 0 && query < ground_truth->queries.rows);

	NnTopK *nearest = &ground_truth->nearest[query];
	int kept_count = 0;

	nn_topk_sort(nearest);
	for (int i = 0; i < nearest->count && kept_count < nearest->k - 1; i++)
		if (nn_keyid_get_id(nearest->items[i]) != self_id)
			nearest->items[kept_count++] = nearest->items[i];
	nearest->count = kept_count;
	return nearest;
}
