/* Ranks all rows for each query in both spaces, reading the rows once per batch of queries. */
#include "core/quality/quality.h"

#include <float.h>
#include <math.h>

#include "core/base/rng.h"
#include "core/base/thread_pool.h"
#include "core/math/linalg.h"
#include "core/quality/coranking.h"
#include "core/simd/kernels.h"
#include "core/simd/vector_math.h"

/*
 * By default, up to MAX_EXACT_ROWS rows are evaluated exactly. A larger input gets DEFAULT_QUERY_COUNT
 * queries, each with SAMPLED_RANKING_LENGTH neighbors per sampling level.
 */
#define MAX_EXACT_ROWS 5000
#define DEFAULT_QUERY_COUNT 2000
#define SAMPLED_RANKING_LENGTH 512

#define TILE_SIZE 16 /* queries whose distances to a row are computed together */

/* Limits on a batch of query tiles, including their rankings. */
#define MAX_BATCH_BYTES ((size_t) 48 << 20)
#define MAX_BATCH_TILES 64

/* Limits on a block of rows, which is processed between two cancellation checks. */
#define MAX_BLOCK_VALUES (1 << 18)
#define MAX_BLOCK_ROWS 1024

/*
 * Each Euclidean space is scaled by a power of 2 that gives its largest element this exponent. That changes
 * no rank or ratio. Squared distances cannot overflow, and underflow only for distances below 1e-300 of that
 * element.
 */
#define MAX_ELEMENT_EXPONENT 500

/* These bits of a reduced distance are randomized, so that ties do not depend on the row order. */
#define TIE_BREAK_MASK ((uint64_t) 0xFFFF)

typedef struct QueryTile
{
	int first_query;                /* the index of the query in lane 0 */
	int count;                      /* up to TILE_SIZE */
	int self_rows[TILE_SIZE];       /* each query's row index, or -1 for a separate query set */
	double *values[NN_SPACE_COUNT]; /* dims x TILE_SIZE */
	NnRanking *rankings;            /* levels x TILE_SIZE x NN_SPACE_COUNT */
	int ranked_counts[NN_MAX_SAMPLING_LEVELS][TILE_SIZE];
	NnRng rng;
} QueryTile;

typedef struct RankingPass
{
	const NnQualityRequest *request;
	NnSamplingLevels levels;
	int query_count;
	int capacity; /* of each ranking */
	double scales[NN_SPACE_COUNT];

	int tile_count;
	QueryTile *tiles;

	int block_capacity;
	int first_row; /* of the current block */
	int row_count;
	double *block[NN_SPACE_COUNT];

	NnRankingEntry *scratch;          /* `capacity` for each thread */
	NnCorankingCounts *worker_counts; /* one for each thread */
	double *ratios;                   /* one for each query */
} RankingPass;

/* A stateless random number, so that sampling does not depend on the order in which rows are read. */
static uint64_t
hash_with_seed(const RankingPass *pass, uint32_t stream, uint32_t index)
{
	NnRng seed_rng = {pass->request->seed};

	return nn_rng_next(&(NnRng){nn_rng_next(&seed_rng) ^ ((uint64_t) stream << 32 | index)});
}

static bool
is_normalized(const NnQualityRequest *request, NnSpace space)
{
	return request->cosine && space == NN_SPACE_ORIGINAL;
}

/* Raises *max_magnitude to that of the rows' elements. */
static NnStatus
update_max_magnitude(const NnEnv *env, const NnPairedRows *rows, NnSpace space, double *max_magnitude)
{
	for (int row = 0; row < rows->count; row++)
	{
		*max_magnitude = fmax(
		    *max_magnitude, nn_vector_compute_max_magnitude(rows->fetch_row(rows->callback_arg, space, row)));
		if (row % MAX_BLOCK_ROWS == 0)
			NN_TRY(nn_env_check_cancel(env));
	}
	return NN_OK;
}

static NnStatus
compute_scale(const NnEnv *env, const NnQualityRequest *request, NnSpace space, double *scale)
{
	double max_magnitude = DBL_MIN;

	NN_TRY(update_max_magnitude(env, &request->rows, space, &max_magnitude));
	if (request->queries != NULL)
		NN_TRY(update_max_magnitude(env, request->queries, space, &max_magnitude));

	/* The scale must stay finite. */
	*scale = ldexp(1, NN_MIN(MAX_ELEMENT_EXPONENT - ilogb(max_magnitude), DBL_MAX_EXP - 1));
	return NN_OK;
}

