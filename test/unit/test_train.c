/* End-to-end tests of nn_train_model. */
#include <string.h>

#include "check.h"
#include "core/math/linalg.h"
#include "core/model/codec.h"
#include "samples.h"

#define QUERY_COUNT 100

/* Options for a short run of any method. */
static NnTrainOptions
get_short_run_options(NnMethod method, NnModelMetric metric, int out_dims, uint64_t seed, int step_count)
{
	NnTrainOptions options = {method, metric, out_dims, seed, step_count, nn_pairwise_defaults};

	options.pairwise.epoch_count = 2;
	options.pairwise.batch_size = 64;
	return options;
}

/* Trains on all but the last QUERY_COUNT rows, and returns the recall of those rows. */
static double
train_and_measure_recall(NnArena *arena, const NnMatrix *rows, NnTrainOptions options, NnModel *model)
{
	NnMatrix train_rows = nn_matrix_slice_rows(rows, 0, rows->rows - QUERY_COUNT);

	*model = sample_train_model(arena, &train_rows, options);

	NnMatrix reduced = sample_reduce_rows(arena, model, rows);

	return sample_compute_recall(rows, &reduced, train_rows.rows, QUERY_COUNT, 10);
}

TEST(train_nonlinear_methods_outperform_linear_on_patches)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_patches(&arena, 900, 24, 1);
	double recalls[NN_METHOD_MULTISCALE + 1];
	NnModel model;

	for (int method = NN_METHOD_AUTO; method <= NN_METHOD_MULTISCALE; method++)
	{
		recalls[method] = train_and_measure_recall(&arena, &rows,
		                                           (NnTrainOptions){.method = method, .out_dims = 2}, &model);
		CHECK_EQUAL(model.method, (method == NN_METHOD_AUTO ? NN_METHOD_NEURAL : (NnMethod) method));
		CHECK_EQUAL(model.record.row_count, 800);
		CHECK_EQUAL((model.record.history_count > 0), (method != NN_METHOD_PCA));
		CHECK_NEAR(model.record.recall, recalls[method], 0.07);
		if (method == NN_METHOD_NEURAL)
			CHECK_COMPARE(model.record.history[model.record.history_count - 1].loss, <,
			              model.record.history[0].loss / 2);
	}
	CHECK_COMPARE(recalls[NN_METHOD_NEURAL], >, recalls[NN_METHOD_PCA] + 0.1);
	CHECK_COMPARE(recalls[NN_METHOD_NEURAL], >, recalls[NN_METHOD_LINEAR] + 0.1);
	CHECK_COMPARE(recalls[NN_METHOD_MULTISCALE], >, recalls[NN_METHOD_LINEAR] + 0.1);
	CHECK_COMPARE(recalls[NN_METHOD_AUTO], >, recalls[NN_METHOD_LINEAR] + 0.1);
	nn_arena_free(&arena);
}

TEST(train_scores_and_preserves_very_tight_clusters)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix centers = sample_generate_normal(&arena, 2, 12, 1, 2);
	NnMatrix rows = sample_generate_normal(&arena, 600, 12, 0.6, 1);
	NnModel model =
	    sample_train_model(&arena, &rows, get_short_run_options(NN_METHOD_NEURAL, NN_MODEL_L2, 6, 0, 2));

	CHECK(model.layers[0].is_quantized);
	CHECK(model.layers[1].is_quantized);

	/* Move 40% of the rows into two tight clusters. */
	for (int row = 0; row < rows.rows; row++)
		for (int i = 0; i < rows.cols && row % 5 < centers.rows; i++)
			nn_matrix_get_row(&rows, row)[i] =
			    2e-5F * nn_matrix_get_row(&rows, row)[i] + nn_matrix_get_row(&centers, row % 5)[i];
	for (NnMethod method = NN_METHOD_PCA; method <= NN_METHOD_NEURAL; method++)
	{
		const double recall = train_and_measure_recall(
		    &arena, &rows, get_short_run_options(method, NN_MODEL_L2, 12, 0, 2), &model);

		CHECK_COMPARE(recall, >, 0.6);
		CHECK_NEAR(model.record.recall, recall, 0.07);
	}
	nn_arena_free(&arena);
}

