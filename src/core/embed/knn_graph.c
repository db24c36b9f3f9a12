/*
 * Builds the sparse affinity graph of the approximate optimizer.
 *
 * Each point keeps its nearest neighbors, and a sample of the farther ones. Within a random partition that
 * holds one point in 2^b, the r-th nearest neighbor represents 2^b points around rank r * 2^b. Each level of
 * partitions continues from the rank where the previous one stopped, and the weighted list then approximates
 * the point's full row of distances.
 */
#include "core/embed/knn_graph.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/embed/map_limits.h"
#include "core/embed/points.h"
#include "core/embed/rp_forest.h"
#include "core/math/linalg.h"

/* Neighbors of each point at the first level, which is not sampled, for a multi-scale method. */
#define NEAREST_NEIGHBORS 48

/* Each level has 2^LEVEL_BITS times the partitions of the previous one. */
#define LEVEL_BITS 3

/* The minimum k of the k-NN search at a sampled level. */
#define LEVEL_NEIGHBORS 16

/* Bounds for array sizes. */
#define MAX_LEVELS 10
#define MAX_ROW_ENTRIES (NN_RP_FOREST_MAX_NEIGHBORS + MAX_LEVELS * 2 * LEVEL_NEIGHBORS)

/* Trees and refinement rounds at the first level, and trees at sampled levels, which need less accuracy. */
#define NEAREST_TREES 8
#define NEAREST_REFINEMENTS 2
#define SAMPLE_TREES 2

/* For a single-scale method, neighbors beyond this multiple of the perplexity have negligible affinity. */
#define MAX_RANK_PER_PERPLEXITY 3

#define TASK_ROWS 256
#define ROWS_PER_CANCEL_CHECK 4096

typedef struct SamplingLevel
{
	NnRpForestConfig forest;
	int skipped_count; /* leading neighbors whose ranks an earlier level covers */
} SamplingLevel;

typedef struct BuildState
{
	const NnEnv *env;
	const NnEmbedConfig *config;
	SamplingLevel levels[MAX_LEVELS];
	int level_count;
	int point_count;
	int row_entry_count;
	float weights[MAX_ROW_ENTRIES]; /* how many points each entry of a row represents */
	NnKeyId *entries; /* point_count x row_entry_count; keys are squared distances, then affinities */
} BuildState;

/* Fills state->levels, state->weights and state->row_entry_count. */
static void
choose_levels(BuildState *state, const NnMatrix *points, const NnMatrix *pca_coordinates)
{
	const NnEmbedConfig *config = state->config;
	const int point_count = points->rows;
	const int max_rank =
	    config->multiscale
	        ? point_count
	        : (int) fminf(MAX_RANK_PER_PERPLEXITY * config->scales.min_perplexity, (float) point_count);
	int covered_rank = 0;

	for (int bits = 0; covered_rank < max_rank && state->level_count < MAX_LEVELS; bits += LEVEL_BITS)
	{
		int nearest_count =
		    config->multiscale ? NEAREST_NEIGHBORS : NN_MIN(max_rank, NN_RP_FOREST_MAX_NEIGHBORS);
		int skipped_count = covered_rank >> bits;
		int neighbor_count =
		    NN_MIN(bits == 0 ? nearest_count : NN_MAX(LEVEL_NEIGHBORS, skipped_count + LEVEL_NEIGHBORS / 2),
		           (point_count >> bits) - 1);

		if (neighbor_count <= skipped_count)
			break;
		state->levels[state->level_count++] =
		    (SamplingLevel){{.points = points,
		                     .pca_coordinates = pca_coordinates,
		                     .partition_bits = bits,
		                     .neighbor_count = neighbor_count,
		                     .tree_count = bits == 0 ? NEAREST_TREES : SAMPLE_TREES,
		                     .refinement_count = bits == 0 ? NEAREST_REFINEMENTS : 0,
		                     .seed = config->seed + bits},
		                    skipped_count};
		for (int i = skipped_count; i < neighbor_count; i++)
			state->weights[state->row_entry_count++] = ldexpf(1, bits);
		covered_rank = neighbor_count << bits;
	}
}

