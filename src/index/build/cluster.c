/* Trains the coarse quantizer, assigns each spooled vector to a list, and encodes its residual. */
#include "postgres.h"

#include <math.h>

#include "commands/progress.h"
#include "pgstat.h"

#include "core/base/thread_pool.h"
#include "core/ivf/coarse_training.h"
#include "core/math/linalg.h"
#include "index/build/build.h"

/*
 * Entries per list. Shorter lists select candidates more precisely, but each costs a page read, and more so
 * once the index exceeds the CPU caches. Past MAX_CACHED_VECTORS, the size grows with the cube root of the
 * vector count.
 */
#define TARGET_LIST_SIZE 100
#define MAX_CACHED_VECTORS 1e6

#define SAMPLE_ROWS_PER_LIST 32

/*
 * If maintenance_work_mem allowed a smaller k-means sample than this, extra passes over part of the spool
 * compensate.
 */
#define MIN_SAMPLE_ROWS_PER_LIST 8
#define SMALL_SAMPLE_PASSES 2

/* Every backend that searches keeps a copy of the coarse quantizer. */
#define MAX_QUANTIZER_BYTES (10 << 20)
#define QUANTIZER_BYTES_PER_LIST 24

#define BATCH_SIZE 2048
#define ROWS_PER_TASK 64

typedef struct AssignmentBatch
{
	const NnCodebook *codebook;
	NnProbeOrder *probe_orders; /* one for each thread */
	char *records;
	int count;
	int stride; /* only every stride-th row is assigned */
	NnProbe *assignments;
	char *
	    entries; /* NnListEntry structs, cut to their used size; NULL while the centroids are being trained */
} AssignmentBatch;

static int
choose_list_count(const NnBuildState *build)
{
	const double dims = nn_rabitq_get_dims(build->codebook.format);
	const double max_list_count = Min(MAX_QUANTIZER_BYTES / (dims + QUANTIZER_BYTES_PER_LIST),
	                                  NN_BUILD_MEMORY(0.25) / (dims * sizeof(float)));

	const double list_size = TARGET_LIST_SIZE * Max(1, cbrt(build->vector_count / MAX_CACHED_VECTORS));

	return (int) Max(1, Min(build->vector_count / list_size, max_list_count));
}

int
nn_build_get_kmeans_sample_size(const NnBuildState *build)
{
	const double memory_capacity =
	    NN_BUILD_MEMORY(0.5) / (double) (nn_rabitq_get_dims(build->codebook.format) * sizeof(float));

	return (int) Max(choose_list_count(build),
	                 Min(memory_capacity, (double) choose_list_count(build) * SAMPLE_ROWS_PER_LIST));
}

static NnSpooledRow *
get_record(const AssignmentBatch *batch, int row)
{
	return (NnSpooledRow *) (batch->records + row * nn_spooled_row_size(batch->codebook));
}

static NnListEntry *
get_entry(const AssignmentBatch *batch, int row)
{
	return (NnListEntry *) (batch->entries + row * nn_list_entry_get_size(batch->codebook->format));
}

static void
assign_rows(void *context, int task, int worker)
{
	const AssignmentBatch *batch = context;

	for (int row = task * ROWS_PER_TASK * batch->stride;
	     row < Min(batch->count, (task + 1) * ROWS_PER_TASK * batch->stride); row += batch->stride)
	{
		const NnSpooledRow *record = get_record(batch, row);

		batch->assignments[row] = nn_coarse_assign_list(&batch->probe_orders[worker], record->reduced);
		if (batch->entries != NULL)
		{
			NnListEntry *entry = get_entry(batch, row);

			entry->heap_tid = record->tid;
			nn_codebook_encode_vector(batch->codebook, &batch->assignments[row], record->reduced,
			                          record->sq_id, entry->code);
		}
	}
}