TEST(train_linear_outperforms_pca_on_separated_clusters)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 700, 3, 1, 1);
	NnModel model;

	/*
	 * Two distant clusters. PCA uses a whole component to separate them, although an oblique one would
	 * suffice.
	 */
	for (int row = 0; row < rows.rows; row++)
		nn_matrix_get_row(&rows, row)[2] = row % 2 ? 10 : -10;
	CHECK_COMPARE(train_and_measure_recall(&arena, &rows,
	                                       (NnTrainOptions){.method = NN_METHOD_PCA, .out_dims = 2}, &model),
	              <, 0.3);
	CHECK_COMPARE(train_and_measure_recall(
	                  &arena, &rows, (NnTrainOptions){.method = NN_METHOD_LINEAR, .out_dims = 2}, &model),
	              >, 0.7);
	CHECK_EQUAL(model.layer_count, 1);
	nn_arena_free(&arena);
}

TEST(train_auto_is_as_good_as_a_full_run_of_linear)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 1500, 16, 0.9, 1);

	/*
	 * A network cannot resolve clusters this tight, and `linear` needs many steps to suppress their offsets.
	 */
	for (int row = 0; row < rows.rows; row++)
		nn_matrix_get_row(&rows, row)[8 + row % 8] += 1e4F;

	const NnModel auto_model = sample_train_model(&arena, &rows, (NnTrainOptions){.out_dims = 4});
	const NnModel linear =
	    sample_train_model(&arena, &rows, (NnTrainOptions){.method = NN_METHOD_LINEAR, .out_dims = 4});

	CHECK_COMPARE(auto_model.record.recall, >=, linear.record.recall);
	CHECK_COMPARE(linear.record.recall, >, linear.record.pca_recall);
	nn_arena_free(&arena);
}

TEST(train_auto_selects_pca_if_no_method_is_better)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 400, 6, 0.1, 1);
	NnModel model = sample_train_model(&arena, &rows, (NnTrainOptions){.out_dims = 3});
	NnModel pca = sample_train_model(&arena, &rows, (NnTrainOptions){.method = NN_METHOD_PCA, .out_dims = 3});

	CHECK_EQUAL(model.method, NN_METHOD_PCA);
	CHECK_BYTES_EQUAL(model.layers[0].weights, pca.layers[0].weights,
	                  sizeof(float) * 6 * pca.layers[0].padded_out_dims);
	for (int seed = 0; seed < 4; seed++)
	{
		rows = sample_generate_normal(&arena, 200, 12, 1, seed);
		model = sample_train_model(&arena, &rows, (NnTrainOptions){.out_dims = 6, .seed = seed});
		CHECK_COMPARE(model.record.recall, >=, model.record.pca_recall);
	}
	nn_arena_free(&arena);
}

TEST(train_pca_fits_all_rows_and_preserves_scale)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 300, 4, 3, 1);
	NnModel model =
	    sample_train_model(&arena, &rows, (NnTrainOptions){.method = NN_METHOD_PCA, .out_dims = 4});
	NnMatrix reduced = sample_reduce_rows(&arena, &model, &rows);
	double sums[4] = {0};
	double sq_dist_error = 0;

	for (int i = 0; i < 300 * 4; i++)
		sums[i % 4] += reduced.values[i];
	for (int k = 0; k < 4; k++)
	{
		CHECK_NEAR(sums[k] / 300, 0, 1e-4);
		sq_dist_error +=
		    pow(rows.values[k] - rows.values[4 + k], 2) - pow(reduced.values[k] - reduced.values[4 + k], 2);
	}
	CHECK_NEAR(sq_dist_error, 0, 0.01);
	nn_arena_free(&arena);
}

static uint64_t
compute_model_checksum(NnMethod method, int thread_count, uint64_t seed)
{
	NnEnv env = check_env;
	NnArena arena = {.env = &env};

	env.thread_count = thread_count;

	NnMatrix rows = sample_generate_patches(&arena, 2700, 24, 1);
	NnModel model = sample_train_model(
	    &arena, &rows,
	    get_short_run_options(method, NN_MODEL_L2, 3, seed, method == NN_METHOD_NEURAL ? 22 : 3));
	uint8_t *bytes = NN_NEW(&arena, uint8_t, nn_model_get_encoded_size(&model));

	nn_model_encode(&model, bytes);

	uint64_t checksum = nn_model_compute_checksum(bytes, nn_model_get_encoded_size(&model) - 8);

	nn_arena_free(&arena);
	return checksum;
}

