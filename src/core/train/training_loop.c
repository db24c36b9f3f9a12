/* The training loop: optimizer steps, epoch records, and checkpoints that are scored on the holdout. */
#include "core/train/training_loop.h"

#include <string.h>

#include "core/math/linalg.h"
#include "core/simd/vector_math.h"

typedef struct LoopState
{
	const NnEnv *env;
	const NnTrainingConfig *config;
	NnTrainingRun *run;
	NnMatrix reduced;     /* all rows' outputs at a checkpoint; the holdout's are refreshed at each record */
	double *column_means; /* of `reduced` */
	float *checkpoint_parameters;
	bool has_checkpoint;
} LoopState;

NN_VECTORIZED static void
apply_scales(const float *values, const float *scales, int count, float *restrict products)
{
	for (int i = 0; i < count; i++)
		products[i] = values[i] * scales[i];
}

void
nn_training_load_row(const NnTrainingRun *run, const float *row, int batch_index)
{
	NN_ASSERT(batch_index >= 0 && batch_index < run->network.config.max_batch_size);

	apply_scales(row, run->input_scales, run->rows.cols, nn_matrix_get_row(&run->network.input, batch_index));
}

static NnStatus
run_step(const LoopState *state, int step, double *loss)
{
	const NnStepCallbacks *callbacks = &state->config->callbacks;
	const NnNetwork *network = &state->run->network;
	int row_count = callbacks->load_batch(callbacks->state);

	NN_TRY(nn_network_forward(state->env, network, row_count));
	NN_TRY(callbacks->compute_loss(callbacks->state, step, loss));
	if (!isfinite((float) *loss))
		return NN_DIVERGED;
	NN_TRY(nn_network_backward(state->env, network, row_count));
	return callbacks->update_weights(callbacks->state, step);
}

static NnStatus
reduce_rows_from(const LoopState *state, int first_row)
{
	const NnNetwork *network = &state->run->network;
	const NnMatrix *reduced = &state->reduced;

	for (; first_row < reduced->rows; first_row += network->config.max_batch_size)
	{
		int row_count = NN_MIN(network->config.max_batch_size, reduced->rows - first_row);

		for (int i = 0; i < row_count; i++)
			nn_training_load_row(state->run, nn_matrix_get_row(&state->run->rows, first_row + i), i);
		NN_TRY(nn_network_forward(state->env, network, row_count));
		memcpy(nn_matrix_get_row(reduced, first_row), network->output.values,
		       sizeof(float) * row_count * reduced->cols);
	}
	return NN_OK;
}

/*
 * Shifts the last bias and `reduced` so that the training rows have mean zero, which the
 * translation-invariant losses do not enforce. Returns their total variance.
 */
static double
center_output(const LoopState *state)
{
	const NnNetwork *network = &state->run->network;
	const NnMatrix *weights = &network->layers[network->layer_count - 1].weights;
	const NnMatrix *reduced = &state->reduced;
	int train_count = state->run->holdout->train_count;
	double *column_means = state->column_means;
	double sq_norm_sum = 0;

	memset(column_means, 0, sizeof(double) * reduced->cols);
	for (int row = 0; row < train_count; row++)
		for (int k = 0; k < reduced->cols; k++)
			column_means[k] += nn_matrix_get_row(reduced, row)[k];
	for (int k = 0; k < reduced->cols; k++)
	{
		column_means[k] /= train_count;
		nn_dense_get_bias(weights)[k] -= (float) column_means[k];
	}
	for (int row = 0; row < reduced->rows; row++)
	{
		float *values = nn_matrix_get_row(reduced, row);

		for (int k = 0; k < reduced->cols; k++)
			values[k] -= (float) column_means[k];
		sq_norm_sum += row < train_count ? nn_dot_inline(values, values, reduced->cols) : 0;
	}
	return sq_norm_sum / train_count;
}

/* Without a holdout the scores are NaN, and the latest checkpoint is preferred. */
static bool
is_preferred_checkpoint(const LoopState *state, NnValidationScore score)
{
	NnValidationScore best_score = state->run->score;
	bool exceeds_baseline = nn_score_is_better(score, state->config->baseline);

	if (!state->has_checkpoint || state->config->keeps_last_checkpoint)
		return true;
	if (exceeds_baseline != nn_score_is_better(best_score, state->config->baseline))
		return exceeds_baseline;
	return !(nn_score_combine_metrics(score) < nn_score_combine_metrics(best_score));
}

