/* Shared test support: synthetic data, reference implementations and fault injection. */
#include "samples.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/math/linalg.h"

#define MAX_K 10

NnMatrix
sample_generate_normal(NnArena *arena, int rows, int cols, double decay, uint64_t seed)
{
	NnMatrix sample = nn_matrix_create(arena, rows, cols);
	NnRng rng = {seed};

	for (int row = 0; row < rows; row++)
		for (int col = 0; col < cols; col++)
			nn_matrix_get_row(&sample, row)[col] = (float) (nn_rng_next_normal(&rng) * pow(decay, col));
	return sample;
}

NnMatrix
sample_generate_patches(NnArena *arena, int rows, int cols, uint64_t seed)
{
	const int patch_count = 40;
	NnMatrix sample = nn_matrix_create(arena, rows, cols);
	NnMatrix patch_vectors = sample_generate_normal(arena, 3 * patch_count, cols, 1, seed);
	NnRng rng = {~seed};

	for (int row = 0; row < rows; row++)
	{
		const float *center = nn_matrix_get_row(&patch_vectors, 3 * (row % patch_count));
		double u = nn_rng_next_uniform(&rng) - 0.5;
		double v = nn_rng_next_uniform(&rng) - 0.5;

		for (int col = 0; col < cols; col++)
			nn_matrix_get_row(&sample, row)[col] =
			    (float) (center[col] + u * center[cols + col] + v * center[2 * cols + col]);
	}
	return sample;
}

NnMatrix
sample_copy_matrix(NnArena *arena, const NnMatrix *rows)
{
	NnMatrix copy = nn_matrix_create(arena, rows->rows, rows->cols);

	if (copy.values != NULL)
		memcpy(copy.values, rows->values, sizeof(float) * rows->rows * rows->cols);
	return copy;
}

NnModel
sample_train_model(NnArena *arena, const NnMatrix *rows, NnTrainOptions options)
{
	NnMatrix copy = sample_copy_matrix(arena, rows);
	NnModel model;
	NnStatus status = nn_train_model(arena, &copy, &options, &model);

	if (status != NN_OK)
	{
		printf("FAILED: method %d on %d x %d returned status %d\n", options.method, rows->rows, rows->cols,
		       status);
		exit(1);
	}
	return model;
}

NnMatrix
sample_reduce_rows(NnArena *arena, const NnModel *model, const NnMatrix *rows)
{
	NnMatrix reduced = nn_matrix_create(arena, rows->rows, model->out_dims);
	float *scratch = NN_NEW(arena, float, nn_model_count_scratch_floats(model));

	for (int row = 0; row < rows->rows; row++)
		nn_model_apply(model, (NnVector){nn_matrix_get_row(rows, row), rows->cols, false}, scratch,
		               nn_matrix_get_row(&reduced, row));
	return reduced;
}

static void
find_nearest(const NnMatrix *rows, int base_count, int query, int k, int *nearest)
{
	double distances[MAX_K + 1] = {0};

	for (int row = 0; row < base_count; row++)
	{
		double distance = 0;
		int index = NN_MIN(row, k);

		for (int col = 0; col < rows->cols; col++)
			distance +=
			    pow((double) nn_matrix_get_row(rows, row)[col] - nn_matrix_get_row(rows, query)[col], 2);
		for (; index > 0 && distance < distances[index - 1]; index--)
		{
			distances[index] = distances[index - 1];
			nearest[index] = nearest[index - 1];
		}
		distances[index] = distance;
		nearest[index] = row;
	}
}

double
sample_compute_recall(const NnMatrix *rows, const NnMatrix *reduced, int base_count, int query_count, int k)
{
	int hit_count = 0;

	for (int query = rows->rows - query_count; query < rows->rows; query++)
	{
		int expected[MAX_K + 1] = {0};
		int actual[MAX_K + 1] = {0};

		find_nearest(rows, base_count, query, k, expected);
		find_nearest(reduced, base_count, query, k, actual);
		for (int i = 0; i < k; i++)
			for (int j = 0; j < k; j++)
				hit_count += expected[i] == actual[j];
	}
	return (double) hit_count / query_count / k;
}

double
sample_apply_activation(NnActivation activation, double x)
{
	if (activation == NN_ACTIVATION_SILU)
		return x / (1 + exp(-x));
	if (activation == NN_ACTIVATION_TANH)
		return tanh(x);
	return activation == NN_ACTIVATION_RELU ? fmax(x, 0) : x;
}

bool
is_bitwise_equal(const void *a, const void *b, size_t byte_count)
{
	return memcmp(a, b, byte_count) == 0;
}

/* callback_arg points to a countdown, and the call that brings it to 0 fails. */
static void *
alloc_or_fail(void *callback_arg, size_t byte_count)
{
	return --*(int *) callback_arg == 0 ? NULL : check_env.alloc(NULL, byte_count);
}

static bool
is_canceled_by_countdown(void *callback_arg)
{
	return --*(int *) callback_arg == 0;
}

static int
fail_each_call(NnEnv env, NnStatus expected, NnStatus (*operation)(NnArena *arena, void *context),
               void *context)
{
	for (int failure_count = 0;; failure_count++)
	{
		int countdown = failure_count + 1;
		NnEnv countdown_env = env;
		NnArena arena = {.env = &countdown_env};

		countdown_env.callback_arg = &countdown;

		NnStatus status = operation(&arena, context);

		nn_arena_free(&arena);
		CHECK_EQUAL(status, countdown > 0 ? NN_OK : expected);
		if (countdown > 0)
			return failure_count;
	}
}

int
check_every_failure(NnStatus (*operation)(NnArena *arena, void *context), void *context)
{
	NnEnv out_of_memory_env = check_env;
	NnEnv canceling_env = check_env;

	out_of_memory_env.alloc = alloc_or_fail;
	canceling_env.is_canceled = is_canceled_by_countdown;
	return fail_each_call(out_of_memory_env, NN_NO_MEMORY, operation, context) +
	       fail_each_call(canceling_env, NN_CANCELED, operation, context);
}
