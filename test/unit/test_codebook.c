/* Tests the codebook, calibration and the list scan together, on an index in memory. */
#include <string.h>

#include "check.h"
#include "core/ivf/calibrate.h"
#include "core/math/linalg.h"
#include "samples.h"
#include "train_quantizer.h"

/* An index in memory. Each list has capacity for every row. */
typedef struct MemoryIndex
{
	const NnMatrix *rows;
	NnCodebook codebook;
	uint8_t *blocks;
	size_t list_bytes;
	int *counts;
} MemoryIndex;

#define INDEX_ROWS 400
#define INDEX_QUERIES 20

static NnStatus
read_lists(void *callback_arg, NnIvfScan *scan, int first_probe, int end_probe)
{
	const MemoryIndex *index = callback_arg;

	for (int probe_index = first_probe; probe_index < end_probe; probe_index++)
	{
		const int list = scan->probe_order.probes[probe_index].list;

		NN_TRY(nn_ivf_scan_add_blocks(scan, probe_index, index->blocks + list * index->list_bytes,
		                              NN_ROUND_UP(index->counts[list], NN_LANES) / NN_LANES));
	}
	return NN_OK;
}

static NnStatus
fill_lists(NnArena *arena, MemoryIndex *index, const NnMatrix *preprocessed)
{
	NnCodebook *codebook = &index->codebook;
	const int dims = nn_rabitq_get_dims(codebook->format);
	const NnMatrix reduced = {NN_NEW(arena, float, (size_t) INDEX_ROWS *(dims + 1)), INDEX_ROWS, dims + 1};
	const NnMatrix points = {NN_NEW(arena, float, (size_t) INDEX_ROWS *dims), INDEX_ROWS, dims};
	NnProbeOrder order;

	if (arena->failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_codebook_reduce_batch(arena->env, codebook, preprocessed, &reduced));
	for (int row = 0; row < INDEX_ROWS; row++)
		memcpy(nn_matrix_get_row(&points, row), nn_matrix_get_row(&reduced, row), dims * sizeof(float));
	NN_TRY(train_quantizer(arena, &points, 8, false, &codebook->coarse_quantizer, &order));

	index->list_bytes = INDEX_ROWS / NN_LANES * NN_CODE_BLOCK_BYTES(codebook->format);
	index->blocks = nn_arena_alloc(arena, codebook->coarse_quantizer.list_count, index->list_bytes);
	index->counts = NN_NEW(arena, int, codebook->coarse_quantizer.list_count);
	if (arena->failed)
		return NN_NO_MEMORY;
	for (int position = 0; position < codebook->coarse_quantizer.list_count * INDEX_ROWS; position++)
		nn_rabitq_clear_entry(codebook->format, index->blocks, position);
	for (int row = 0; row < INDEX_ROWS; row++)
	{
		const NnProbe assignment = nn_coarse_assign_list(&order, nn_matrix_get_row(&reduced, row));
		uint32_t entry[NN_MAX_CODE_ENTRY_WORDS];

		nn_codebook_encode_vector(codebook, &assignment, nn_matrix_get_row(&reduced, row), row, entry);
		nn_rabitq_pack_entry(codebook->format, index->blocks,
		                     assignment.list * INDEX_ROWS + index->counts[assignment.list]++, entry);
	}
	return NN_OK;
}

static NnStatus
calibrate_index(NnArena *arena, MemoryIndex *index, const NnMatrix *preprocessed, NnCalibration *calibration)
{
	const NnMatrix queries = nn_matrix_slice_rows(preprocessed, 0, INDEX_QUERIES);
	uint32_t query_ids[INDEX_QUERIES];
	NnGroundTruth ground_truth;

	for (int q = 0; q < INDEX_QUERIES; q++)
		query_ids[q] = q;
	NN_TRY(nn_calibration_prepare(arena, &index->codebook.preprocessor, &queries, &ground_truth));
	NN_TRY(nn_ground_truth_add_rows(&ground_truth, preprocessed, 0));
	return nn_calibration_fit_thresholds(&index->codebook, read_lists, index, &ground_truth, query_ids,
	                                     calibration);
}

/* Runs each step of a build, then searches for one of the rows, which must be ranked first. */
static NnStatus
build_and_search(NnArena *arena, void *context)
{
	MemoryIndex index = *(const MemoryIndex *) context;
	NnMatrix preprocessed = *index.rows;
	const size_t size = (size_t) preprocessed.rows * preprocessed.cols;
	uint64_t tags[INDEX_ROWS] = {0};
	NnCalibration calibration;
	NnIvfScan scan;

	preprocessed.values = NN_NEW(arena, float, size);
	if (arena->failed)
		return NN_NO_MEMORY;
	memcpy(preprocessed.values, index.rows->values, size * sizeof(float));
	NN_TRY(nn_preprocessor_fit(arena, NN_METRIC_L2, &preprocessed, tags, &index.codebook.preprocessor));
	NnSampleKnn sample_knn;

	NN_TRY(nn_sample_knn_compute(arena->env, &preprocessed, &sample_knn));
	NN_TRY(nn_codebook_train_reducer(arena, &sample_knn, INDEX_ROWS, &index.codebook));
	NN_TRY(fill_lists(arena, &index, &preprocessed));
	NN_TRY(calibrate_index(arena, &index, &preprocessed, &calibration));

	const NnVector query = {nn_matrix_get_row(index.rows, 77), preprocessed.cols, false};
	const NnStopThresholds thresholds = nn_stop_get_thresholds(&calibration, 10, 0.99, 0);

	CHECK_COMPARE(thresholds.probe_threshold, >=,
	              nn_stop_get_thresholds(&calibration, 10, 0.9, 0).probe_threshold);
	NN_TRY(nn_ivf_scan_init(arena, &index.codebook, &scan));
	CHECK(nn_ivf_scan_start(&scan, query, read_lists, &index));

	const NnStatus status = nn_ivf_scan_probe_to_threshold(&scan, thresholds.probe_threshold, 10, 0);

	if (status == NN_OK)
		CHECK_EQUAL(scan.sq_ids[nn_keyid_get_id(scan.topk.items[0])], 77);
	nn_ivf_scan_free(&scan);
	NN_TRY(status);
	return NN_OK;
}

TEST(codebook_handles_every_failure)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix rows = sample_generate_normal(&arena, INDEX_ROWS, 16, 0.9, 1);

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	CHECK_COMPARE(check_every_failure(build_and_search, &(MemoryIndex){&rows}), >, 50);
	nn_arena_free(&arena);
}

static NnStatus
set_user_reducer(NnArena *arena, void *rows)
{
	NnMatrix components = nn_matrix_slice_rows(rows, 0, 4);
	NnCodebook codebook = {.preprocessor = nn_preprocessor_make_identity(NN_METRIC_L2, components.cols)};
	NnModel model;

	codebook.preprocessor.mean = components.values;
	NN_TRY(nn_model_create_from_components(arena, nn_zero_vector, &components, &model));
	return nn_codebook_set_user_reducer(arena->env, rows, &model, &codebook);
}

TEST(codebook_user_reducer_handles_every_failure)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 50, 16, 0.9, 1);

	CHECK_COMPARE(check_every_failure(set_user_reducer, &rows), >, 5);
	nn_arena_free(&arena);
}