/* Writes a row's scaled values, `stride` elements apart. */
static void
load_row(const RankingPass *pass, const NnPairedRows *rows, NnSpace space, int row, double *values,
         int stride)
{
	NnVector vector = rows->fetch_row(rows->callback_arg, space, row);
	double rescaled[NN_MAX_DIMS];
	double scale = pass->scales[space];

	NN_ASSERT(vector.dims == pass->request->rows.dims[space]);
	if (is_normalized(pass->request, space))
	{
		if (nn_vector_is_tiny(vector, nn_kernels.dot(vector, vector)))
		{
			nn_vector_rescale(vector, rescaled);
			vector.values = rescaled;
		}
		scale = 1 / sqrt(nn_kernels.dot(vector, vector));
		NN_ASSERT(isfinite(scale));
	}
	for (int i = 0; i < vector.dims; i++)
		values[(size_t) i * stride] = nn_vector_get_element(vector, i) * scale;
}

static NnRanking *
get_rankings(const QueryTile *tile, int level, int lane)
{
	return &tile->rankings[(level * TILE_SIZE + lane) * NN_SPACE_COUNT];
}

static void
init_tile(const RankingPass *pass, QueryTile *tile, int first_query, NnRng *rng)
{
	const NnQualityRequest *request = pass->request;
	const NnPairedRows *source = request->queries != NULL ? request->queries : &request->rows;

	*tile = (QueryTile){.first_query = first_query,
	                    .count = NN_MIN(TILE_SIZE, pass->query_count - first_query),
	                    .values = {tile->values[NN_SPACE_ORIGINAL], tile->values[NN_SPACE_REDUCED]},
	                    .rankings = tile->rankings,
	                    .rng = {nn_rng_next(rng)}};
	for (int lane = 0; lane < tile->count; lane++)
	{
		int row = nn_rng_next_in_stratum(rng, first_query + lane, pass->query_count, source->count);

		tile->self_rows[lane] = request->queries != NULL ? -1 : row;
		for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
			load_row(pass, source, space, row, tile->values[space] + lane, TILE_SIZE);
	}
	for (int i = 0; i < pass->levels.count * TILE_SIZE * NN_SPACE_COUNT; i++)
		tile->rankings[i] = (NnRanking){.items = tile->rankings[i].items,
		                                .capacity = pass->capacity,
		                                .k = pass->levels.ranking_length,
		                                .threshold = UINT64_MAX};
}

/*
 * Squared distances from a tile's queries to two adjacent rows. Unlike a matrix product, differences in
 * double are exactly zero for duplicates and preserve ties, at any scale.
 */
NN_VECTORIZED static void
compute_two_row_distances(const double *queries, const double *rows, int dims, double (*sq_dists)[TILE_SIZE])
{
	double first_sq_dists[TILE_SIZE] = {0};
	double second_sq_dists[TILE_SIZE] = {0};

	for (int i = 0; i < dims; i++, queries += TILE_SIZE)
#pragma GCC unroll 8
		for (int lane = 0; lane < TILE_SIZE; lane++)
		{
			first_sq_dists[lane] += (queries[lane] - rows[i]) * (queries[lane] - rows[i]);
			second_sq_dists[lane] += (queries[lane] - rows[dims + i]) * (queries[lane] - rows[dims + i]);
		}
	for (int lane = 0; lane < TILE_SIZE; lane++)
	{
		sq_dists[0][lane] = first_sq_dists[lane];
		sq_dists[1][lane] = second_sq_dists[lane];
	}
}

/*
 * One row of each stratum of a level is promoted to the next level. Each tile samples independently, so that
 * the sampling errors average out.
 */
static bool
is_in_next_level(const RankingPass *pass, const QueryTile *tile, int level, int row)
{
	const int stratum_size = 1 << NN_SAMPLING_LEVEL_BITS;
	int index = row >> (level * NN_SAMPLING_LEVEL_BITS);

	return level + 1 < pass->levels.count &&
	       (int) (hash_with_seed(pass, tile->first_query + level, index / stratum_size) % stratum_size) ==
	           index % stratum_size;
}

static void
rank_row(QueryTile *tile, int level, int row, const double *original, const double *reduced,
         NnRankingEntry *scratch)
{
	for (int lane = 0; lane < tile->count; lane++)
	{
		NnRanking *rankings = get_rankings(tile, level, lane);
		uint64_t key = nn_distance_to_sort_key(reduced[lane]) & ~TIE_BREAK_MASK;

		if (row == tile->self_rows[lane])
			continue;
		tile->ranked_counts[level][lane]++;
		nn_ranking_push(&rankings[NN_SPACE_ORIGINAL],
		                (NnRankingEntry){nn_distance_to_sort_key(original[lane]), original[lane]}, scratch);
		if (key <= rankings[NN_SPACE_REDUCED].threshold)
			nn_ranking_push(
			    &rankings[NN_SPACE_REDUCED],
			    (NnRankingEntry){key | (nn_rng_next(&tile->rng) & TIE_BREAK_MASK), original[lane]}, scratch);
	}
}

