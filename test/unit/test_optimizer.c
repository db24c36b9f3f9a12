/* The Adam and SOAP optimizers. */
#include "check.h"
#include "core/math/linalg.h"
#include "core/train/soap.h"
#include "samples.h"

TEST(optimizer_soap_solves_ill_conditioned_least_squares)
{
	const int step_count = 300;
	NnArena arena = {.env = &check_env};
	NnMatrix scores = sample_generate_normal(&arena, 200, 80, 0.97, 1);
	NnMatrix rotation = nn_matrix_create(&arena, 80, 80);
	NnMatrix in = nn_matrix_create(&arena, 200, 80);
	NnMatrix residuals = nn_matrix_create(&arena, 200, 5);
	NnSoap soap = nn_soap_create(&arena, sample_generate_normal(&arena, 80, 5, 1, 2),
	                             nn_matrix_create(&arena, 80, 5), 0);

	/* Minimizes |in * weights|^2, so the expected weights are zero. */
	CHECK_EQUAL(nn_linalg_generate_rotation(&check_env, 3, &rotation), NN_OK);
	nn_gemm(1, &scores, NN_NO_TRANSPOSE, &rotation, NN_NO_TRANSPOSE, 0, &in);
	for (int step = 0; step < step_count; step++)
	{
		nn_gemm(1, &in, NN_NO_TRANSPOSE, &soap.weights, NN_NO_TRANSPOSE, 0, &residuals);
		nn_gemm(1, &in, NN_TRANSPOSE, &residuals, NN_NO_TRANSPOSE, 0, &soap.gradient);
		CHECK_EQUAL(nn_soap_step(&check_env, &soap, 0.1F * (float) (step_count - step) / (float) step_count),
		            NN_OK);
	}
	for (int i = 0; i < 80 * 5; i++)
		CHECK_NEAR(soap.weights.values[i], 0, 0.01);
	nn_arena_free(&arena);
}

TEST(optimizer_adam_clips_update_with_stale_second_moment)
{
	float first_moment = 1;
	float second_moment = 0;
	float update = 1e-6F;

	nn_adam_compute_updates(&(NnAdam){NN_ADAM_SHORT_RUN, 50, &first_moment, &second_moment}, 0.25F, 0, 1,
	                        &update);
	CHECK_NEAR(update, -0.25, 1e-6);
}

TEST(optimizer_adam_matches_published_update_rule)
{
	const float gradients[] = {1e-7F, 0.5F, -2, 0};
	float moments[2] = {0};
	NnAdam adam = {NN_ADAM_DEFAULT, 0, &moments[0], &moments[1]};
	float value = 0;
	double expected = 0;
	double first_moment = 0;
	double second_moment = 0;

	for (int step = 1; step <= 4; step++)
	{
		float gradient = gradients[step - 1];

		first_moment = 0.9 * first_moment + 0.1 * gradient;
		second_moment = 0.999 * second_moment + 0.001 * gradient * gradient;
		expected -= 0.01 * first_moment / (1 - pow(0.9, step)) /
		            (sqrt(second_moment / (1 - pow(0.999, step))) + 1e-8);
		nn_adam_step(&adam, 0.01F, &value, &gradient, 1);
		CHECK_NEAR(value, expected, 1e-6);
	}
}