TEST(train_depends_on_the_seed_and_not_on_threads)
{
	for (NnMethod method = NN_METHOD_NEURAL; method <= NN_METHOD_LAST; method++)
	{
		uint64_t single_thread_checksum = compute_model_checksum(method, 1, 7);

		CHECK_EQUAL(compute_model_checksum(method, 5, 7), single_thread_checksum);
		CHECK_EQUAL(compute_model_checksum(method, 2, 7), single_thread_checksum);
		CHECK_COMPARE(compute_model_checksum(method, 2, 8), !=, single_thread_checksum);
	}
}

TEST(train_recall_is_invariant_to_scale_and_offset)
{
	const double scales_and_offsets[][2] = {{1, 0}, {1e-20, 0}, {1e20, 0}, {100, 1e6}};
	NnArena arena = {.env = &check_env};

	for (int method = NN_METHOD_PCA; method <= NN_METHOD_LAST; method++)
	{
		double baseline_recall = 0;

		for (int u = 0; u < 4; u++)
		{
			NnMatrix rows = sample_generate_patches(&arena, 400, 12, 1);
			NnModel model;

			for (int i = 0; i < rows.rows * rows.cols; i++)
				rows.values[i] =
				    (float) (rows.values[i] * scales_and_offsets[u][0] + scales_and_offsets[u][1]);

			double recall = train_and_measure_recall(
			    &arena, &rows, get_short_run_options(method, NN_MODEL_L2, 3, 0, 0), &model);

			baseline_recall = u == 0 ? recall : baseline_recall;
			CHECK_NEAR(recall, baseline_recall, 0.05);
		}
	}
	nn_arena_free(&arena);
}

/* Every method and metric must produce a model that can be encoded and decoded, with bounded outputs. */
static void
check_all_methods_train(NnArena *arena, const NnMatrix *rows, int out_dims)
{
	for (int choice = 0; choice < 2 * (NN_METHOD_LAST + 1); choice++)
	{
		NnModel model =
		    sample_train_model(arena, rows, get_short_run_options(choice / 2, choice % 2, out_dims, 1, 25));
		uint8_t *bytes = NN_NEW(arena, uint8_t, nn_model_get_encoded_size(&model));
		NnMatrix reduced = sample_reduce_rows(arena, &model, rows);
		double max_input_magnitude = 1;
		double max_output_magnitude = 0;

		for (int i = 0; i < rows->rows * rows->cols; i++)
			max_input_magnitude = fmax(max_input_magnitude, fabsf(rows->values[i]));
		for (int i = 0; i < rows->rows * out_dims; i++)
			max_output_magnitude = fmax(max_output_magnitude, fabsf(reduced.values[i]));
		CHECK_COMPARE(max_output_magnitude, <, 100 * max_input_magnitude);
		CHECK_EQUAL((isnan(model.record.recall) != 0), (rows->rows < 100));
		nn_model_encode(&model, bytes);
		CHECK_EQUAL(nn_model_decode(arena, bytes, nn_model_get_encoded_size(&model), &model), NN_OK);
	}
}

TEST(train_on_few_rows)
{
	const int row_counts[] = {2, 3, 5, 99, 100};
	NnArena arena = {.env = &check_env};
	NnModel model;

	for (int i = 0; i < 5; i++)
	{
		NnMatrix rows = sample_generate_normal(&arena, row_counts[i], 6, 1, 1);
		NnMatrix column = {rows.values, row_counts[i], 1};

		check_all_methods_train(&arena, &rows, 2);
		check_all_methods_train(&arena, &rows, 6);
		check_all_methods_train(&arena, &column, 1);
	}

	NnMatrix single_row = sample_generate_normal(&arena, 1, 6, 1, 1);
	NnMatrix wide_rows = sample_generate_normal(&arena, 2, 2000, 1, 1);

	CHECK_EQUAL(nn_train_model(&arena, &single_row, &(NnTrainOptions){.out_dims = 2}, &model),
	            NN_TOO_FEW_ROWS);
	CHECK_EQUAL(
	    nn_train_model(&arena, &wide_rows, &(NnTrainOptions){.out_dims = NN_TRAIN_MAX_OUT_DIMS + 1}, &model),
	    NN_TOO_LARGE);
	nn_arena_free(&arena);
}

typedef enum Degeneracy
{
	ALL_ZERO,
	ALL_EQUAL,
	FOUR_DISTINCT,
	CONSTANT_COLUMNS,
	HALF_ZERO,
	ONE_OUTLIER,
	DEGENERACY_COUNT
} Degeneracy;

