/*
 * Method `pairwise` (Chachamis, 2020): each epoch pairs every training row with a random other row, and Adam
 * minimizes the loss of those pairs.
 */
#include "core/train/pairwise/pairwise.h"

#include <math.h>
#include <string.h>

#include "core/math/linalg.h"
#include "core/math/sorted_insert.h"
#include "core/simd/kernels.h"
#include "core/train/adam.h"
#include "core/train/exact_knn.h"
#include "core/train/pairwise/folded_network.h"

#define MIN_STEPS_PER_EPOCH 64 /* under the default batch size, given at least this many rows */
#define MAX_CHECKPOINTS 20

/*
 * For the discounted loss, a pair is close if its distance is among the CLOSE_PAIR_COUNT smallest seen so far
 * for its first row. Other pairs have weight FAR_PAIR_WEIGHT.
 */
#define CLOSE_PAIR_COUNT 20
#define FAR_PAIR_WEIGHT 0.5

/* The fraction of the progress that is attributed to the search under NN_MIN_DISTANCES_EXACT. */
#define SEARCH_PROGRESS_FRACTION 0.5

const NnPairwiseOptions nn_pairwise_defaults = {.hidden_widths = {500, 100, 20},
                                                .epoch_count = 20,
                                                .learning_rate = 0.01,
                                                .loss = {.lambda = 1, .epsilon = 0.1}};

typedef struct PairTarget
{
	double similarity;
	double weight;
} PairTarget;

typedef struct PairwiseState
{
	const NnEnv *env;
	const NnPairwiseOptions *options;
	const NnFeatures *features;
	NnTrainingRun *run;
	NnMatrix rows; /* the training rows, already shuffled */
	NnRng rng;
	NnAdam adam;
	int batch_size;
	int next_row;
	int pair_count; /* pair i is rows 2i and 2i + 1 of the network's input */
	PairTarget pairs[NN_PAIRWISE_MAX_BATCH];
	double *min_sq_dists;    /* per row, the smallest positive squared distance so far; initially 0 */
	NnMatrix close_sq_dists; /* discounted loss only: per row, the smallest so far, ascending */
} PairwiseState;

int64_t
nn_pairwise_count_weights(const NnPairwiseOptions *options, int in_dims, int out_dims)
{
	int64_t input_count = in_dims;
	int64_t weight_count = 0;

	for (int i = 0; i < NN_NETWORK_MAX_HIDDEN && options->hidden_widths[i] > 0;
	     input_count = options->hidden_widths[i++])
		weight_count += input_count * (int64_t) NN_ROUND_UP(options->hidden_widths[i], NN_LANES);
	return weight_count + input_count * (int64_t) NN_ROUND_UP(out_dims, NN_LANES);
}

/* Returns the squared distance between rows i and j, and updates the minimum of each with it. */
static double
update_min_sq_dists(const PairwiseState *state, int i, int j)
{
	double sq_dist =
	    nn_kernels.squared_l2((NnVector){nn_matrix_get_row(&state->rows, i), state->rows.cols, false},
	                          (NnVector){nn_matrix_get_row(&state->rows, j), state->rows.cols, false});
	double *minima[] = {&state->min_sq_dists[i], &state->min_sq_dists[j]};

	for (int k = 0; k < 2 && sq_dist > 0; k++)
		if (*minima[k] == 0 || sq_dist < *minima[k])
			*minima[k] = sq_dist;
	return sq_dist;
}

/*
 * Initializes min_sq_dists from each row's exact neighbors. If all of those are duplicates, the random pairs
 * provide the row's minimum.
 */
static NnStatus
compute_exact_min_sq_dists(const PairwiseState *state, const NnProgressStage *stage)
{
	int neighbors[NN_EXACT_KNN_MAX_QUERIES * NN_EXACT_KNN_K];
	int block_count = nn_count_row_blocks(state->rows.rows, NN_EXACT_KNN_MAX_QUERIES);

	for (int block = 0; block < block_count; block++)
	{
		NnMatrix queries = nn_matrix_get_row_block(&state->rows, block, NN_EXACT_KNN_MAX_QUERIES);
		double fraction_done =
		    stage->start_fraction + (stage->end_fraction - stage->start_fraction) * block / block_count;

		NN_TRY(nn_env_report_progress(state->env, stage->phase, fraction_done, NAN));
		NN_TRY(nn_exact_knn_search(state->env, &queries, &state->rows, 1, neighbors));
		for (int i = 0; i < queries.rows * NN_EXACT_KNN_K; i++)
			if (neighbors[i] >= 0)
				update_min_sq_dists(state, block * NN_EXACT_KNN_MAX_QUERIES + i / NN_EXACT_KNN_K,
				                    neighbors[i]);
	}
	return NN_OK;
}