/* Runs the k-NN search of each level into the scratch `neighbor_lists`, and fills state->entries. */
static NnStatus
find_entries(BuildState *state, NnKeyId *neighbor_lists)
{
	double fraction_done = NN_PROGRESS_AFTER_READ;
	int column = 0;

	for (int i = 0; i < state->level_count; i++)
	{
		SamplingLevel *level = &state->levels[i];
		const int neighbor_count = level->forest.neighbor_count;

		level->forest.progress_start = fraction_done;
		level->forest.progress_span = (NN_PROGRESS_AFTER_KNN_GRAPH - fraction_done) * 2 / 3;
		fraction_done += level->forest.progress_span;
		NN_TRY(nn_rp_forest_find_neighbors(state->env, &level->forest, neighbor_lists));
		for (size_t row = 0; row < (size_t) state->point_count; row++)
			memcpy(state->entries + row * state->row_entry_count + column,
			       neighbor_lists + row * neighbor_count + level->skipped_count,
			       sizeof(NnKeyId) * (neighbor_count - level->skipped_count));
		column += neighbor_count - level->skipped_count;
	}
	return NN_OK;
}

/* Task: replaces the squared distances in a row block's entries with affinities. */
static void
compute_affinities_block(void *context, int block, int worker)
{
	const BuildState *state = context;
	const NnEmbedConfig *config = state->config;
	const NnScales scales = {config->multiscale ? config->scales.count : 1, config->scales.min_perplexity};
	float sq_dists[MAX_ROW_ENTRIES];
	float affinities[MAX_ROW_ENTRIES];
	float precisions[NN_MAX_SCALES];

	for (size_t row = (size_t) block * TASK_ROWS;
	     row < (size_t) NN_MIN((block + 1) * TASK_ROWS, state->point_count); row++)
	{
		NnKeyId *entries = state->entries + row * state->row_entry_count;

		for (int i = 0; i < state->row_entry_count; i++)
			sq_dists[i] = nn_keyid_get_key(entries[i]);
		nn_lanes_mask_self_and_padding(sq_dists, state->row_entry_count, -1);
		nn_affinities_compute(&(NnDistanceRow){sq_dists, state->weights, state->row_entry_count}, scales,
		                      precisions, affinities);
		for (int i = 0; i < state->row_entry_count; i++)
			entries[i] = nn_keyid_pack(affinities[i], nn_keyid_get_id(entries[i]));
	}
}

/* Numbers the points in the order of a random projection tree, for locality. `order` is scratch space. */
static NnStatus
assign_vertex_ids(const NnEnv *env, const NnMatrix *pca_coordinates, NnKeyId *order, int *vertex_ids)
{
	nn_keyid_fill_sequence(order, pca_coordinates->rows);
	NN_TRY(nn_median_split_nodes(env, (NnMedianSplit){pca_coordinates, true}, 0,
	                             nn_median_split_compute_depth(pca_coordinates->rows, NN_CHUNK_LANES),
	                             order));
	for (int i = 0; i < pca_coordinates->rows; i++)
		vertex_ids[nn_keyid_get_id(order[i])] = i;
	return NN_OK;
}

/*
 * Symmetrizes: stores each entry as an edge in both directions, at half its weight. This is a counting sort
 * in which each row fills from its end.
 */
static NnStatus
scatter_edges(const BuildState *state, NnKnnGraph *graph)
{
	size_t *offsets = graph->row_offsets;

	for (size_t i = 0; i < (size_t) state->point_count * state->row_entry_count; i++)
	{
		offsets[graph->vertex_ids[nn_keyid_get_id(state->entries[i])]]++;
		if (i % (1 << 22) == 0)
			NN_TRY(nn_env_check_cancel(state->env));
	}
	for (int row = 0; row <= state->point_count; row++)
		offsets[row] +=
		    (row > 0 ? offsets[row - 1] : 0) + (row < state->point_count ? state->row_entry_count : 0);
	for (size_t row = 0; row < (size_t) state->point_count; row++)
	{
		for (int i = 0; i < state->row_entry_count; i++)
		{
			const NnKeyId entry = state->entries[row * state->row_entry_count + i];
			const int from = graph->vertex_ids[row];
			const int to = graph->vertex_ids[nn_keyid_get_id(entry)];
			const size_t forward_edge = --offsets[from];
			const size_t reverse_edge = --offsets[to];

			graph->targets[forward_edge] = to;
			graph->targets[reverse_edge] = from;
			graph->weights[forward_edge] = graph->weights[reverse_edge] = nn_keyid_get_key(entry) / 2;
		}
		if (row % ROWS_PER_CANCEL_CHECK == 0)
			NN_TRY(nn_env_check_cancel(state->env));
	}
	return NN_OK;
}

