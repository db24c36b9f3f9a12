/*
 * The entry point of the map engine: translates a method into an NnEmbedConfig, then reads the points,
 * initializes the embedding and runs an optimizer.
 */
#include "core/embed/map.h"

#include <limits.h>

#include "core/embed/config.h"
#include "core/embed/init.h"
#include "core/math/linalg.h"
#include "core/math/median_split.h"

/* Defaults of the options "perplexity" and "mix". */
#define DEFAULT_PERPLEXITY 30
#define DEFAULT_MIX 0.5

/* With fewer points, even the smallest neighborhood contains all other points, so PCA is used. */
#define MIN_POINTS 4

_Static_assert(NN_MAP_MAX_DIMS <= NN_MEDIAN_SPLIT_MAX_DIMS,
               "nn_median_split_nodes must accept any embedding");

/* The cost function of each method except NN_MAP_AUTO and NN_MAP_PCA. */
static const struct
{
	NnOutputKernel kernel;
	NnDivergence divergence;
	bool multiscale;
	bool has_mix;
} method_specs[] = {
    [NN_MAP_MS_JSE] = {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_JS, .multiscale = true, .has_mix = true},
    [NN_MAP_MS_SNE] = {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_KL, .multiscale = true},
    [NN_MAP_MS_TSNE] = {NN_KERNEL_STUDENT, NN_DIVERGENCE_KL, .multiscale = true},
    [NN_MAP_JSE] = {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_JS, .has_mix = true},
    [NN_MAP_NERV] = {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_KL, .has_mix = true},
    [NN_MAP_SNE] = {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_KL},
    [NN_MAP_TSNE] = {NN_KERNEL_STUDENT, NN_DIVERGENCE_KL},
};

NnMapOptions
nn_map_get_default_options(NnMapMethod method, int dims)
{
	return (NnMapOptions){.method = method,
	                      .dims = dims,
	                      .perplexity = DEFAULT_PERPLEXITY,
	                      .mix = DEFAULT_MIX,
	                      .exact_rows = NN_MAP_DEFAULT_EXACT_ROWS};
}

/* Only the Student kernel has a Barnes-Hut approximation. */
static bool
is_exact_only(NnMapMethod method)
{
	return method != NN_MAP_AUTO && method != NN_MAP_PCA && method_specs[method].kernel != NN_KERNEL_STUDENT;
}

static NnEmbedConfig
create_config(NnMapMethod method, const NnMapOptions *options, int point_count)
{
	const bool multiscale = method_specs[method].multiscale;
	const float min_perplexity = multiscale ? 2 : (float) fmin(options->perplexity, point_count / 2.0);

	return (NnEmbedConfig){.scales = nn_affinities_choose_scales(point_count, min_perplexity),
	                       .multiscale = multiscale,
	                       .cost = {.kernel = method_specs[method].kernel,
	                                .divergence = method_specs[method].divergence,
	                                .mix = method_specs[method].has_mix ? (float) options->mix : 0},
	                       .seed = options->seed};
}

static NnStatus
optimize_embedding(NnArena *scratch, const NnMatrix *points, const NnMapOptions *options,
                   const NnMatrix *embedding)
{
	const bool is_exact = is_exact_only(options->method) || points->rows <= options->exact_rows;
	const NnMapMethod default_method = is_exact ? NN_MAP_MS_JSE : NN_MAP_MS_TSNE;
	const NnEmbedConfig config = create_config(
	    options->method == NN_MAP_AUTO ? default_method : options->method, options, points->rows);
	const int pca_dims =
	    NN_MAX(embedding->cols, is_exact ? 0 : NN_MIN(points->cols, NN_MEDIAN_SPLIT_MAX_DIMS));
	const NnMatrix pca_coordinates = nn_matrix_create(scratch, points->rows, pca_dims);

	if (scratch->failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_embed_compute_robust_pca(scratch->env, points, options->seed, &pca_coordinates));
	nn_embed_init_coordinates(&pca_coordinates, options->seed, embedding);
	return is_exact ? nn_embed_optimize_exact(scratch, &config, points, embedding)
	                : nn_embed_optimize_approximate(scratch, &config, points, &pca_coordinates, embedding);
}

/*
 * Centers the embedding, whose mean drifts during optimization, and multiplies it by `scale`. Returns
 * NN_DIVERGED if a coordinate is not finite.
 */
static NnStatus
center_and_scale(const NnMatrix *embedding, double scale)
{
	for (int m = 0; m < embedding->cols; m++)
	{
		double sum = 0;

		for (int row = 0; row < embedding->rows; row++)
			sum += nn_matrix_get_row(embedding, row)[m];
		for (int row = 0; row < embedding->rows; row++)
		{
			float *value = &nn_matrix_get_row(embedding, row)[m];

			*value = (float) ((*value - sum / embedding->rows) * scale);
			if (!isfinite(*value))
				return NN_DIVERGED;
		}
	}
	return NN_OK;
}

static NnStatus
compute_map(NnArena *result_arena, NnArena *scratch, const NnMapSource *source, const NnMapOptions *options,
            NnMap *map)
{
	const bool is_pca = options->method == NN_MAP_PCA;
	NnPoints points;

	map->row_to_point = NN_NEW(result_arena, int, source->row_count);
	if (result_arena->failed)
		return NN_NO_MEMORY;
	NN_TRY(nn_points_read(scratch, source, is_pca,
	                      is_exact_only(options->method) ? NN_MAP_MAX_EXACT_ROWS : INT_MAX, map->row_to_point,
	                      &points));
	map->points = nn_matrix_create(result_arena, points.matrix.rows, options->dims);
	if (result_arena->failed)
		return NN_NO_MEMORY;
	if (points.matrix.rows < 2)
		return NN_OK;

	/* If the points span no more dimensions than the output has, PCA is a rotation and loses nothing. */
	const bool is_lossless = NN_MIN(points.matrix.rows - 1, source->dims) <= options->dims;

	if (is_pca || points.matrix.rows < MIN_POINTS || (is_lossless && options->method == NN_MAP_AUTO))
	{
		NN_TRY(nn_embed_compute_pca(result_arena->env, &points.matrix, options->seed, &map->points));
		return center_and_scale(&map->points, is_pca ? points.scale : 1);
	}
	NN_TRY(optimize_embedding(scratch, &points.matrix, options, &map->points));
	return center_and_scale(&map->points, 1);
}

NnStatus
nn_map_compute_embedding(NnArena *result_arena, const NnMapSource *source, const NnMapOptions *options,
                         NnMap *map)
{
	NN_ASSERT(options->dims >= 1 && (options->method == NN_MAP_PCA || options->dims <= NN_MAP_MAX_DIMS));

	NnArena scratch = {.env = result_arena->env};
	NnStatus status = compute_map(result_arena, &scratch, source, options, map);

	nn_arena_free(&scratch);
	return status;
}