static void
run_ranking_task(void *context, int task, int worker)
{
	const RankingPass *pass = context;
	const int *dims = pass->request->rows.dims;
	QueryTile *tile = &pass->tiles[task];
	NnRankingEntry *scratch = pass->scratch + (size_t) worker * pass->capacity;
	double sq_dists[NN_SPACE_COUNT][2][TILE_SIZE];

	for (int i = 0; i < pass->row_count; i++)
	{
		int row = pass->first_row + i;
		int level = 0;

		for (NnSpace space = 0; i % 2 == 0 && space < NN_SPACE_COUNT; space++)
			compute_two_row_distances(tile->values[space], pass->block[space] + (size_t) i * dims[space],
			                          dims[space], sq_dists[space]);
		do
			rank_row(tile, level, row, sq_dists[NN_SPACE_ORIGINAL][i % 2], sq_dists[NN_SPACE_REDUCED][i % 2],
			         scratch);
		while (is_in_next_level(pass, tile, level++, row));
	}
}

static void
run_counting_task(void *context, int task, int worker)
{
	const RankingPass *pass = context;
	const QueryTile *tile = &pass->tiles[task];

	for (int lane = 0; lane < tile->count; lane++)
	{
		for (int level = 0; level < pass->levels.count; level++)
		{
			NnRanking *rankings = get_rankings(tile, level, lane);

			for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
				nn_ranking_sort_and_truncate(&rankings[space],
				                             pass->scratch + (size_t) worker * pass->capacity);
			nn_coranking_add_query(&pass->worker_counts[worker], &pass->levels, level, rankings,
			                       tile->ranked_counts[level][lane]);
		}
		pass->ratios[tile->first_query + lane] =
		    nn_coranking_compute_ratio(get_rankings(tile, 0, lane), pass->request->cosine);
	}
}

static NnStatus
run_batch(const NnEnv *env, RankingPass *pass, int tile_count)
{
	/*
	 * A prime stride above any block count permutes the blocks. If sorted data were read in order, every row
	 * would displace an earlier one from the rankings.
	 */
	const int64_t block_stride = 2654435761;
	const NnPairedRows *rows = &pass->request->rows;
	int block_count = (rows->count - 1) / pass->block_capacity + 1;

	for (int block = 0; block < block_count; block++)
	{
		pass->first_row = (int) (block * block_stride % block_count) * pass->block_capacity;
		pass->row_count = NN_MIN(pass->block_capacity, rows->count - pass->first_row);
		for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
			for (int i = 0; i < pass->row_count; i++)
				load_row(pass, rows, space, pass->first_row + i,
				         pass->block[space] + (size_t) i * rows->dims[space], 1);
		nn_parallel_for(env, tile_count, run_ranking_task, pass);
		NN_TRY(nn_env_check_cancel(env));
	}
	nn_parallel_for(env, tile_count, run_counting_task, pass);
	return nn_env_check_cancel(env);
}

static RankingPass
plan_pass(const NnQualityRequest *request)
{
	int row_count = request->rows.count;
	int dims = request->rows.dims[NN_SPACE_ORIGINAL] + request->rows.dims[NN_SPACE_REDUCED];
	int max_queries = request->max_queries > 0      ? request->max_queries
	                  : row_count <= MAX_EXACT_ROWS ? row_count
	                                                : DEFAULT_QUERY_COUNT;
	RankingPass pass = {.request = request,
	                    .query_count = request->queries != NULL ? request->queries->count
	                                                            : NN_MIN(max_queries, row_count),
	                    .levels = {.candidate_count = row_count - (request->queries == NULL), .count = 1},
	                    .block_capacity = NN_MIN(NN_MIN(row_count, MAX_BLOCK_ROWS), MAX_BLOCK_VALUES / dims)};
	bool ranks_all = row_count <= NN_MAX(MAX_EXACT_ROWS, max_queries);
	NnSamplingLevels *levels = &pass.levels;

	levels->ranking_length = ranks_all ? levels->candidate_count : SAMPLED_RANKING_LENGTH;
	pass.capacity = ranks_all ? levels->ranking_length + 1 : 2 * levels->ranking_length;
	while (levels->candidate_count >> ((levels->count - 1) * NN_SAMPLING_LEVEL_BITS) > levels->ranking_length)
		levels->count++;

	size_t tile_bytes = TILE_SIZE * (dims * sizeof(double) + (size_t) levels->count * NN_SPACE_COUNT *
	                                                             pass.capacity * sizeof(NnRankingEntry));
	int total_tile_count = nn_count_row_blocks(pass.query_count, TILE_SIZE);
	int batch_count = nn_count_row_blocks(
	    total_tile_count, (int) NN_MAX(1, NN_MIN(MAX_BATCH_TILES, MAX_BATCH_BYTES / tile_bytes)));

	pass.tile_count = nn_count_row_blocks(total_tile_count, batch_count);
	return pass;
}

