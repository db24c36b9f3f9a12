/* The network, data augmentation, loss and learning rates of the neighborhood-preserving methods. */
#include "core/train/neighborhoods.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"
#include "core/train/batches.h"
#include "core/train/neighbor_loss.h"
#include "core/train/soap.h"

#define ROWS_PER_TASK 128

#define HIDDEN_LAYER_COUNT 2
#define WIDTH_FACTOR 3.0F /* hidden width per square root of the training row count */
#define MIN_HIDDEN_WIDTH 64

/*
 * As out_dims goes from SMALL_OUT_DIMS to LARGE_OUT_DIMS, the maximum hidden width grows from its baseline
 * and NETWORK_LEARNING_RATE is reduced.
 */
#define SMALL_OUT_DIMS 10.0F
#define LARGE_OUT_DIMS 32.0F
#define BASELINE_MAX_HIDDEN_WIDTH 320

/* Peak learning rates: of `linear`, the skip connection, the other layers, and the loss's own parameters. */
#define LINEAR_LEARNING_RATE 0.015F
#define SKIP_LEARNING_RATE 0.003F
#define NETWORK_LEARNING_RATE 0.008F
#define LOSS_LEARNING_RATE 0.02F

#define WEIGHT_DECAY 3.0F /* per epoch, as a multiple of the learning rate */

/*
 * The jitter distance as a fraction of the median k-NN distance. It shrinks once there are more than
 * JITTER_ROWS_PER_DIM training rows per output dimension.
 */
#define JITTER_FRACTION 0.27F
#define JITTER_ROWS_PER_DIM 1500.0F

/* The weight of the global structure term, relative to the KL divergence. */
#define GLOBAL_STRUCTURE_WEIGHT 0.06F

/* Adam steps on the loss's own parameters before the first weight update, and their initial rate. */
#define CALIBRATION_STEPS 16
#define CALIBRATION_LEARNING_RATE 0.15F

/* The length of the learning rate warmup, as a fraction of the steps and as a minimum. */
#define WARMUP_FRACTION 0.1
#define MIN_WARMUP_STEPS 40

/* The initial weights are PCA times this factor, so that the first updates are small relative to them. */
#define INITIAL_SCALE 3.0F

/* Initial values of NnLossParams.learned, before the logarithm. */
#define INITIAL_POWER 4.0F
#define INITIAL_SOFTENING 0.45F
#define INITIAL_PRECISION 0.3F

/* A checkpoint is a forward pass over all rows. This interval keeps that a small fraction of the work. */
#define EPOCHS_PER_CHECKPOINT 8
#define MIN_CHECKPOINTS 3
#define MAX_CHECKPOINTS 16

typedef struct NeighborhoodsState
{
	const NnEnv *env;
	const NnFeatures *features;
	const NnNeighborhoodsConfig *config;
	NnTrainingRun *run;
	NnNeighborLoss loss;
	NnAdam loss_optimizer;
	NnSoap optimizers[NN_NETWORK_MAX_LAYERS];
	NnBatchSampler sampler;
	const NnKeyId *batch;
	uint64_t jitter_seed;
	NnMatrix batch_features;
	float *batch_residual_sq_norms;
} NeighborhoodsState;

/*
 * Scales the features to a mean square of 1. Partial whitening boosts the low-variance ones, which matter
 * more between neighbors.
 */
static void
compute_input_scales(const NnPca *pca, float *scales)
{
	const float variance_floor = 1e-4F;
	const float whitening_exponent = 0.1F; /* 0.5 would equalize the variances */
	int input_count = pca->components.rows;
	float total_variance = 0;

	for (int i = 0; i < input_count; i++)
	{
		scales[i] = powf(pca->variance_ratios[i] + variance_floor, -whitening_exponent);
		total_variance += (pca->variance_ratios[i] + variance_floor) * scales[i] * scales[i];
	}
	for (int i = 0; i < input_count; i++)
		scales[i] *= sqrtf((float) input_count / total_variance);
}