/* Assigns the spooled vectors, and adds them to lloyd_pass or, if that is NULL, to the lists. */
static void
assign_spooled_rows(NnBuildState *build, AssignmentBatch *batch, NnLloydPass *lloyd_pass)
{
	const size_t record_size = nn_spooled_row_size(batch->codebook);

	if (BufFileSeek(build->spool, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
		        errmsg("could not rewind the index build's temporary file"));
	for (int64 done_count = 0; done_count < build->spooled_count; done_count += batch->count)
	{
		CHECK_FOR_INTERRUPTS();
		pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, done_count);
		batch->count = (int) Min(BATCH_SIZE, build->spooled_count - done_count);
		if (BufFileRead(build->spool, batch->records, batch->count * record_size) !=
		    batch->count * record_size)
			ereport(ERROR, errcode_for_file_access(),
			        errmsg("could not read the index build's temporary file"));
		nn_parallel_for(build->arena.env, nn_count_row_blocks(batch->count, ROWS_PER_TASK * batch->stride),
		                assign_rows, batch);
		for (int row = 0; row < batch->count; row += batch->stride)
		{
			NnSpooledRow *record = get_record(batch, row);

			if (lloyd_pass == NULL)
				nn_build_add_entry(build, batch->assignments[row].list, get_entry(batch, row));
			else if (record->is_training_row)
				nn_lloyd_pass_add_vector(lloyd_pass, &batch->assignments[row], record->reduced,
				                         record->reduced[lloyd_pass->coarse_quantizer->dims]);
		}
	}
}

/* One of Lloyd's iterations. A second one over all the vectors gains nothing. */
static void
run_lloyd_pass(NnBuildState *build, AssignmentBatch *batch, int stride)
{
	NnArena scratch = {.env = build->arena.env};
	NnLloydPass lloyd_pass;

	nn_build_check_status(nn_lloyd_pass_init(&scratch, &build->codebook.coarse_quantizer,
	                                         build->meta.metric == NN_METRIC_INNER_PRODUCT, &lloyd_pass));
	batch->stride = stride;
	assign_spooled_rows(build, batch, &lloyd_pass);
	nn_lloyd_pass_finish(&lloyd_pass);
	nn_arena_free(&scratch);
}

void
nn_build_cluster_vectors(NnBuildState *build)
{
	Assert(build->meta.trained && build->spool != NULL);

	NnCodebook *codebook = &build->codebook;
	const NnMatrix *sample = &build->sample.rows;
	const int thread_count = build->arena.env->thread_count;
	const int list_count = Min(choose_list_count(build), sample->rows);
	const bool is_sample_small = sample->rows < list_count * MIN_SAMPLE_ROWS_PER_LIST;
	AssignmentBatch batch = {.codebook = codebook,
	                         .probe_orders = palloc(thread_count * sizeof(NnProbeOrder)),
	                         .records = palloc(BATCH_SIZE * nn_spooled_row_size(codebook)),
	                         .assignments = palloc(BATCH_SIZE * sizeof(NnProbe))};

	/*
	 * Only if an index expression, wrongly marked IMMUTABLE, returned different vectors in the two table
	 * scans.
	 */
	if (sample->rows == 0)
		nn_build_check_status(NN_TOO_FEW_ROWS);

	nn_build_enter_phase(NN_PHASE_CLUSTER, (double) build->spooled_count);
	nn_build_check_status(nn_coarse_train(&build->arena, sample, list_count, 1, &codebook->coarse_quantizer));
	nn_reservoir_free(&build->sample);
	for (int i = 0; i < thread_count; i++)
		nn_build_check_status(
		    nn_probe_order_init(&build->arena, &codebook->coarse_quantizer, &batch.probe_orders[i]));
	for (int pass = 0; is_sample_small && pass < SMALL_SAMPLE_PASSES; pass++)
		run_lloyd_pass(build, &batch,
		               (int) Max(1, build->spooled_count / list_count / SAMPLE_ROWS_PER_LIST) + pass);
	run_lloyd_pass(build, &batch, 1);

	nn_build_enter_phase(NN_PHASE_ASSIGN_LISTS, (double) build->spooled_count);
	batch.entries = palloc0(BATCH_SIZE * nn_list_entry_get_size(codebook->format));
	assign_spooled_rows(build, &batch, NULL);
	BufFileClose(build->spool);
}
