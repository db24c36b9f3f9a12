/* The repulsive forces between all points of an embedding, in O(N log N) time (Barnes and Hut, 1986). */
#ifndef NN_EMBED_BARNES_HUT_H
#define NN_EMBED_BARNES_HUT_H

#include "core/embed/forces.h"
#include "core/math/median_split.h"

/* A balanced k-d tree. Node 1 is the root, and the children of node n are 2n and 2n + 1. */
typedef struct NnBarnesHutTree
{
	const NnEnv *env;
	int depth;                            /* of the leaves */
	int group_depth;                      /* of the nodes whose points share one interaction list */
	NnKeyId *order;                       /* the points, in leaf order */
	double initial_radius_sum;            /* of the leaves, when the tree was last built; 0 before that */
	NnMatrix sorted_points;               /* the embedding in that order */
	struct NnBarnesHutNode *nodes;        /* each with a centroid of sorted_points.cols values */
	double *group_normalizers;            /* each group's sum of kernel values */
	NnInteractionList *interaction_lists; /* one for each worker */
	NnMatrix forces;                      /* the result: nn_forces_add_repulsion's sum for each point */
} NnBarnesHutTree;

/* Allocates a tree for `point_count` points in `dims` dimensions. The caller checks result_arena->failed. */
NnBarnesHutTree nn_barnes_hut_create(NnArena *result_arena, int point_count, int dims);

/*
 * Updates or rebuilds the tree for `embedding`, which has the size given at creation, and fills tree->forces.
 * Sets *mean_normalizer to the mean, over the points, of the kernel's sum over all other points, but at least
 * 0.001. Uses the thread pool. Returns NN_OK or NN_CANCELED.
 */
NnStatus nn_barnes_hut_compute_repulsion(NnBarnesHutTree *tree, const NnMatrix *embedding,
                                         double *mean_normalizer);

#endif
