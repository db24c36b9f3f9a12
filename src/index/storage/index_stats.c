/* Maintains the metapage's change counters, and detects drifted vectors. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "core/math/quantile.h"
#include "index/storage/index_stats.h"
#include "pg/pg_env.h"

/* The fraction of the build's holdout whose quantization error exceeds the baseline. */
#define BASELINE_DRIFT_FRACTION 0.05

/* A list is imbalanced beyond this multiple of its built length, or of the mean length if that is greater. */
#define MAX_LIST_GROWTH_FACTOR 3

/* A list built longer than this multiple of the mean length holds duplicates, and is too slow to count. */
#define MAX_COUNTED_LENGTH_FACTOR 8

double
nn_stats_estimate_drift(const NnMeta *meta)
{
	return Max(0, Min(1, meta->stats.drifted_count / Max(1, meta->stats.vector_count)));
}

/* A vector's squared distance from its list's centroid, plus the squared norm that the projection loses. */
static float
compute_quantization_error(const NnCodebook *codebook, const NnProbe *assignment, const float *preprocessed,
                           const float *reduced)
{
	if (codebook->is_user_supplied)
		return assignment->sq_dist;
	return (float) (assignment->sq_dist + nn_dot(preprocessed, preprocessed, codebook->preprocessor.dims) -
	                nn_dot(reduced, reduced, nn_rabitq_get_dims(codebook->format)));
}

static float
compute_baseline_error(const NnCodebook *codebook, const NnMatrix *holdout)
{
	NnArena scratch = {.env = nn_pg_env_create_unlimited(CurrentMemoryContext)};
	const int row_count = holdout->rows;
	const int float_count = nn_codebook_reduced_float_count(codebook);
	const NnMatrix reduced = {palloc((size_t) row_count * float_count * sizeof(float)), row_count,
	                          float_count};
	double *errors = palloc(row_count * sizeof(double));
	NnProbeOrder probe_order;

	nn_pg_check_status(nn_probe_order_init(&scratch, &codebook->coarse_quantizer, &probe_order),
	                   "build the index");
	nn_pg_check_status(nn_codebook_reduce_batch(scratch.env, codebook, holdout, &reduced), "build the index");
	for (int row = 0; row < row_count; row++)
	{
		const NnProbe assignment = nn_coarse_assign_list(&probe_order, nn_matrix_get_row(&reduced, row));

		errors[row] = compute_quantization_error(codebook, &assignment, nn_matrix_get_row(holdout, row),
		                                         nn_matrix_get_row(&reduced, row));
	}
	nn_arena_free(&scratch);
	return (float) nn_compute_quantile(errors, row_count, 1 - BASELINE_DRIFT_FRACTION);
}

void
nn_stats_init(NnMeta *meta, double vector_count, const NnCodebook *codebook, const NnMatrix *holdout)
{
	NnIndexStats *stats = &meta->stats;

	stats->built_at = GetCurrentTimestamp();
	stats->built_vector_count = stats->vector_count = vector_count;
	stats->null_count = Max(0, meta->built_row_count - vector_count);
	stats->block_count = meta->built_end;
	if (!meta->trained)
		return;
	stats->baseline_quantization_error = compute_baseline_error(codebook, holdout);
	for (int list = 0; list < codebook->coarse_quantizer.list_count; list++)
		stats->list_count += nn_coarse_is_list_used(&codebook->coarse_quantizer, list);
}

bool
nn_stats_is_drifted_vector(Relation index, const NnIndexCache *cache, const NnProbe *assignment,
                           const float *preprocessed, const float *reduced)
{
	Assert(assignment->list >= 0 && assignment->list < cache->directory.list_count);

	const NnIndexStats *stats = &cache->meta.stats;
	const NnList list = nn_list_directory_get_list(&cache->directory, assignment->list);
	const uint32 built_length = cache->directory.heads[assignment->list].built_entry_count;
	const double mean_length = stats->built_vector_count / stats->list_count;
	const double max_length = MAX_LIST_GROWTH_FACTOR * Max(mean_length, built_length);

	if (compute_quantization_error(&cache->codebook, assignment, preprocessed, reduced) >
	    stats->baseline_quantization_error)
		return true;
	return built_length <= MAX_COUNTED_LENGTH_FACTOR * mean_length &&
	       nn_list_get_entry_count(index, list, max_length) > max_length;
}

void
nn_stats_record_inserts(Relation index, bool is_null, bool is_drifted, NnMeta *meta)
{
	const BlockNumber block_count = RelationGetNumberOfBlocks(index);
	const NnMetaUpdate update = nn_meta_begin_update(index);
	NnIndexStats *stats = &update.meta->stats;

	stats->block_count = block_count;
	if (is_null)
		stats->null_count += NN_STATS_SAMPLE_INTERVAL;
	else
	{
		stats->vector_count += NN_STATS_SAMPLE_INTERVAL;
		stats->change_count += NN_STATS_SAMPLE_INTERVAL;

		/* The expected increment is 0 for vectors that are distributed like the holdout. */
		stats->drifted_count +=
		    NN_STATS_SAMPLE_INTERVAL * (is_drifted - BASELINE_DRIFT_FRACTION) / (1 - BASELINE_DRIFT_FRACTION);
	}
	*meta = *update.meta;
	nn_meta_finish_update(update);
}

void
nn_stats_record_vacuum(Relation index, double vector_count, double null_count, double removed_vector_count,
                       NnMeta *meta)
{
	const BlockNumber block_count = RelationGetNumberOfBlocks(index);
	const NnMetaUpdate update = nn_meta_begin_update(index);
	NnIndexStats *stats = &update.meta->stats;

	stats->block_count = block_count;
	stats->vector_count = vector_count;
	stats->null_count = null_count;
	stats->change_count += removed_vector_count;

	/* Assume that drifted vectors are deleted at the same rate as the others. */
	stats->drifted_count *= vector_count / Max(1, vector_count + removed_vector_count);
	*meta = *update.meta;
	nn_meta_finish_update(update);
}

void
nn_stats_set_rebuild_state(Relation index, const NnRebuildState *rebuild_state)
{
	const NnMetaUpdate update = nn_meta_begin_update(index);

	update.meta->rebuild_state = *rebuild_state;
	nn_meta_finish_update(update);
}