static NnStatus
evaluate_checkpoint(LoopState *state, float *recall)
{
	NnTrainingRun *run = state->run;
	double variance = center_output(state);
	NnValidationScore score;

	if (!isfinite(variance))
		return NN_DIVERGED;
	NN_TRY(nn_validation_compute_score(state->env, run->holdout, &state->reduced, &score));
	if (is_preferred_checkpoint(state, score))
	{
		run->score = score;
		run->output_variance = variance;
		memcpy(state->checkpoint_parameters, run->network.parameters,
		       sizeof(float) * run->network.parameter_count);
		state->has_checkpoint = true;
	}
	*recall = score.recall;
	return NN_OK;
}

/* Trains from the last record to the end of `epoch`, and appends a record. */
static NnStatus
run_until_epoch(LoopState *state, int epoch, bool is_checkpoint)
{
	const NnTrainingConfig *config = state->config;
	const NnProgressStage *stage = &config->stage;
	NnTrainingRun *run = state->run;
	const NnHoldout *holdout = run->holdout;
	NnMatrix queries = nn_matrix_slice_rows(&state->reduced, holdout->train_count, holdout->query_count);
	int first_step = run->history_count > 0 ? run->history[run->history_count - 1].step : 0;
	int end_step = (int) NN_MIN((int64_t) epoch * config->steps_per_epoch, config->step_count);
	NnEpochRecord record = {.epoch = epoch, .step = end_step, .recall = NAN};
	double loss_sum = 0;

	for (int step = first_step; step < end_step; step++)
	{
		double loss = 0;
		double fraction_done = stage->start_fraction + (stage->end_fraction - stage->start_fraction) *
		                                                   (step + 1) / config->step_count;

		NN_TRY(run_step(state, step, &loss));
		loss_sum += loss;
		NN_TRY(nn_env_report_progress(state->env, stage->phase, fraction_done, loss));
	}
	record.loss = (float) (loss_sum / (end_step - first_step));
	NN_TRY(reduce_rows_from(state, is_checkpoint ? 0 : holdout->train_count));
	if (is_checkpoint)
		NN_TRY(evaluate_checkpoint(state, &record.recall));
	NN_TRY(nn_validation_compute_hit_rates(state->env, holdout, &queries, record.hit_rates));
	run->history[run->history_count++] = record;
	return NN_OK;
}

static NnStatus
run_all_epochs(LoopState *state, int64_t epoch_count, int64_t record_count)
{
	const NnNetwork *network = &state->run->network;
	int64_t checkpoint_count = NN_MIN(state->config->checkpoint_count, record_count);
	NnStatus status = NN_OK;

	for (int64_t i = 1; status == NN_OK && i <= record_count; i++)
		status =
		    run_until_epoch(state, (int) (epoch_count * i / record_count),
		                    checkpoint_count * i / record_count > checkpoint_count * (i - 1) / record_count);
	memcpy(network->parameters, state->checkpoint_parameters, sizeof(float) * network->parameter_count);

	/* A run that diverges falls back to an earlier checkpoint, unless the last one is required. */
	return status == NN_DIVERGED && state->has_checkpoint && !state->config->keeps_last_checkpoint ? NN_OK
	                                                                                               : status;
}

NnStatus
nn_training_run_loop(NnArena *result_arena, const NnTrainingConfig *config, NnTrainingRun *run)
{
	NN_ASSERT(config->step_count >= 1 && config->steps_per_epoch >= 1 && config->checkpoint_count >= 1);

	const NnNetwork *network = &run->network;
	int epoch_count = (config->step_count - 1) / config->steps_per_epoch + 1;
	int record_count = NN_MIN(epoch_count, NN_MAX_EPOCH_RECORDS);
	NnArena scratch_arena = {.env = result_arena->env};
	LoopState state = {.env = result_arena->env,
	                   .config = config,
	                   .run = run,
	                   .reduced = nn_matrix_create(&scratch_arena, run->rows.rows, network->config.out_dims),
	                   .column_means = NN_NEW(&scratch_arena, double, network->config.out_dims),
	                   .checkpoint_parameters = NN_NEW(&scratch_arena, float, network->parameter_count)};

	run->score = (NnValidationScore){NAN, NAN, NAN};
	run->history_count = 0;
	run->history = NN_NEW(result_arena, NnEpochRecord, record_count);

	NnStatus status = result_arena->failed || scratch_arena.failed
	                      ? NN_NO_MEMORY
	                      : run_all_epochs(&state, epoch_count, record_count);

	nn_arena_free(&scratch_arena);
	return status;
}