static float
compute_out_dims_ratio(const NeighborhoodsState *state)
{
	return fminf(fmaxf((float) state->config->out_dims, SMALL_OUT_DIMS), LARGE_OUT_DIMS) / SMALL_OUT_DIMS;
}

/* A small sample gets a narrow network, which is faster and overfits less. */
static int
choose_hidden_width(const NeighborhoodsState *state)
{
	float max_width = BASELINE_MAX_HIDDEN_WIDTH * cbrtf(compute_out_dims_ratio(state));
	int width = (int) fminf(WIDTH_FACTOR * sqrtf((float) state->features->holdout.train_count), max_width);

	return NN_MAX(MIN_HIDDEN_WIDTH, NN_ROUND_UP(width, 32));
}

/*
 * The last layer is the linear map from the input, and is initialized to PCA. The output layer before it, if
 * any, is initialized to zero.
 */
static NnStatus
create_network(NnArena *result_arena, const NeighborhoodsState *state)
{
	const NnFeatures *features = state->features;
	NnTrainingRun *run = state->run;
	NnNetwork *network = &run->network;
	NnNetworkConfig network_config = {.in_dims = features->rows.cols,
	                                  .out_dims = state->config->out_dims,
	                                  .activation = NN_ACTIVATION_SILU,
	                                  .has_skip_connection = state->config->method != NN_METHOD_LINEAR,
	                                  .max_batch_size =
	                                      NN_MIN(features->holdout.train_count, NN_TRAIN_BATCH_SIZE)};
	NnRng rng = {state->config->seed};

	for (int i = 0; network_config.has_skip_connection && i < HIDDEN_LAYER_COUNT; i++)
		network_config.hidden_widths[i] = choose_hidden_width(state);
	*run = (NnTrainingRun){.rows = features->rows,
	                       .input_scales = NN_NEW(result_arena, float, network_config.in_dims),
	                       .holdout = &features->holdout};
	NN_TRY(nn_network_create(result_arena, network_config, network));
	compute_input_scales(&features->pca, run->input_scales);
	for (int i = 0; i < network->hidden_layer_count; i++)
		nn_dense_randomize_weights(&network->layers[i], sqrt(3), &rng);
	for (int i = 0; i < network_config.out_dims; i++)
		nn_matrix_get_row(&network->layers[network->layer_count - 1].weights, i)[i] =
		    INITIAL_SCALE / run->input_scales[i];
	return NN_OK;
}

static NnStatus
allocate_state(NnArena *scratch_arena, NeighborhoodsState *state)
{
	const NnNetwork *network = &state->run->network;
	NnMatrix train_rows =
	    nn_matrix_slice_rows(&state->features->rows, 0, state->features->holdout.train_count);
	int batch_size = network->config.max_batch_size;
	bool is_multiscale = state->config->method == NN_METHOD_MULTISCALE;

	NN_TRY(nn_neighbor_loss_create(scratch_arena, batch_size, network->config.out_dims, &state->loss));
	state->loss.row_loss = is_multiscale ? nn_multiscale_loss : nn_power_law_loss;
	state->loss.params = (NnLossParams){
	    {logf(is_multiscale ? INITIAL_PRECISION : INITIAL_POWER), logf(INITIAL_SOFTENING)},
	    .global_structure_weight = state->config->preserves_global_structure ? GLOBAL_STRUCTURE_WEIGHT : 0,
	    .scale_ratio = 1};
	state->loss_optimizer = nn_adam_create(scratch_arena, NN_ADAM_SHORT_RUN, NN_LOSS_PARAMETER_COUNT);

	/* Weight decay is constant per epoch, and thus strong on small samples. The linear layer has none. */
	for (int i = 0; i < network->layer_count; i++)
		state->optimizers[i] = nn_soap_create(
		    scratch_arena, network->layers[i].weights, network->layers[i].gradient,
		    i + 1 < network->layer_count ? WEIGHT_DECAY * (float) batch_size / (float) train_rows.rows : 0);
	state->sampler = nn_batch_sampler_create(scratch_arena, train_rows, ~state->config->seed);
	state->batch_features = nn_matrix_create(scratch_arena, batch_size, train_rows.cols);
	state->batch_residual_sq_norms = NN_NEW(scratch_arena, float, batch_size);
	return scratch_arena->failed ? NN_NO_MEMORY : NN_OK;
}

