/*
 * The training driver: chooses sizes and step counts, runs the requested methods, and selects the best model.
 */
#include "core/train/train.h"

#include <math.h>
#include <string.h>

#include "core/train/export.h"
#include "core/train/neighborhoods.h"
#include "core/train/sample.h"

/* The default sample is the smaller of these two; the second is 256 MB. */
#define DEFAULT_SAMPLE_ROWS 100000
#define MAX_DEFAULT_SAMPLE_FLOATS (1 << 26)

/* Principal components converge with far fewer rows than a network needs. */
#define DEFAULT_PCA_SAMPLE_ROWS 20000

/* Below this many rows, the holdout is a large enough fraction that a `pca` model is fitted on all rows. */
#define PCA_REFIT_ROW_LIMIT 20000

/* The holdout size of `pca` on larger samples. Searching for more queries would take longer than the fit. */
#define LARGE_PCA_QUERY_COUNT 128

/* Bounds on the principal components that a network reads. Both grow for large out_dims. */
#define MIN_FEATURES 128
#define MAX_FEATURES 512

/*
 * The default step count. Beyond MIN_STEPS, it allows about 130 epochs for the first INITIAL_ROWS rows and
 * about 20 for the rest.
 */
#define INITIAL_ROWS 8000
#define INITIAL_ROWS_PER_STEP 8
#define EXTRA_ROWS_PER_STEP 60
#define MIN_STEPS 120
#define MAX_NEURAL_STEPS 2000
#define MAX_LINEAR_STEPS 500

/* `auto` trains no other method if PCA reaches this recall. */
#define SUFFICIENT_PCA_RECALL 0.99F

/* If the trial's AUC is this far below PCA's, the loss needs its global structure term. */
#define MAX_TRIAL_AUC_LOSS 0.02F

/* A full run of `linear` seldom exceeds the combined score of its trial by this much. */
#define MAX_EXPECTED_LINEAR_GAIN 0.1F

/* Fractions of the total progress. */
#define PROGRESS_AFTER_FEATURES 0.05
#define PROGRESS_AFTER_TRIAL 0.1
#define PROGRESS_AFTER_NEURAL 0.95

typedef struct TrainState
{
	NnArena *result_arena;
	NnArena scratch_arena;
	const NnTrainOptions *options;
	NnFeatures features;
	NnPca pca; /* the source of a `pca` model */
	NnValidationScore pca_score;
	bool preserves_global_structure;
	uint32_t holdout_digests[NN_HOLDOUT_MAX_QUERIES]; /* of the sample's last rows, in reverse order */
	NnTrainingRun trial_run;
	NnTrainingRun runs[NN_METHOD_LAST + 1];
	NnMethod best_method;
	const NnTrainingRun *best_run; /* unused if best_method is PCA */
} TrainState;

int
nn_train_get_sample_size(NnMethod method, int in_dims)
{
	return NN_MIN(method == NN_METHOD_PCA ? DEFAULT_PCA_SAMPLE_ROWS : DEFAULT_SAMPLE_ROWS,
	              MAX_DEFAULT_SAMPLE_FLOATS / in_dims);
}

static bool
is_large_pca(const NnTrainOptions *options, const NnMatrix *sample)
{
	return options->method == NN_METHOD_PCA && sample->rows >= PCA_REFIT_ROW_LIMIT;
}

/* A small sample gets fewer features, which is faster and overfits less. */
static NnStatus
extract_features(TrainState *state, const NnMatrix *sample)
{
	const NnTrainOptions *options = state->options;
	int out_dims = options->out_dims;
	int max_components = NN_MAX(2 * out_dims, NN_MIN(sample->rows / 4, MAX_FEATURES));
	NnFeaturesConfig config = {
	    .min_components = NN_MAX(MIN_FEATURES, 8 * out_dims),
	    .max_components = NN_MIN(max_components, NN_MIN(sample->cols, NN_PCA_MAX_COMPONENTS)),
	    .max_queries = is_large_pca(options, sample) ? LARGE_PCA_QUERY_COUNT : NN_HOLDOUT_MAX_QUERIES,
	    .seed = options->seed,
	    .keeps_sample = options->method == NN_METHOD_PAIRWISE};

	/* These two methods use the features only to score PCA. */
	if (options->method == NN_METHOD_PCA || options->method == NN_METHOD_PAIRWISE)
		config.max_components = out_dims;
	return nn_features_extract(&state->scratch_arena, sample, &config, &state->features);
}

