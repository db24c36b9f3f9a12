/* Tests the PCA reducer of an index in its float and int8 forms. */
#include "check.h"
#include "core/ivf/projection.h"
#include "core/math/dot.h"
#include "core/math/linalg.h"
#include "samples.h"

/* A vector in the span of the components must keep its norm, and the model's weights must be orthonormal. */
static void
check_projection(int in_dims, int out_dims, int layer_count)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix components = nn_matrix_create(&arena, out_dims, in_dims);
	const NnMatrix identity = nn_matrix_create(&arena, in_dims, in_dims);
	const NnMatrix gram = nn_matrix_create(&arena, out_dims, out_dims);
	NnModel model;

	CHECK_EQUAL(nn_linalg_generate_rotation(&check_env, 1, &components), NN_OK);
	CHECK_EQUAL(nn_projection_create(&arena, &components, &model), NN_OK);
	CHECK_EQUAL(model.layer_count, layer_count);
	for (int i = 0; i < in_dims; i++)
		nn_matrix_get_row(&identity, i)[i] = 1;

	const NnMatrix reduced_components = sample_reduce_rows(&arena, &model, &components);
	const NnMatrix weights = sample_reduce_rows(&arena, &model, &identity);

	nn_gemm(1, &weights, NN_TRANSPOSE, &weights, NN_NO_TRANSPOSE, 0, &gram);
	for (int i = 0; i < out_dims; i++)
	{
		CHECK_NEAR(nn_dot(nn_matrix_get_row(&reduced_components, i),
		                  nn_matrix_get_row(&reduced_components, i), out_dims),
		           1, 2e-4);
		for (int j = 0; j < out_dims; j++)
			CHECK_NEAR(nn_matrix_get_row(&gram, i)[j], i == j, 1e-5);
	}
	nn_arena_free(&arena);
}

static NnStatus
create_projection(NnArena *arena, void *components)
{
	NnModel model;

	return nn_projection_create(arena, components, &model);
}

TEST(projection_is_orthonormal_in_float_and_int8)
{
	NnArena arena = {.env = &check_env};
	NnMatrix components = nn_matrix_create(&arena, 24, 600);

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	check_projection(100, 20, 1);
	check_projection(600, 24, 2);
	CHECK_EQUAL(nn_linalg_generate_rotation(&check_env, 1, &components), NN_OK);
	CHECK_COMPARE(check_every_failure(create_projection, &components), >, 5);
	nn_arena_free(&arena);
}
