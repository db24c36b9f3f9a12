/* Method `pairwise`: the formulas of Chachamis (2020), and end-to-end training with each option. */
#include "check.h"
#include "core/train/pairwise/pairwise.h"
#include "samples.h"

TEST(pairwise_similarities_match_formulas)
{
	NnPairLoss inverse = nn_pairwise_defaults.loss;
	NnPairLoss exponential = {.similarity = NN_SIMILARITY_EXPONENTIAL};

	CHECK_NEAR(nn_pair_compute_similarity(&inverse, 3), 0.25, 1e-12);
	CHECK_NEAR(nn_pair_compute_similarity(&exponential, 3), exp(-1.5), 1e-12);
	CHECK_NEAR(nn_pair_compute_relative_similarity(&inverse, 7, 7), 1 / 1.1, 1e-12);
	CHECK_NEAR(nn_pair_compute_relative_similarity(&inverse, 21, 7), 1 / 3.1, 1e-12);
	CHECK_COMPARE(nn_pair_compute_relative_similarity(&inverse, 0, 0), ==, 1);
}

TEST(pairwise_losses_and_derivatives_match_formulas)
{
	const double a = 0.3;
	const double sq_dist = 0.7;

	for (int similarity = 0; similarity <= NN_SIMILARITY_COSINE; similarity++)
		for (int kind = 0; kind <= NN_PAIR_DISCOUNTED; kind++)
		{
			NnPairLoss loss = {kind, similarity, .lambda = 3};
			double b = similarity == NN_SIMILARITY_EXPONENTIAL ? exp(-sq_dist / 2) : 1 / (1 + sq_dist);
			double sq_error = (a - b) * (a - b);
			double expected[] = {[NN_PAIR_REVERSE_KL_SSE] = b * log(b / a) + 3 * sq_error,
			                     [NN_PAIR_SSE] = sq_error,
			                     [NN_PAIR_KL] = a * log(a / b),
			                     [NN_PAIR_KL_SSE] = a * log(a / b) + 3 * sq_error,
			                     [NN_PAIR_DISCOUNTED] = a * log(a / b) + 3 * sq_error};
			double derivative = 0;
			double difference = nn_pair_compute_loss(&loss, a, sq_dist + 1e-6, &derivative) -
			                    nn_pair_compute_loss(&loss, a, sq_dist - 1e-6, &derivative);

			CHECK_NEAR(nn_pair_compute_loss(&loss, a, sq_dist, &derivative), expected[kind], 1e-12);
			CHECK_NEAR(derivative, difference / 2e-6, 1e-7);
			CHECK(isfinite(nn_pair_compute_loss(&loss, 0, 1e30, &derivative)));
			CHECK(isfinite(derivative));
		}
}

static NnTrainOptions
get_small_network_options(void)
{
	NnTrainOptions options = {.method = NN_METHOD_PAIRWISE, .out_dims = 2, .pairwise = nn_pairwise_defaults};

	options.pairwise.hidden_widths[0] = 40;
	options.pairwise.hidden_widths[1] = 17;
	options.pairwise.hidden_widths[2] = 0;
	options.pairwise.batch_size = 32;
	return options;
}

/* The rows lie near a plane, which an untrained network would not find. Returns the last epoch's loss. */
static float
check_recovers_plane(NnTrainOptions options)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 1100, 40, 1, 1);
	NnMatrix train_rows = nn_matrix_slice_rows(&rows, 0, 1000);

	for (int i = 0; i < rows.rows * rows.cols; i++)
		rows.values[i] = i % 40 < 2 ? rows.values[i] : i % 40 == 2 ? 4 : 0.04F * rows.values[i];

	NnModel model = sample_train_model(&arena, &train_rows, options);
	NnMatrix reduced = sample_reduce_rows(&arena, &model, &rows);
	const NnEpochRecord last_record = model.record.history[model.record.history_count - 1];

	CHECK_EQUAL(model.method, NN_METHOD_PAIRWISE);
	CHECK_EQUAL(model.layer_count, (options.pairwise.activation == NN_ACTIVATION_NONE ? 1 : 3));
	CHECK_EQUAL(model.record.history_count, 20);
	CHECK_EQUAL(last_record.epoch, 20);
	CHECK_EQUAL(last_record.step, 20 * 25);
	CHECK_COMPARE(last_record.recall, ==, model.record.recall);
	CHECK_NEAR(last_record.recall, 1, 0.4);
	CHECK_NEAR(last_record.hit_rates[1], 1, 0.2);
	CHECK_NEAR(sample_compute_recall(&rows, &reduced, 800, 100, 10), last_record.recall, 0.07);
	nn_arena_free(&arena);
	return last_record.loss;
}

TEST(pairwise_trains_with_each_activation_and_similarity)
{
	NnTrainOptions options = get_small_network_options();

	for (int activation = 0; activation <= NN_ACTIVATION_LAST; activation++)
	{
		options.pairwise.activation = activation;
		check_recovers_plane(options);
	}
	options = get_small_network_options();
	options.pairwise.min_distances = NN_MIN_DISTANCES_NONE;
	options.pairwise.loss.kind = NN_PAIR_SSE;
	for (int similarity = 0; similarity <= NN_SIMILARITY_COSINE; similarity++)
	{
		options.pairwise.loss.similarity = similarity;
		check_recovers_plane(options);
	}
}

TEST(pairwise_discounts_far_pairs)
{
	NnTrainOptions options = get_small_network_options();

	options.pairwise.min_distances = NN_MIN_DISTANCES_NONE;
	options.pairwise.loss.kind = NN_PAIR_KL_SSE;

	float undiscounted_loss = check_recovers_plane(options);

	options.pairwise.loss.kind = NN_PAIR_DISCOUNTED;

	/* By the last epoch a row has been in 40 pairs, so half of them are close: the weights average 0.75. */
	CHECK_NEAR(check_recovers_plane(options) / undiscounted_loss, 0.75, 0.15);
}

/*
 * With a negligible learning rate and nearly equal outputs, the squared error is (1 - a)^2, which depends
 * only on the minimum distances.
 */
TEST(pairwise_exact_min_distances_apply_from_first_epoch)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 1000, 3, 1, 1);
	NnTrainOptions options = get_small_network_options();

	options.pairwise.learning_rate = 1e-8;
	options.pairwise.loss.kind = NN_PAIR_SSE;

	const NnEpochRecord *running = sample_train_model(&arena, &rows, options).record.history;

	options.pairwise.min_distances = NN_MIN_DISTANCES_EXACT;

	const NnEpochRecord *exact = sample_train_model(&arena, &rows, options).record.history;

	CHECK_NEAR(exact[0].loss, exact[19].loss, 0.02);
	CHECK_COMPARE(running[0].loss, <, running[19].loss / 2);
	CHECK_COMPARE(running[19].loss, <, exact[19].loss - 0.1);
	nn_arena_free(&arena);
}