/* Returns whether sq_dist is among the row's smallest, and if so inserts it unless it is already present. */
static bool
insert_if_close(const PairwiseState *state, int row, float sq_dist)
{
	float *close_sq_dists = nn_matrix_get_row(&state->close_sq_dists, row);
	bool is_present = false;

	if (sq_dist > close_sq_dists[CLOSE_PAIR_COUNT - 1])
		return false;
	for (int i = 0; i < CLOSE_PAIR_COUNT; i++)
		is_present |= close_sq_dists[i] == sq_dist;
	if (!is_present)
		NN_SORTED_INSERT(close_sq_dists, CLOSE_PAIR_COUNT - 1, sq_dist, NN_IS_LESS);
	return true;
}

/* The cosine of rows i and j before standardization. A zero row is orthogonal to all rows. */
static double
compute_cosine(const PairwiseState *state, int i, int j)
{
	const float *a = nn_matrix_get_row(&state->rows, i);
	const float *b = nn_matrix_get_row(&state->rows, j);
	double dot_product = 0;
	double sq_norms[2] = {0};

	for (int k = 0; k < state->rows.cols; k++)
	{
		double x = a[k] * state->features->scale + state->features->pca.mean[k];
		double y = b[k] * state->features->scale + state->features->pca.mean[k];

		dot_product += x * y;
		sq_norms[0] += x * x;
		sq_norms[1] += y * y;
	}

	/* Rounding during standardization leaves a zero row with about this norm. */
	double zero_norm_tolerance = 1e-6 * state->features->scale;

	return fmin(sq_norms[0], sq_norms[1]) > zero_norm_tolerance * zero_norm_tolerance
	           ? dot_product / sqrt(sq_norms[0] * sq_norms[1])
	           : 0;
}

static PairTarget
compute_pair_target(const PairwiseState *state, int i, int j)
{
	const NnPairLoss *loss = &state->options->loss;
	double sq_dist = update_min_sq_dists(state, i, j);
	PairTarget pair = {.weight = 1};

	if (loss->similarity == NN_SIMILARITY_COSINE)
		pair.similarity = (1 + compute_cosine(state, i, j)) / 2;
	else if (state->options->min_distances == NN_MIN_DISTANCES_NONE)
		pair.similarity = nn_pair_compute_similarity(loss, sq_dist);
	else
		pair.similarity = (nn_pair_compute_relative_similarity(loss, sq_dist, state->min_sq_dists[i]) +
		                   nn_pair_compute_relative_similarity(loss, sq_dist, state->min_sq_dists[j])) /
		                  2;
	if (loss->kind == NN_PAIR_DISCOUNTED)
	{
		pair.weight = insert_if_close(state, i, (float) sq_dist) ? 1 : FAR_PAIR_WEIGHT;
		insert_if_close(state, j, (float) sq_dist);
	}
	return pair;
}

static int
load_pairs(void *context)
{
	PairwiseState *state = context;

	state->pair_count = NN_MIN(state->batch_size, state->rows.rows - state->next_row);
	for (int pair = 0; pair < state->pair_count; pair++)
	{
		int i = state->next_row + pair;
		int j = (int) ((i + 1 + nn_rng_next_below(&state->rng, state->rows.rows - 1)) % state->rows.rows);

		state->pairs[pair] = compute_pair_target(state, i, j);
		nn_training_load_row(state->run, nn_matrix_get_row(&state->rows, i), 2 * pair);
		nn_training_load_row(state->run, nn_matrix_get_row(&state->rows, j), 2 * pair + 1);
	}
	state->next_row = (state->next_row + state->pair_count) % state->rows.rows;
	return 2 * state->pair_count;
}

static NnStatus
compute_batch_loss(void *context, int step, double *loss)
{
	const PairwiseState *state = context;
	const NnNetwork *network = &state->run->network;
	int dims = network->config.out_dims;

	*loss = 0;
	for (int pair = 0; pair < state->pair_count; pair++)
	{
		const float *first = nn_matrix_get_row(&network->output, 2 * pair);
		const float *second = first + dims;
		float *gradient = nn_matrix_get_row(&network->output_gradient, 2 * pair);
		double sq_dist =
		    nn_kernels.squared_l2((NnVector){first, dims, false}, (NnVector){second, dims, false});
		double weight = state->pairs[pair].weight / state->pair_count;
		double derivative = 0;

		*loss += weight * nn_pair_compute_loss(&state->options->loss, state->pairs[pair].similarity, sq_dist,
		                                       &derivative);
		for (int k = 0; k < dims; k++)
		{
			gradient[k] = (float) (2 * weight * derivative * (first[k] - second[k]));
			gradient[dims + k] = -gradient[k];
		}
	}
	return NN_OK;
}

