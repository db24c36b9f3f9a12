/*
 * Builds the index's PCA reducer.
 *
 * A search reads each weight once, and seldom from the L1 cache. A large projection is therefore stored as an
 * int8 layer, followed by a small square float layer that restores orthonormality.
 */
#include "core/ivf/projection.h"

#include <math.h>

#include "core/quant/preprocessor.h"

/* Two layers are used only if they are this much smaller than one float layer. */
#define MIN_SAVED_BYTES 32768

/*
 * Sets correction_layer to the eigenvectors of the quantized components' Gram matrix, each divided by the
 * square root of its eigenvalue.
 */
static NnStatus
restore_orthonormality(NnArena *scratch, const NnLayer *quantized_layer, const NnLayer *correction_layer)
{
	const NnMatrix components =
	    nn_matrix_create(scratch, quantized_layer->out_dims, quantized_layer->in_dims);
	const NnMatrix gram = nn_matrix_create(scratch, components.rows, components.rows);
	float *eigenvalues = NN_NEW(scratch, float, components.rows);

	if (scratch->failed)
		return NN_NO_MEMORY;
	for (int j = 0; j < components.rows; j++)
		for (int i = 0; i < components.cols; i++)
			nn_matrix_get_row(&components, j)[i] = nn_layer_get_weight(quantized_layer, i, j);
	NN_TRY(
	    nn_gemm_parallel(scratch->env, 1, &components, NN_NO_TRANSPOSE, &components, NN_TRANSPOSE, 0, &gram));
	NN_TRY(nn_linalg_eigh(scratch->env, &gram, eigenvalues));
	for (int j = 0; j < gram.rows; j++)
		for (int i = 0; i < gram.cols; i++)
			nn_matrix_get_row(&gram, j)[i] /= sqrtf(eigenvalues[j]);
	nn_layer_set_weights(correction_layer, &gram, NN_TRANSPOSE, 1);
	return NN_OK;
}

NnStatus
nn_projection_create(NnArena *result_arena, const NnMatrix *components, NnModel *model)
{
	const int saved_bytes = components->rows * (3 * components->cols - 4 * components->rows);

	if (saved_bytes < MIN_SAVED_BYTES)
		return nn_model_create_from_components(result_arena, nn_zero_vector, components, model);
	*model = nn_model_create_empty_pca(result_arena, components->cols, components->rows);

	const NnLayer *quantized_layer = nn_model_add_layer(
	    result_arena, model, (NnLayer){.is_quantized = true, .out_dims = components->rows});
	const NnLayer *correction_layer = nn_model_add_layer(
	    result_arena, model, (NnLayer){.source = 1, .is_output = true, .out_dims = components->rows});

	if (result_arena->failed)
		return NN_NO_MEMORY;
	nn_layer_set_weights(quantized_layer, components, NN_TRANSPOSE, 1);

	NnArena scratch = {.env = result_arena->env};
	NnStatus status = restore_orthonormality(&scratch, quantized_layer, correction_layer);

	nn_arena_free(&scratch);
	return status;
}