/*
 * Merges the duplicate edges of mutual neighbors in place. `edge_positions` must be zeroed, and records for
 * each target the position of its latest edge.
 */
static NnStatus
merge_duplicate_edges(const BuildState *state, size_t *edge_positions, NnKnnGraph *graph)
{
	size_t edge_count = 0;

	for (int row = 0; row < state->point_count; row++)
	{
		const size_t start = edge_count;

		for (size_t i = graph->row_offsets[row]; i < graph->row_offsets[row + 1]; i++)
		{
			size_t *position = &edge_positions[graph->targets[i]]; /* 1-based */

			if (*position > start)
				graph->weights[*position - 1] += graph->weights[i];
			else
			{
				graph->targets[edge_count] = graph->targets[i];
				graph->weights[edge_count] = graph->weights[i];
				*position = ++edge_count;
			}
		}
		graph->row_offsets[row] = start;
		if (row % ROWS_PER_CANCEL_CHECK == 0)
			NN_TRY(nn_env_check_cancel(state->env));
	}
	graph->row_offsets[state->point_count] = edge_count;
	return NN_OK;
}

static NnStatus
build_graph(NnArena *result_arena, NnArena *scratch, BuildState *state, NnKnnGraph *graph)
{
	const size_t point_count = state->point_count;
	NnKeyId *neighbor_lists = NN_NEW(
	    scratch, NnKeyId, point_count * NN_MAX(state->levels[0].forest.neighbor_count, 2 * LEVEL_NEIGHBORS));
	size_t *edge_positions = NN_NEW(scratch, size_t, point_count);

	state->entries = NN_NEW(scratch, NnKeyId, point_count * state->row_entry_count);
	graph->vertex_ids = NN_NEW(result_arena, int, point_count);
	graph->row_offsets = NN_NEW(result_arena, size_t, point_count + 1);
	graph->targets = NN_NEW(result_arena, uint32_t, 2 * point_count * state->row_entry_count);
	graph->weights = NN_NEW(result_arena, float, 2 * point_count * state->row_entry_count + NN_CHUNK_LANES);
	if (scratch->failed || result_arena->failed)
		return NN_NO_MEMORY;
	NN_TRY(find_entries(state, neighbor_lists));
	NN_TRY(nn_parallel_for_cancelable(state->env, nn_count_row_blocks(state->point_count, TASK_ROWS), 16,
	                                  compute_affinities_block, state));
	NN_TRY(assign_vertex_ids(state->env, state->levels[0].forest.pca_coordinates, neighbor_lists,
	                         graph->vertex_ids));
	NN_TRY(scatter_edges(state, graph));
	return merge_duplicate_edges(state, edge_positions, graph);
}

NnStatus
nn_knn_graph_build(NnArena *result_arena, const NnEmbedConfig *config, const NnMatrix *points,
                   const NnMatrix *pca_coordinates, NnKnnGraph *graph)
{
	NN_ASSERT(points->rows >= NN_MAP_MIN_APPROXIMATE_ROWS && pca_coordinates->rows == points->rows);

	NnArena scratch = {.env = result_arena->env};
	BuildState state = {.env = result_arena->env, .config = config, .point_count = points->rows};

	choose_levels(&state, points, pca_coordinates);

	NnStatus status = build_graph(result_arena, &scratch, &state, graph);

	nn_arena_free(&scratch);
	return status;
}