static float
get_degenerate_value(Degeneracy degeneracy, const NnMatrix *original, int row, int col)
{
	float value = nn_matrix_get_row(original, row)[col];
	float choices[DEGENERACY_COUNT] = {[ALL_ZERO] = 0,
	                                   [ALL_EQUAL] = original->values[col],
	                                   [FOUR_DISTINCT] = nn_matrix_get_row(original, row % 4)[col],
	                                   [CONSTANT_COLUMNS] = col % 3 ? 5 : value,
	                                   [HALF_ZERO] = row % 2 ? 0 : value,
	                                   [ONE_OUTLIER] = row == 7 ? value * 1e30F : value};

	return choices[degeneracy];
}

TEST(train_on_degenerate_rows)
{
	NnArena arena = {.env = &check_env};
	NnMatrix original = sample_generate_normal(&arena, 150, 8, 1, 1);
	NnMatrix rows = nn_matrix_create(&arena, 150, 8);

	for (int degeneracy = 0; degeneracy < DEGENERACY_COUNT; degeneracy++)
	{
		for (int i = 0; i < 150 * 8; i++)
			rows.values[i] = get_degenerate_value(degeneracy, &original, i / 8, i % 8);
		check_all_methods_train(&arena, &rows, 4);
	}
	nn_arena_free(&arena);
}

TEST(train_cosine_ignores_norms)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_patches(&arena, 200, 12, 1);
	NnMatrix scaled_rows = sample_copy_matrix(&arena, &rows);
	NnTrainOptions options = {NN_METHOD_NEURAL, NN_MODEL_COSINE, 3, 1, 20};

	for (int i = 0; i < 200 * 12; i++)
		scaled_rows.values[i] = ldexpf(rows.values[i], i / 12 % 40 - 20);

	NnModel model = sample_train_model(&arena, &rows, options);
	NnModel scaled_model = sample_train_model(&arena, &scaled_rows, options);

	CHECK_BYTES_EQUAL(sample_reduce_rows(&arena, &model, &rows).values,
	                  sample_reduce_rows(&arena, &scaled_model, &scaled_rows).values,
	                  sizeof(float) * 200 * 3);
	nn_arena_free(&arena);
}

typedef struct ProgressState
{
	double fraction_done;
	int loss_report_count;
} ProgressState;

static void
record_progress(void *callback_arg, const NnProgress *report)
{
	ProgressState *progress = callback_arg;

	CHECK_COMPARE(report->fraction_done, >=, progress->fraction_done);
	CHECK_COMPARE(report->fraction_done, <=, 1);
	CHECK_COMPARE(strlen(report->phase), >, 0);
	progress->fraction_done = report->fraction_done;
	progress->loss_report_count += isfinite(report->loss) != 0;
}

TEST(train_reports_every_step)
{
	ProgressState progress = {0};
	NnEnv env = check_env;
	NnArena arena = {.env = &env};

	env.callback_arg = &progress;
	env.report_progress = record_progress;

	NnMatrix rows = sample_generate_patches(&arena, 200, 12, 1);

	sample_train_model(&arena, &rows, (NnTrainOptions){.out_dims = 2, .step_count = 30});
	CHECK_COMPARE(progress.fraction_done, ==, 1);
	CHECK_EQUAL(progress.loss_report_count, 3 * 30);
	nn_arena_free(&arena);
}

static NnStatus
run_short_training(NnArena *arena, void *method)
{
	NnMatrix rows = nn_matrix_create(arena, 100, 4);
	NnModel model;

	if (arena->failed)
		return NN_NO_MEMORY;
	for (int i = 0; i < 100 * 4; i++)
		rows.values[i] = sinf((float) (i * i));

	NnTrainOptions options = get_short_run_options(*(NnMethod *) method, NN_MODEL_L2, 2, 0, 2);

	options.pairwise.min_distances = NN_MIN_DISTANCES_EXACT;
	options.pairwise.loss.kind = NN_PAIR_DISCOUNTED;
	return nn_train_model(arena, &rows, &options, &model);
}

TEST(train_handles_allocation_failure_and_cancellation)
{
	for (NnMethod method = NN_METHOD_AUTO; method <= NN_METHOD_LAST; method++)
		CHECK_COMPARE(check_every_failure(run_short_training, &method), >, 20);
}