/* Writes `row` displaced by `distance` in the direction of to - from. */
NN_VECTORIZED static void
jitter_row(const float *row, const float *from, const float *to, float distance, int count,
           float *restrict jittered)
{
	for (int k = 0; k < count; k++)
		jittered[k] = to[k] - from[k];

	float factor = distance / sqrtf(nn_dot_inline(jittered, jittered, count) + NN_MIN_SQ_DISTANCE);

	for (int k = 0; k < count; k++)
		jittered[k] = row[k] + factor * jittered[k];
}

/*
 * Loads one block of the batch, jittering each row along the difference of two random rows. The loss is
 * unsupervised, so jittered rows are valid new examples, and the network cannot memorize the sample.
 */
static void
run_gather_task(void *context, int task, int worker)
{
	const NeighborhoodsState *state = context;
	const NnMatrix *rows = &state->sampler.features;
	const NnMatrix *batch = &state->batch_features;
	float jitter_variance_ratio =
	    fminf(JITTER_ROWS_PER_DIM * (float) state->config->out_dims / (float) rows->rows, 1);
	float distance =
	    JITTER_FRACTION * sqrtf(jitter_variance_ratio) * state->features->holdout.median_knn_distance;
	NnRng rng = {state->jitter_seed + task};

	for (int i = task * ROWS_PER_TASK; i < NN_MIN((task + 1) * ROWS_PER_TASK, batch->rows); i++)
	{
		int row = (int) nn_keyid_get_id(state->batch[i]);
		const float *from = nn_matrix_get_row(rows, (int) nn_rng_next_below(&rng, rows->rows));
		const float *to = nn_matrix_get_row(rows, (int) nn_rng_next_below(&rng, rows->rows));

		jitter_row(nn_matrix_get_row(rows, row), from, to, distance, rows->cols, nn_matrix_get_row(batch, i));
		state->batch_residual_sq_norms[i] = state->features->residual_sq_norms[row];
		nn_training_load_row(state->run, nn_matrix_get_row(batch, i), i);
	}
}

static int
load_batch(void *context)
{
	NeighborhoodsState *state = context;

	state->batch = nn_batch_sampler_next(&state->sampler);
	state->jitter_seed = nn_rng_next(&state->sampler.rng);
	nn_parallel_for(state->env, nn_count_row_blocks(state->batch_features.rows, ROWS_PER_TASK),
	                run_gather_task, state);
	return state->batch_features.rows;
}

/* The learning rate relative to its peak: linear warmup, then linear decay to zero. */
static float
compute_schedule_factor(int step, int step_count)
{
	double warmup_steps = fmax(WARMUP_FRACTION * step_count, MIN_WARMUP_STEPS);
	double midpoint = step + 0.5;

	return (float) fmin(midpoint / warmup_steps,
	                    (step_count - midpoint) / fmax(step_count - warmup_steps, warmup_steps));
}