static void
allocate_tile(NnArena *arena, const RankingPass *pass, QueryTile *tile)
{
	size_t ranking_count = (size_t) pass->levels.count * TILE_SIZE * NN_SPACE_COUNT;
	/* An odd stride spreads the ends of the rankings over the cache sets. */
	size_t ranking_stride = pass->capacity | 1;
	NnRankingEntry *items = NN_NEW(arena, NnRankingEntry, ranking_count * ranking_stride);

	tile->rankings = NN_NEW(arena, NnRanking, ranking_count);
	for (size_t i = 0; !arena->failed && i < ranking_count; i++)
		tile->rankings[i].items = items + i * ranking_stride;
	for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
		tile->values[space] = NN_NEW(arena, double, (size_t) TILE_SIZE * pass->request->rows.dims[space]);
}

static NnStatus
allocate_pass(NnArena *arena, RankingPass *pass)
{
	int thread_count = arena->env->thread_count;

	pass->tiles = NN_NEW(arena, QueryTile, pass->tile_count);
	pass->worker_counts = NN_NEW(arena, NnCorankingCounts, thread_count);
	pass->scratch = NN_NEW(arena, NnRankingEntry, (size_t) thread_count * pass->capacity);
	/* Distances are computed for two rows at a time, so an odd row count needs one row of padding. */
	for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
		pass->block[space] =
		    NN_NEW(arena, double, (size_t) (pass->block_capacity + 1) * pass->request->rows.dims[space]);
	for (int i = 0; !arena->failed && i < pass->tile_count; i++)
		allocate_tile(arena, pass, &pass->tiles[i]);
	for (int i = 0; !arena->failed && i < thread_count; i++)
		pass->worker_counts[i] = nn_coranking_create(arena, &pass->levels);
	return arena->failed ? NN_NO_MEMORY : NN_OK;
}

/* Leaves the totals in worker_counts[0]. */
static NnStatus
run_pass(NnArena *arena, RankingPass *pass)
{
	NnRng rng = {pass->request->seed};

	NN_TRY(allocate_pass(arena, pass));
	for (NnSpace space = 0; space < NN_SPACE_COUNT; space++)
		if (!is_normalized(pass->request, space))
			NN_TRY(compute_scale(arena->env, pass->request, space, &pass->scales[space]));
	for (int query = 0; query < pass->query_count;)
	{
		int tile_count = 0;

		for (; tile_count < pass->tile_count && query < pass->query_count; tile_count++, query += TILE_SIZE)
			init_tile(pass, &pass->tiles[tile_count], query, &rng);
		NN_TRY(run_batch(arena->env, pass, tile_count));
	}
	for (int i = 1; i < arena->env->thread_count; i++)
		nn_coranking_merge_counts(&pass->worker_counts[0], &pass->worker_counts[i], &pass->levels);
	return NN_OK;
}

NnStatus
nn_quality_compute_metrics(NnArena *result_arena, const NnQualityRequest *request, NnQualityMetrics *metrics)
{
	if (request->rows.count < NN_QUALITY_MIN_ROWS ||
	    (request->queries != NULL && request->queries->count == 0))
		return NN_TOO_FEW_ROWS;

	NnArena arena = {.env = result_arena->env};
	RankingPass pass = plan_pass(request);

	pass.ratios = NN_NEW(result_arena, double, pass.query_count);
	*metrics =
	    (NnQualityMetrics){.query_count = pass.query_count,
	                       .is_sampled = pass.levels.count > 1 ||
	                                     (request->queries == NULL && pass.query_count < request->rows.count),
	                       .ratios = pass.ratios};

	NnStatus status = result_arena->failed ? NN_NO_MEMORY : run_pass(&arena, &pass);

	if (status == NN_OK)
		status = nn_coranking_compute_metrics(result_arena, &pass.worker_counts[0], &pass.levels, metrics);
	nn_arena_free(&arena);
	return status;
}
