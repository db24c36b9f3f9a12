/* Adam's element-wise update. */
#include "core/train/adam.h"

#include "core/simd/vector_math.h"
#include "core/train/elementwise.h"

/* Added to the denominator; the value is the paper's. */
#define EPSILON 1e-8F

/*
 * Added to each gradient, so that the moments of a constantly zero gradient do not decay into slow denormals.
 */
#define GRADIENT_FLOOR 1e-15F

NnAdam
nn_adam_create(NnArena *arena, NnAdamHyperparams hyperparams, size_t parameter_count)
{
	return (NnAdam){.hyperparams = hyperparams,
	                .first_moment = NN_NEW(arena, float, parameter_count),
	                .second_moment = NN_NEW(arena, float, parameter_count)};
}

/* Algorithm 1 of the paper, with its bias corrections. */
NN_VECTORIZED static void
compute_updates(const NnAdam *adam, float learning_rate, float *restrict gradients,
                float *restrict first_moment, float *restrict second_moment, int count)
{
	const NnAdamHyperparams hyperparams = adam->hyperparams;
	const float first_correction = 1 / (1 - powf(hyperparams.beta1, (float) adam->step_count));
	const float second_correction = 1 / sqrtf(1 - powf(hyperparams.beta2, (float) adam->step_count));
	const float clip_factor = hyperparams.clips_updates ? 1 : 0;

	for (int i = 0; i < count; i++)
	{
		float gradient = gradients[i] + GRADIENT_FLOOR;

		first_moment[i] += (1 - hyperparams.beta1) * (gradient - first_moment[i]);
		second_moment[i] += (1 - hyperparams.beta2) * (gradient * gradient - second_moment[i]);

		float numerator = first_correction * first_moment[i];
		float denominator = second_correction * sqrtf(second_moment[i]) + EPSILON;
		float min_denominator = clip_factor * fabsf(numerator);

		gradients[i] = -learning_rate * numerator / NN_MAX(denominator, min_denominator);
	}
}

void
nn_adam_compute_updates(const NnAdam *adam, float learning_rate, size_t first, int count, float *gradients)
{
	NN_ASSERT(adam->step_count >= 1);

	compute_updates(adam, learning_rate, gradients, adam->first_moment + first, adam->second_moment + first,
	                count);
}

void
nn_adam_step(NnAdam *adam, float learning_rate, float *parameters, float *gradients, int count)
{
	adam->step_count++;
	nn_adam_compute_updates(adam, learning_rate, 0, count, gradients);
	nn_elementwise_add(parameters, gradients, count);
}