static NnStatus
update_weights(void *context, int step)
{
	PairwiseState *state = context;
	const NnNetwork *network = &state->run->network;

	nn_adam_step(&state->adam, (float) state->options->learning_rate, network->parameters, network->gradients,
	             network->parameter_count);
	return NN_OK;
}

static bool
is_folded(const NnPairwiseOptions *options)
{
	return options->hidden_widths[0] > 0 && options->activation == NN_ACTIVATION_NONE;
}

/* Initializes the weights with PyTorch's default distribution. */
static NnStatus
create_network(NnArena *result_arena, PairwiseState *state, int out_dims)
{
	NnTrainingRun *run = state->run;
	NnNetworkConfig network_config = {.in_dims = state->rows.cols,
	                                  .out_dims = out_dims,
	                                  .activation = state->options->activation,
	                                  .max_batch_size = 2 * NN_PAIRWISE_MAX_BATCH};

	memcpy(network_config.hidden_widths, state->options->hidden_widths, sizeof(network_config.hidden_widths));
	run->input_scales = NN_NEW(result_arena, float, network_config.in_dims);
	if (is_folded(state->options))
		NN_TRY(nn_folded_network_create(result_arena, network_config, &run->network));
	else
		NN_TRY(nn_network_create(result_arena, network_config, &run->network));
	for (int i = 0; i < network_config.in_dims; i++)
		run->input_scales[i] = 1;
	for (int i = 0; i < run->network.layer_count; i++)
		nn_dense_randomize_weights(&run->network.layers[i], 1, &state->rng);
	return NN_OK;
}

static NnStatus
create_and_train_network(NnArena *result_arena, NnArena *scratch_arena, PairwiseState *state,
                         const NnPairwiseConfig *config)
{
	const NnPairwiseOptions *options = state->options;
	int row_count = state->rows.rows;
	NnTrainingConfig loop_config = {.callbacks = {state, load_pairs, compute_batch_loss, update_weights},
	                                .steps_per_epoch = nn_count_row_blocks(row_count, state->batch_size),
	                                .checkpoint_count = MAX_CHECKPOINTS,
	                                .keeps_last_checkpoint = true,
	                                .stage = config->stage};

	if (__builtin_mul_overflow(options->epoch_count, loop_config.steps_per_epoch, &loop_config.step_count))
		return NN_TOO_LARGE;
	NN_TRY(create_network(result_arena, state, config->out_dims));
	state->adam = nn_adam_create(scratch_arena, NN_ADAM_DEFAULT, state->run->network.parameter_count);
	state->min_sq_dists = NN_NEW(scratch_arena, double, row_count);
	if (options->loss.kind == NN_PAIR_DISCOUNTED)
		state->close_sq_dists = nn_matrix_create(scratch_arena, row_count, CLOSE_PAIR_COUNT);
	if (scratch_arena->failed)
		return NN_NO_MEMORY;
	for (size_t i = 0; i < (size_t) state->close_sq_dists.rows * CLOSE_PAIR_COUNT; i++)
		state->close_sq_dists.values[i] = INFINITY;
	if (options->min_distances == NN_MIN_DISTANCES_EXACT)
	{
		loop_config.stage.start_fraction +=
		    SEARCH_PROGRESS_FRACTION * (config->stage.end_fraction - config->stage.start_fraction);
		NN_TRY(compute_exact_min_sq_dists(state, &(NnProgressStage){"finding nearest rows",
		                                                            config->stage.start_fraction,
		                                                            loop_config.stage.start_fraction}));
	}
	NN_TRY(nn_training_run_loop(result_arena, &loop_config, state->run));
	return is_folded(options) ? nn_folded_network_collapse(state->env, &state->run->network) : NN_OK;
}

NnStatus
nn_train_pairwise(NnArena *result_arena, const NnMatrix *sample, const NnFeatures *features,
                  const NnPairwiseConfig *config, NnTrainingRun *run)
{
	int row_count = features->holdout.train_count;
	int default_batch_size = NN_MAX(1, NN_MIN(row_count / MIN_STEPS_PER_EPOCH, NN_PAIRWISE_MAX_BATCH));
	NnArena scratch_arena = {.env = result_arena->env};
	PairwiseState state = {.env = result_arena->env,
	                       .options = config->options,
	                       .features = features,
	                       .run = run,
	                       .rows = nn_matrix_slice_rows(sample, 0, row_count),
	                       .rng = {config->seed},
	                       .batch_size = config->options->batch_size > 0 ? config->options->batch_size
	                                                                     : default_batch_size};

	if (nn_pairwise_count_weights(config->options, sample->cols, config->out_dims) > NN_PAIRWISE_MAX_WEIGHTS)
		return NN_TOO_LARGE;
	*run = (NnTrainingRun){.rows = *sample, .holdout = &features->holdout};

	NnStatus status = create_and_train_network(result_arena, &scratch_arena, &state, config);

	nn_arena_free(&scratch_arena);
	return status;
}