static int
choose_step_count(const TrainState *state, NnMethod method)
{
	const NnTrainOptions *options = state->options;
	int row_count = state->features.holdout.train_count;
	int step_count = MIN_STEPS + NN_MIN(row_count, INITIAL_ROWS) / INITIAL_ROWS_PER_STEP +
	                 NN_MAX(row_count - INITIAL_ROWS, 0) / EXTRA_ROWS_PER_STEP;

	step_count = NN_MIN(step_count, method == NN_METHOD_LINEAR ? MAX_LINEAR_STEPS : MAX_NEURAL_STEPS);
	return options->step_count > 0 ? options->step_count : step_count;
}

static NnStatus
train_for_steps(TrainState *state, NnMethod method, int step_count, NnProgressStage stage, NnTrainingRun *run)
{
	NnNeighborhoodsConfig config = {.method = method,
	                                .out_dims = state->options->out_dims,
	                                .step_count = step_count,
	                                .preserves_global_structure = state->preserves_global_structure,
	                                .seed = state->options->seed + method,
	                                .baseline = state->pca_score,
	                                .stage = stage};

	return nn_train_neighborhoods(&state->scratch_arena, &state->features, &config, run);
}

static NnStatus
train_method(TrainState *state, NnMethod method, double start_fraction, double end_fraction)
{
	static const char *const phases[] = {[NN_METHOD_LINEAR] = "training linear",
	                                     [NN_METHOD_NEURAL] = "training neural",
	                                     [NN_METHOD_MULTISCALE] = "training multiscale"};

	return train_for_steps(state, method, choose_step_count(state, method),
	                       (NnProgressStage){phases[method], start_fraction, end_fraction},
	                       &state->runs[method]);
}

/* Runs `linear` briefly, to decide whether later runs need the global structure term. */
static NnStatus
run_trial(TrainState *state)
{
	int step_count = NN_MIN(choose_step_count(state, NN_METHOD_LINEAR), MIN_STEPS);
	NnStatus status =
	    train_for_steps(state, NN_METHOD_LINEAR, step_count,
	                    (NnProgressStage){"training linear", PROGRESS_AFTER_FEATURES, PROGRESS_AFTER_TRIAL},
	                    &state->trial_run);

	state->preserves_global_structure =
	    state->trial_run.score.auc < state->pca_score.auc - MAX_TRIAL_AUC_LOSS;
	return status == NN_DIVERGED ? NN_OK : status;
}

/* Computes the features, the PCA model and its score. */
static NnStatus
preprocess_sample(TrainState *state, const NnMatrix *sample)
{
	const NnTrainOptions *options = state->options;
	NnArena *scratch_arena = &state->scratch_arena;
	bool may_be_pca = options->method == NN_METHOD_PCA || options->method == NN_METHOD_AUTO;
	bool refits_pca = may_be_pca && sample->rows < PCA_REFIT_ROW_LIMIT &&
	                  nn_holdout_choose_split(sample->rows, 1).query_count > 0;

	NN_TRY(nn_env_report_progress(scratch_arena->env, "finding principal axes", 0, NAN));
	NN_TRY(nn_sample_shuffle(scratch_arena->env, sample,
	                         is_large_pca(options, sample) ? LARGE_PCA_QUERY_COUNT : sample->rows,
	                         options->seed));
	for (int i = 0; i < NN_MIN(sample->rows, NN_HOLDOUT_MAX_QUERIES); i++)
		state->holdout_digests[i] =
		    nn_sample_compute_row_digest(nn_matrix_get_row(sample, sample->rows - 1 - i), sample->cols);
	NN_TRY(nn_sample_normalize_or_clip(scratch_arena->env, sample, options->metric));
	if (refits_pca)
		NN_TRY(nn_pca_fit(scratch_arena, sample, options->out_dims, options->seed, &state->pca));
	NN_TRY(extract_features(state, sample));
	if (!refits_pca)
		state->pca = state->features.pca;
	state->pca.components.rows = options->out_dims;
	return nn_features_score_pca(scratch_arena->env, &state->features, options->out_dims, &state->pca_score);
}

static float
get_best_combined_score(const TrainState *state)
{
	return nn_score_combine_metrics(state->best_method == NN_METHOD_PCA ? state->pca_score
	                                                                    : state->best_run->score);
}

static void
update_best_run(TrainState *state, NnMethod method, const NnTrainingRun *run)
{
	if (nn_score_is_better(run->score, state->pca_score) &&
	    nn_score_combine_metrics(run->score) > get_best_combined_score(state))
	{
		state->best_method = method;
		state->best_run = run;
	}
}

/* Trains one candidate of `auto`. Divergence only disqualifies the candidate. */
static NnStatus
train_candidate(TrainState *state, NnMethod method, double start_fraction, double end_fraction)
{
	NnStatus status = train_method(state, method, start_fraction, end_fraction);

	if (status == NN_OK)
		update_best_run(state, method, &state->runs[method]);
	return status == NN_DIVERGED ? NN_OK : status;
}

