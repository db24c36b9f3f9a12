/* Folds the PCA projection, the input scales and the output scale into the layers of a model. */
#include "core/train/export.h"

#include <math.h>
#include <string.h>

#include "core/math/linalg.h"

/*
 * Hidden layers are quantized only if the holdout's min_knn_distance, relative to a row norm of 1, is at
 * least this. That is far above the quantization noise, so the validation scores, which are computed in
 * float, also hold for the quantized model.
 */
#define MIN_KNN_DISTANCE_TO_QUANTIZE 0.005F

/* Appends a layer that computes output_scale times the affine map `weights`, whose last row is the bias. */
static void
copy_layer(NnArena *result_arena, NnModel *model, NnLayer shape, const NnMatrix *weights, float output_scale)
{
	shape.out_dims = weights->cols;

	const NnLayer *layer = nn_model_add_layer(result_arena, model, shape);

	if (result_arena->failed)
		return;
	nn_layer_set_weights(layer, weights, NN_NO_TRANSPOSE, output_scale);
	for (int j = 0; j < layer->out_dims; j++)
		layer->bias[j] = output_scale * nn_matrix_get_row(weights, layer->in_dims)[j];
}

/*
 * Appends the network's layers. Their input is the model's last layer, or the model's input if it has none.
 */
static void
copy_network(NnArena *result_arena, const NnNetwork *network, float output_scale, bool is_quantized,
             NnModel *model)
{
	int source = model->layer_count;

	for (int i = 0; i < network->hidden_layer_count; i++)
		copy_layer(result_arena, model,
		           (NnLayer){.source = source + i,
		                     .is_quantized = is_quantized,
		                     .activation = network->config.activation},
		           &network->layers[i].weights, 1);
	for (int i = network->hidden_layer_count; i < network->layer_count; i++)
		copy_layer(
		    result_arena, model,
		    (NnLayer){.source = i == network->hidden_layer_count ? source + i : source, .is_output = true},
		    &network->layers[i].weights, output_scale);
}

/* Exports a network that reads PCA features. A linear one is merged with the projection into one layer. */
static NnStatus
export_with_projection(NnArena *result_arena, NnArena *scratch_arena, const NnMatrix *components,
                       const NnTrainingRun *run, float output_scale, NnModel *model)
{
	const NnNetwork *network = &run->network;
	NnMatrix projection = nn_matrix_create(scratch_arena, network->config.in_dims, components->cols);
	NnMatrix folded = nn_matrix_create(scratch_arena, model->in_dims + 1, model->out_dims);

	if (scratch_arena->failed)
		return NN_NO_MEMORY;
	for (int i = 0; i < projection.rows; i++)
		for (int j = 0; j < projection.cols; j++)
			nn_matrix_get_row(&projection, i)[j] = run->input_scales[i] * nn_matrix_get_row(components, i)[j];
	if (network->hidden_layer_count > 0)
	{
		const bool is_quantized = run->holdout->min_knn_distance >= MIN_KNN_DISTANCE_TO_QUANTIZE;
		const NnLayer *projection_layer = nn_model_add_layer(
		    result_arena, model, (NnLayer){.is_quantized = is_quantized, .out_dims = projection.rows});

		if (result_arena->failed)
			return NN_NO_MEMORY;
		nn_layer_set_weights(projection_layer, &projection, NN_TRANSPOSE, 1);
		copy_network(result_arena, network, output_scale, is_quantized, model);
		return NN_OK;
	}

	NnMatrix weights = nn_dense_exclude_bias(&network->layers[0].weights);
	NnMatrix folded_weights = nn_dense_exclude_bias(&folded);

	NN_TRY(nn_gemm_parallel(result_arena->env, 1, &projection, NN_TRANSPOSE, &weights, NN_NO_TRANSPOSE, 0,
	                        &folded_weights));

	/* The bias stays zero: the features are centered, so a linear function of them is too. */
	copy_layer(result_arena, model, (NnLayer){.is_output = true}, &folded, output_scale);
	return NN_OK;
}

NnStatus
nn_export_model(NnArena *result_arena, const NnFeatures *features, NnMethod method, const NnTrainingRun *run,
                NnModel *model)
{
	const NnMatrix *components = &features->pca.components;
	NnArena scratch_arena = {.env = result_arena->env};

	/* Scaling the output to the input's variance roughly preserves the magnitude of distances. */
	bool has_variance = features->pca.total_variance > 0 && run->output_variance > 1e-12;
	float output_scale = has_variance ? (float) (1 / sqrt(run->output_variance)) : 1;

	*model = (NnModel){.method = method,
	                   .in_dims = components->cols,
	                   .out_dims = run->network.config.out_dims,
	                   .mean = NN_NEW(result_arena, float, components->cols),
	                   .scale = features->scale};
	if (result_arena->failed)
		return NN_NO_MEMORY;
	memcpy(model->mean, features->pca.mean, sizeof(float) * components->cols);

	NnStatus status = NN_OK;

	/* A `pairwise` network reads the standardized rows, with input scales of 1, so it needs no projection. */
	if (method == NN_METHOD_PAIRWISE)
		copy_network(result_arena, &run->network, output_scale, false, model);
	else
		status = export_with_projection(result_arena, &scratch_arena, components, run, output_scale, model);
	nn_arena_free(&scratch_arena);
	return status == NN_OK && result_arena->failed ? NN_NO_MEMORY : status;
}
