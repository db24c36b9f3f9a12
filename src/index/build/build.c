/*
 * Builds an index, in memory that does not grow with the table:
 *
 *   sample.c          first table scan: samples vectors, and fits the preprocessor and the reducer
 *   encode_vectors.c  second table scan: writes the SQ codes, and spools the reduced vectors
 *   cluster.c         trains the coarse quantizer on the spool, and assigns and encodes each vector
 *   write_lists.c     sorts the entries by list, and writes the lists
 *
 * The last step calibrates the stopping rule by searching the new lists. A small table gets only SQ codes.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "commands/progress.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "index/build/ambuild.h"
#include "index/build/build.h"
#include "index/storage/index_stats.h"
#include "index/storage/list_page.h"
#include "index/storage/list_reader.h"
#include "index/storage/options.h"
#include "pg/compat.h"
#include "pg/vector_arg.h"

char *
nn_ambuildphasename(int64 phase)
{
	static char *const names[] = {
	    [PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE] = "initializing",
	    [NN_PHASE_SAMPLE] = "sampling rows",
	    [NN_PHASE_TRAIN_REDUCER] = "training the reducer",
	    [NN_PHASE_ENCODE_VECTORS] = "reducing rows",
	    [NN_PHASE_CLUSTER] = "learning lists",
	    [NN_PHASE_ASSIGN_LISTS] = "assigning rows to lists",
	    [NN_PHASE_WRITE_LISTS] = "writing lists",
	    [NN_PHASE_CALIBRATE] = "calibrating recall",
	};

	return phase >= 0 && phase < (int64) lengthof(names) ? names[phase] : NULL;
}

void
nn_build_enter_phase(NnBuildPhase phase, double row_count)
{
	const int fields[] = {PROGRESS_CREATEIDX_SUBPHASE, PROGRESS_CREATEIDX_TUPLES_TOTAL,
	                      PROGRESS_CREATEIDX_TUPLES_DONE};
	const int64 values[] = {phase, (int64) row_count, 0};

	pgstat_progress_update_multi_param(lengthof(fields), fields, values);
	elog(DEBUG1, "nnembed build: %s", nn_ambuildphasename(phase));
}

/* The metapage of an index with no rows. */
static NnMeta
make_empty_meta(Relation index)
{
	NnMeta meta;

	memset(&meta, 0, sizeof(meta));
	meta.magic = NN_INDEX_MAGIC;
	meta.version = NN_INDEX_VERSION;
	meta.build_id = pg_prng_uint64(&pg_global_prng_state);
	meta.metric = nn_index_get_metric(index);
	meta.dims = nn_index_get_dimensions_option(index);
	meta.dims_fixed = meta.dims > 0;
	meta.rescales_tiny_vectors = true;
	meta.lists_start = meta.codebook_start = meta.built_end = NN_FIXED_BLOCK_COUNT;
	return meta;
}

static void
write_fixed_pages(Relation index, ForkNumber fork)
{
	PGAlignedBlock image;

	nn_page_init(image.data, NN_PAGE_META);
	nn_page_append_unlogged(index, fork, image.data);
	nn_list_page_init(NN_SPECIAL_LIST_FORMAT, image.data);
	for (BlockNumber block = NN_META_BLOCK + 1; block < NN_FIXED_BLOCK_COUNT; block++)
		nn_page_append_unlogged(index, fork, image.data);
	Assert(RelationGetNumberOfBlocksInFork(index, fork) == NN_FIXED_BLOCK_COUNT);
}

static void
calibrate_recall(NnBuildState *build)
{
	NnBufferHints buffer_hints = nn_buffer_hints_create(CurrentMemoryContext);
	NnListSource source = {build->index, &buffer_hints, build->list_heads};

	nn_buffer_hints_allocate(&buffer_hints, build->index);

	nn_build_enter_phase(NN_PHASE_CALIBRATE, 0);
	nn_build_check_status(nn_calibration_fit_thresholds(&build->codebook, nn_list_reader_read_lists, &source,
	                                                    &build->ground_truth, build->query_sq_ids,
	                                                    &build->meta.calibration));
}

static void
run_build_steps(NnBuildState *build)
{
	Relation index = build->index;
	const NnModel *named_model = nn_build_load_named_model(build);

	nn_build_sample_table(build);
	if (named_model != NULL && !nn_build_check_model_dims(build, named_model))
		named_model = NULL;
	nn_build_train_reducer(build, named_model);

	write_fixed_pages(index, MAIN_FORKNUM);
	nn_build_begin_lists(build);
	nn_build_encode_vectors(build);
	if (build->meta.trained)
		nn_build_cluster_vectors(build);

	build->meta.lists_start = RelationGetNumberOfBlocks(index);
	nn_build_write_lists(build);
	build->meta.codebook_start = RelationGetNumberOfBlocks(index);
	if (build->meta.trained)
	{
		nn_codebook_write(index, &build->codebook, build->list_heads);
		calibrate_recall(build);
	}
	build->meta.built_end = RelationGetNumberOfBlocks(index);
	build->meta.method = build->codebook.reducer.method;
	build->meta.reduced_dims = build->codebook.reducer.out_dims;
	build->meta.code_bits = build->codebook.format.bits;
	build->meta.built_row_count = (double) build->index_tuple_count;
	nn_stats_init(&build->meta, build->vector_count, &build->codebook, &build->ground_truth.queries);
	nn_meta_write_unlogged(index, MAIN_FORKNUM, &build->meta);
	if (RelationNeedsWAL(index))
		log_newpage_range(index, MAIN_FORKNUM, 0, build->meta.built_end, true);
}

static Oid
get_indexed_type(Relation heap, const IndexInfo *index_info)
{
	if (index_info->ii_IndexAttrNumbers[0] == 0)
		return exprType(linitial(index_info->ii_Expressions));
	return TupleDescAttr(RelationGetDescr(heap), index_info->ii_IndexAttrNumbers[0] - 1)->atttypid;
}

IndexBuildResult *
nn_ambuild(Relation heap, Relation index, IndexInfo *index_info)
{
	Assert(CheckRelationLockedByMe(heap, index_info->ii_Concurrent ? ShareUpdateExclusiveLock : ShareLock,
	                               true));

	IndexBuildResult *result = palloc0(sizeof(IndexBuildResult));
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed build", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old_context = MemoryContextSwitchTo(context);
	NnBuildState *build = palloc0(sizeof(NnBuildState));

	nn_vector_check_indexed_type(get_indexed_type(heap, index_info));
	build->heap = heap;
	build->index = index;
	build->index_info = index_info;
	build->meta = make_empty_meta(index);
	build->arena.env = nn_pg_env_create_unlimited(context);
	build->row_context = AllocSetContextCreate(context, "nnembed build row", ALLOCSET_DEFAULT_SIZES);
	run_build_steps(build);

	result->heap_tuples = build->heap_tuple_count;
	result->index_tuples = (double) build->index_tuple_count;
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
	return result;
}

void
nn_ambuildempty(Relation index)
{
	const NnMeta meta = make_empty_meta(index);

	write_fixed_pages(index, INIT_FORKNUM);
	nn_meta_write_unlogged(index, INIT_FORKNUM, &meta);
	log_newpage_range(index, INIT_FORKNUM, 0, NN_FIXED_BLOCK_COUNT, true);
}