static NnStatus
train_auto(TrainState *state)
{
	state->best_method = NN_METHOD_PCA;

	/* The negation also catches NaN, the recall of a sample that is too small for a holdout. */
	if (!(state->pca_score.recall < SUFFICIENT_PCA_RECALL))
		return NN_OK;
	NN_TRY(run_trial(state));
	update_best_run(state, NN_METHOD_LINEAR, &state->trial_run);
	NN_TRY(train_candidate(state, NN_METHOD_NEURAL, PROGRESS_AFTER_TRIAL, PROGRESS_AFTER_NEURAL));
	if (state->best_method == NN_METHOD_NEURAL &&
	    get_best_combined_score(state) >
	        nn_score_combine_metrics(state->trial_run.score) + MAX_EXPECTED_LINEAR_GAIN)
		return NN_OK;
	return train_candidate(state, NN_METHOD_LINEAR, PROGRESS_AFTER_NEURAL, 1);
}

static NnStatus
train_requested_method(TrainState *state, const NnMatrix *sample)
{
	const NnTrainOptions *options = state->options;
	NnPairwiseConfig pairwise_config = {&options->pairwise,
	                                    options->out_dims,
	                                    options->seed + options->method,
	                                    {"training pairwise", PROGRESS_AFTER_FEATURES, 1}};

	state->best_method = options->method;
	state->best_run = &state->runs[options->method];
	switch (options->method)
	{
		case NN_METHOD_AUTO:
			return train_auto(state);
		case NN_METHOD_PCA:
			break;
		case NN_METHOD_LINEAR:
		case NN_METHOD_NEURAL:
			NN_TRY(run_trial(state));
			return train_method(state, options->method, PROGRESS_AFTER_TRIAL, 1);
		case NN_METHOD_MULTISCALE:
			return train_method(state, options->method, PROGRESS_AFTER_FEATURES, 1);
		case NN_METHOD_PAIRWISE:
			return nn_train_pairwise(&state->scratch_arena, sample, &state->features, &pairwise_config,
			                         &state->runs[options->method]);
	}
	return NN_OK;
}

static NnStatus
build_model(const TrainState *state, NnModel *model)
{
	const NnTrainingRun *best_run = state->best_run;
	NnTrainRecord record = {.row_count = state->features.rows.rows,
	                        .recall = state->pca_score.recall,
	                        .pca_recall = state->pca_score.recall};

	if (state->best_method == NN_METHOD_PCA)
		NN_TRY(nn_model_create_from_components(state->result_arena, state->pca.mean, &state->pca.components,
		                                       model));
	else
	{
		record.recall = best_run->score.recall;
		record.history_count = best_run->history_count;
		record.history = NN_NEW(state->result_arena, NnEpochRecord, best_run->history_count);
		record.holdout_count = state->features.holdout.query_count;
		record.holdout_digests = NN_NEW(state->result_arena, uint32_t, record.holdout_count);
		if (state->result_arena->failed)
			return NN_NO_MEMORY;
		memcpy(record.holdout_digests, state->holdout_digests, sizeof(uint32_t) * record.holdout_count);
		memcpy(record.history, best_run->history, sizeof(NnEpochRecord) * best_run->history_count);
		NN_TRY(nn_export_model(state->result_arena, &state->features, state->best_method, best_run, model));
	}
	model->metric = state->options->metric;
	model->record = record;
	return NN_OK;
}

static NnStatus
run_all_phases(TrainState *state, const NnMatrix *sample, NnModel *model)
{
	NN_TRY(preprocess_sample(state, sample));
	NN_TRY(train_requested_method(state, sample));
	NN_TRY(build_model(state, model));
	return nn_env_report_progress(state->scratch_arena.env, "finishing", 1, NAN);
}

NnStatus
nn_train_model(NnArena *result_arena, const NnMatrix *sample, const NnTrainOptions *options, NnModel *model)
{
	NN_ASSERT(options->out_dims >= 1 && sample->cols <= NN_MAX_DIMS);

	if (sample->rows < NN_TRAIN_MIN_ROWS)
		return NN_TOO_FEW_ROWS;
	if (options->out_dims > NN_MIN(sample->cols, NN_TRAIN_MAX_OUT_DIMS))
		return NN_TOO_LARGE;

	TrainState state = {
	    .result_arena = result_arena, .scratch_arena = {.env = result_arena->env}, .options = options};
	NnStatus status = run_all_phases(&state, sample, model);

	nn_arena_free(&state.scratch_arena);
	return status;
}