/* Evaluates the loss and its gradients, and applies one Adam step to the loss's own parameters. */
static NnStatus
update_loss_parameters(NeighborhoodsState *state, float learning_rate)
{
	const NnNetwork *network = &state->run->network;
	NnNeighborLoss *loss = &state->loss;
	float gradient[NN_LOSS_PARAMETER_COUNT];
	double intrinsic_dims = 0;

	nn_neighbor_loss_compute(
	    state->env, loss, &(NnBatch){state->batch_features, state->batch_residual_sq_norms, network->output},
	    &network->output_gradient);
	for (int i = 0; i < NN_LOSS_PARAMETER_COUNT; i++)
		gradient[i] = (float) loss->means.gradient[i];
	nn_adam_step(&state->loss_optimizer, learning_rate, loss->params.learned, gradient,
	             NN_LOSS_PARAMETER_COUNT);
	for (int h = 0; h < NN_MAX_SCALES; h++)
		intrinsic_dims = fmax(intrinsic_dims, loss->means.intrinsic_dims[h]);
	loss->params.scale_ratio =
	    nn_row_cost_get_precision_ratio((float) intrinsic_dims, network->config.out_dims);
	return isfinite((float) loss->means.loss) ? nn_env_check_cancel(state->env) : NN_DIVERGED;
}

/*
 * Step 0 first calibrates the output kernel. If it started too flat, the weights would sharpen it by
 * collapsing dimensions.
 */
static NnStatus
compute_batch_loss(void *context, int step, double *loss)
{
	NeighborhoodsState *state = context;

	for (int remaining = step == 0 ? CALIBRATION_STEPS : 0; remaining > 0; remaining--)
		NN_TRY(
		    update_loss_parameters(state, CALIBRATION_LEARNING_RATE * (float) remaining / CALIBRATION_STEPS));
	NN_TRY(update_loss_parameters(state, compute_schedule_factor(step, state->config->step_count) *
	                                         LOSS_LEARNING_RATE));
	*loss = state->loss.means.loss;
	return NN_OK;
}

static NnStatus
update_weights(void *context, int step)
{
	NeighborhoodsState *state = context;
	const NnNetwork *network = &state->run->network;
	int linear_layer = network->layer_count - 1;
	float learning_rate = NETWORK_LEARNING_RATE / sqrtf(compute_out_dims_ratio(state));
	float schedule_factor = compute_schedule_factor(step, state->config->step_count);

	for (int i = 0; i < linear_layer; i++)
		NN_TRY(nn_soap_step(state->env, &state->optimizers[i], schedule_factor * learning_rate));
	return nn_soap_step(state->env, &state->optimizers[linear_layer],
	                    schedule_factor * (linear_layer > 0 ? SKIP_LEARNING_RATE : LINEAR_LEARNING_RATE));
}

static NnStatus
create_and_train_network(NnArena *result_arena, NnArena *scratch_arena, NeighborhoodsState *state)
{
	const NnNeighborhoodsConfig *config = state->config;

	NN_TRY(create_network(result_arena, state));
	NN_TRY(allocate_state(scratch_arena, state));

	int steps_per_epoch = state->features->holdout.train_count / state->batch_features.rows;
	int checkpoint_count = config->step_count / steps_per_epoch / EPOCHS_PER_CHECKPOINT;
	NnTrainingConfig loop_config = {.callbacks = {state, load_batch, compute_batch_loss, update_weights},
	                                .step_count = config->step_count,
	                                .steps_per_epoch = steps_per_epoch,
	                                .checkpoint_count =
	                                    NN_MAX(MIN_CHECKPOINTS, NN_MIN(checkpoint_count, MAX_CHECKPOINTS)),
	                                .baseline = config->baseline,
	                                .stage = config->stage};

	return nn_training_run_loop(result_arena, &loop_config, state->run);
}

NnStatus
nn_train_neighborhoods(NnArena *result_arena, const NnFeatures *features, const NnNeighborhoodsConfig *config,
                       NnTrainingRun *run)
{
	NnArena scratch_arena = {.env = result_arena->env};
	NeighborhoodsState state = {.env = result_arena->env, .features = features, .config = config, .run = run};
	NnStatus status = create_and_train_network(result_arena, &scratch_arena, &state);

	nn_arena_free(&scratch_arena);
	return status;
}
