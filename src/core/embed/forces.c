/* The inner loop of the approximate optimizer: sums of the Student kernel over an interaction list. */
#include "core/embed/forces.h"

#include <string.h>

#include "core/embed/map_limits.h"

NnInteractionList *
nn_interaction_list_create(NnArena *result_arena, int dims)
{
	NnInteractionList *lists = NN_NEW(result_arena, NnInteractionList, result_arena->env->thread_count);

	for (int i = 0; i < result_arena->env->thread_count && !result_arena->failed; i++)
		lists[i] =
		    (NnInteractionList){dims, 0, NN_NEW(result_arena, float, NN_INTERACTION_LIST_CAPACITY),
		                        NN_NEW(result_arena, float, (size_t) dims *NN_INTERACTION_LIST_CAPACITY)};
	return lists;
}

/*
 * Adds the sum of weight * t * (point - source) to `force`, with t^2 for t if is_kernel_squared, and returns
 * the sum of weight * t. Lanes beyond list->count have their weights masked to zero.
 */
NN_INLINE float
sum_forces(const NnInteractionList *list, size_t dims, bool is_kernel_squared, const float *point,
           float *force)
{
	float sums[NN_MAP_MAX_DIMS][NN_CHUNK_LANES];
	float kernel_sums[NN_CHUNK_LANES] = {0};

	for (size_t m = 0; m < dims; m++)
		NN_EACH_LANE(j)
			sums[m][j] = 0;
	for (int offset = 0; offset < list->count; offset += NN_CHUNK_LANES)
	{
		const float *coordinates = list->coordinates + offset;
		const float *weights = list->weights + offset;
		const int remaining_count = list->count - offset;
		float factors[NN_CHUNK_LANES];

		NN_EACH_LANE(j)
			factors[j] = 1;
		for (size_t m = 0; m < dims; m++)
			NN_EACH_LANE(j)
				factors[j] += (point[m] - coordinates[m * NN_INTERACTION_LIST_CAPACITY + j]) *
				              (point[m] - coordinates[m * NN_INTERACTION_LIST_CAPACITY + j]);
		NN_EACH_LANE(j)
		{
			int32_t bits = (NnFloatBits){.value = weights[j]}.bits;
			float kernel = 1 / factors[j];
			float weighted = (NnFloatBits){.bits = bits & -(j < remaining_count)}.value * kernel;

			kernel_sums[j] += weighted;
			factors[j] = is_kernel_squared ? weighted * kernel : weighted;
		}
		for (size_t m = 0; m < dims; m++)
			NN_EACH_LANE(j)
				sums[m][j] += factors[j] * (point[m] - coordinates[m * NN_INTERACTION_LIST_CAPACITY + j]);
	}
	for (size_t m = 0; m < dims; m++)
		force[m] += nn_lanes_sum(sums[m]);
	return nn_lanes_sum(kernel_sums);
}

/* Two dimensions are the common case, and specializing for them keeps the sums in registers. */
NN_VECTORIZED static void
add_attraction(const NnInteractionList *list, const float *point, float *force)
{
	if (list->dims == 2)
		sum_forces(list, 2, false, point, force);
	else
		sum_forces(list, list->dims, false, point, force);
}

NN_VECTORIZED static float
add_repulsion(const NnInteractionList *list, const float *point, float *force)
{
	return list->dims == 2 ? sum_forces(list, 2, true, point, force)
	                       : sum_forces(list, list->dims, true, point, force);
}

void
nn_forces_add_attraction(const NnInteractionList *list, const float *point, float *force)
{
	add_attraction(list, point, force);
}

float
nn_forces_add_repulsion(const NnInteractionList *list, const float *point, float *force)
{
	return add_repulsion(list, point, force);
}
