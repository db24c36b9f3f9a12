/* Brute-force k-NN search by blocked matrix products, with one task per block of queries. */
#include "core/math/knn_scan.h"

#include "core/base/thread_pool.h"

/* Query blocks per thread between cancellation checks. */
#define TASKS_PER_CANCEL_CHECK 64

typedef struct ScanState
{
	const NnKnnScan *scan;
	const NnMatrix *rows;
	int first_row;
	NnKnnBlockCallback callback;
	void *context;
} ScanState;

NnKnnScan
nn_knn_scan_create(NnArena *arena, const NnMatrix *queries, int query_block_size, int row_block_size)
{
	const int task_count = nn_count_row_blocks(queries->rows, query_block_size);
	const size_t worker_count = NN_MIN(arena->env->thread_count, task_count);

	return (NnKnnScan){.env = arena->env,
	                   .queries = *queries,
	                   .query_block_size = query_block_size,
	                   .row_block_size = row_block_size,
	                   .cross_terms = nn_arena_alloc(arena, worker_count * query_block_size * row_block_size,
	                                                 sizeof(float))};
}

static void
scan_query_block(void *context, int task, int worker)
{
	const ScanState *state = context;
	const NnKnnScan *scan = state->scan;
	const NnMatrix queries = nn_matrix_get_row_block(&scan->queries, task, scan->query_block_size);
	float *scratch = scan->cross_terms + (size_t) worker * scan->query_block_size * scan->row_block_size;

	for (int block = 0; block < nn_count_row_blocks(state->rows->rows, scan->row_block_size); block++)
	{
		const NnMatrix rows = nn_matrix_get_row_block(state->rows, block, scan->row_block_size);
		const NnMatrix cross_terms = {scratch, queries.rows, rows.rows};

		nn_knn_compute_cross_terms(&queries, &rows, &cross_terms);
		state->callback(state->context, &cross_terms, task * scan->query_block_size,
		                state->first_row + block * scan->row_block_size);
	}
}

NnStatus
nn_knn_scan_rows(const NnKnnScan *scan, const NnMatrix *rows, int first_row, NnKnnBlockCallback callback,
                 void *context)
{
	NN_ASSERT(rows->cols == scan->queries.cols);

	ScanState state = {scan, rows, first_row, callback, context};

	return nn_parallel_for_cancelable(scan->env,
	                                  nn_count_row_blocks(scan->queries.rows, scan->query_block_size),
	                                  TASKS_PER_CANCEL_CHECK, scan_query_block, &state);
}
