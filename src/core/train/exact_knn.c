/*
 * Exact k-NN search. The rounding error of a matrix product can exceed the distances within a tight cluster,
 * so the product only provides lower bounds, and rows that pass them are measured directly.
 */
#include "core/train/exact_knn.h"

#include "core/math/knn_scan.h"
#include "core/math/linalg.h"
#include "core/math/sorted_insert.h"
#include "core/simd/kernels.h"
#include "core/simd/vector_math.h"

#define K NN_EXACT_KNN_K

/* The shape of one matrix product. */
#define QUERY_BLOCK_SIZE 64
#define ROW_BLOCK_SIZE 512

/* Rows whose lower bounds are tested together in one vectorized loop. */
#define FILTER_CHUNK_SIZE 32

/* Multiply-adds between cancellation checks. Selection counts as SELECTION_COST_DIMS extra dimensions. */
#define WORK_PER_CANCEL_CHECK 1e9
#define SELECTION_COST_DIMS 50

/* The largest likely error of a squared distance from a matrix product, relative to the two squared norms. */
#define PRODUCT_RELATIVE_ERROR 4e-6F

typedef struct Neighbor
{
	float sq_dist;
	int row;
} Neighbor;

typedef struct SearchState
{
	const NnMatrix *queries;
	const NnMatrix *rows;
	NnKnnScan scan;
	int scanned_count;     /* the length of the prefix of `rows` that has been searched */
	float *sq_norm_bounds; /* compute_sq_norm_bound of each row */
	Neighbor *neighbors;   /* K per query, by ascending distance */
} SearchState;

static inline bool
is_nearer(Neighbor a, Neighbor b)
{
	return a.sq_dist < b.sq_dist;
}

/* A row's squared norm, minus its term of the product's error. */
NN_INLINE float
compute_sq_norm_bound(const NnMatrix *rows, int row)
{
	const float *values = nn_matrix_get_row(rows, row);

	return (1 - PRODUCT_RELATIVE_ERROR) * nn_dot_inline(values, values, rows->cols);
}

static void
insert_if_nearer(Neighbor *neighbors, NnVector query, const NnMatrix *rows, int row)
{
	const NnVector vector = {nn_matrix_get_row(rows, row), rows->cols, false};
	const Neighbor candidate = {(float) nn_kernels.squared_l2(query, vector), row};

	if (is_nearer(candidate, neighbors[K - 1]))
		NN_SORTED_INSERT(neighbors, K - 1, candidate, is_nearer);
}

/* Updates one query's neighbors from `count` rows, given -2 times its inner product with each. */
NN_VECTORIZED static void
update_neighbors(const SearchState *state, int query, const float *cross_terms, int first_row, int count)
{
	const NnVector vector = {nn_matrix_get_row(state->queries, query), state->rows->cols, false};
	const float query_bound = compute_sq_norm_bound(state->queries, query);
	const float *row_bounds = state->sq_norm_bounds + first_row;
	Neighbor *neighbors = state->neighbors + (size_t) query * K;

	for (int start = 0; start < count && neighbors[K - 1].sq_dist > 0; start += FILTER_CHUNK_SIZE)
	{
		int end = NN_MIN(start + FILTER_CHUNK_SIZE, count);
		float threshold = neighbors[K - 1].sq_dist - query_bound;
		int has_candidate = 0;

		for (int i = start; i < end; i++)
			has_candidate |= cross_terms[i] + row_bounds[i] <= threshold;
		for (int i = start; has_candidate && i < end; i++)
			if (cross_terms[i] + row_bounds[i] <= threshold)
				insert_if_nearer(neighbors, vector, state->rows, first_row + i);
	}
}

static void
process_block(void *context, const NnMatrix *cross_terms, int first_query, int first_row)
{
	for (int i = 0; i < cross_terms->rows; i++)
		update_neighbors(context, first_query + i, nn_matrix_get_row(cross_terms, i), first_row,
		                 cross_terms->cols);
}

/* Extends the searched prefix to row_count rows. */
static NnStatus
extend_prefix(SearchState *state, int row_count)
{
	const int chunk_size =
	    (int) (WORK_PER_CANCEL_CHECK / NN_EXACT_KNN_MAX_QUERIES / (state->rows->cols + SELECTION_COST_DIMS));

	while (state->scanned_count < row_count)
	{
		const int first_row = state->scanned_count;
		const NnMatrix chunk =
		    nn_matrix_slice_rows(state->rows, first_row, NN_MIN(chunk_size, row_count - first_row));

		state->scanned_count += chunk.rows;
		for (int row = first_row; row < state->scanned_count; row++)
			state->sq_norm_bounds[row] = compute_sq_norm_bound(state->rows, row);
		NN_TRY(nn_knn_scan_rows(&state->scan, &chunk, first_row, process_block, state));
	}
	return NN_OK;
}

static NnStatus
search_all_scales(SearchState *state, int scale_count, int *neighbors)
{
	for (int i = 0; i < state->queries->rows * K; i++)
		state->neighbors[i] = (Neighbor){INFINITY, -1};
	for (int scale = scale_count - 1; scale >= 0; scale--)
	{
		NN_TRY(extend_prefix(state, state->rows->rows >> scale));
		for (int query = 0; query < state->queries->rows; query++)
		{
			int *list = neighbors + nn_exact_knn_get_list_offset(scale_count, query, scale);

			for (int i = 0; i < K; i++)
				list[i] = state->neighbors[query * K + i].row;
		}
	}
	return NN_OK;
}

NnStatus
nn_exact_knn_search(const NnEnv *env, const NnMatrix *queries, const NnMatrix *rows, int scale_count,
                    int *neighbors)
{
	NN_ASSERT(queries->rows <= NN_EXACT_KNN_MAX_QUERIES && queries->cols == rows->cols);

	NnArena arena = {.env = env};
	SearchState state = {.queries = queries,
	                     .rows = rows,
	                     .scan = nn_knn_scan_create(&arena, queries, QUERY_BLOCK_SIZE, ROW_BLOCK_SIZE),
	                     .sq_norm_bounds = NN_NEW(&arena, float, rows->rows),
	                     .neighbors = NN_NEW(&arena, Neighbor, (size_t) K * queries->rows)};
	NnStatus status = arena.failed ? NN_NO_MEMORY : search_all_scales(&state, scale_count, neighbors);

	nn_arena_free(&arena);
	return status;
}
