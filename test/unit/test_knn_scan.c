/* The brute-force k-NN scan, against dot products in double precision. */
#include "check.h"
#include "core/math/knn_scan.h"
#include "samples.h"

#define QUERY_COUNT 45
#define ROW_COUNT 70
#define DIMS 9

typedef struct Recorder
{
	float cross_terms[QUERY_COUNT][ROW_COUNT];
	int next_row[QUERY_COUNT]; /* stops advancing at a block that is out of order */
} Recorder;

static void
record_block(void *context, const NnMatrix *cross_terms, int first_query, int first_row)
{
	Recorder *recorder = context;

	for (int i = 0; i < cross_terms->rows; i++)
	{
		for (int j = 0; j < cross_terms->cols; j++)
			recorder->cross_terms[first_query + i][first_row + j] += nn_matrix_get_row(cross_terms, i)[j];
		if (recorder->next_row[first_query + i] == first_row)
			recorder->next_row[first_query + i] += cross_terms->cols;
	}
}

static void
check_scan(int query_block_size, int row_block_size)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix queries = sample_generate_normal(&arena, QUERY_COUNT, DIMS, 1, 1);
	const NnMatrix rows = sample_generate_normal(&arena, ROW_COUNT, DIMS, 1, 2);
	const NnMatrix head = nn_matrix_slice_rows(&rows, 0, 33);
	const NnMatrix tail = nn_matrix_slice_rows(&rows, head.rows, ROW_COUNT - head.rows);
	const NnKnnScan scan = nn_knn_scan_create(&arena, &queries, query_block_size, row_block_size);
	Recorder recorder = {0};

	CHECK_EQUAL(nn_knn_scan_rows(&scan, &head, 0, record_block, &recorder), NN_OK);
	CHECK_EQUAL(nn_knn_scan_rows(&scan, &tail, head.rows, record_block, &recorder), NN_OK);
	for (int query = 0; query < QUERY_COUNT; query++)
	{
		CHECK_EQUAL(recorder.next_row[query], ROW_COUNT);
		for (int row = 0; row < ROW_COUNT; row++)
		{
			double expected = 0;

			for (int i = 0; i < DIMS; i++)
				expected -= 2.0 * nn_matrix_get_row(&queries, query)[i] * nn_matrix_get_row(&rows, row)[i];
			CHECK_NEAR(recorder.cross_terms[query][row], expected, 1e-4);
		}
	}
	nn_arena_free(&arena);
}

TEST(knn_scan_visits_each_pair_once_in_row_order)
{
	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	check_scan(1, 1);
	check_scan(8, 16);
	check_scan(QUERY_COUNT, 33);
	check_scan(250, 512);
}

static NnStatus
run_scan(NnArena *arena, void *context)
{
	const NnMatrix *points = context;
	const NnKnnScan scan = nn_knn_scan_create(arena, points, 8, 16);
	Recorder recorder = {0};

	return arena->failed ? NN_NO_MEMORY : nn_knn_scan_rows(&scan, points, 0, record_block, &recorder);
}

TEST(knn_scan_reports_allocation_failure_and_cancellation)
{
	NnArena arena = {.env = &check_env};
	NnMatrix points = sample_generate_normal(&arena, QUERY_COUNT, DIMS, 1, 1);

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	CHECK_EQUAL(check_every_failure(run_scan, &points), 2);
	nn_arena_free(&arena);
}
