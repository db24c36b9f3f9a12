/* Sums of the Student kernel between one point of an embedding and a list of weighted source points. */
#ifndef NN_EMBED_FORCES_H
#define NN_EMBED_FORCES_H

#include "core/math/lanes.h"

/* In source points. Not a power of two, or all dimensions would map to the same cache sets. */
#define NN_INTERACTION_LIST_CAPACITY (2048 + NN_CHUNK_LANES)

typedef struct NnInteractionList
{
	int dims;
	int count;
	float *weights;     /* NN_INTERACTION_LIST_CAPACITY of them */
	float *coordinates; /* as many for each dimension; all finite, even beyond `count` */
} NnInteractionList;

/* Returns an array of empty lists, one for each thread. The caller checks result_arena->failed. */
NnInteractionList *nn_interaction_list_create(NnArena *result_arena, int dims);

/* Appends a point of list->dims values. The caller ensures that the list is not full. */
NN_INLINE void
nn_interaction_list_add(NnInteractionList *list, const float *point, float weight)
{
	for (size_t m = 0; m < (size_t) list->dims; m++)
		list->coordinates[m * NN_INTERACTION_LIST_CAPACITY + list->count] = point[m];
	list->weights[list->count++] = weight;
}

/*
 * With t = 1 / (1 + |point - source|^2), adds the sum of weight * t * (point - source) to `force`. Both
 * vectors have list->dims values. Reads list->weights up to a multiple of NN_CHUNK_LANES. Thread-safe.
 */
void nn_forces_add_attraction(const NnInteractionList *list, const float *point, float *force);

/* Like nn_forces_add_attraction, with t^2 in place of t. Returns the sum of weight * t. */
float nn_forces_add_repulsion(const NnInteractionList *list, const float *point, float *force);

#endif
