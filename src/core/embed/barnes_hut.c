/*
 * Barnes-Hut approximation of the repulsive forces (Barnes and Hut, 1986).
 *
 * The tree is traversed once per group of nearby points. That produces an interaction list, over which each
 * point of the group sums with SIMD. A node that is small relative to its distance from the group enters the
 * list as its centroid, weighted by its point count.
 */
#include "core/embed/barnes_hut.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/embed/map_limits.h"
#include "core/math/linalg.h"

/* The maximum number of points in a leaf, and in a group that shares one interaction list. */
#define LEAF_POINTS 4
#define GROUP_POINTS 128

/* Divided by the output dimensions. */
#define GROUPS_PER_CANCEL_CHECK 1024

/*
 * Opening criterion: the maximum squared ratio of a node's RMS radius to its distance at which its centroid
 * replaces it. A larger value is faster and less accurate.
 */
#define THETA_SQ 0.04F

/*
 * The tree is rebuilt when the sum of its leaf radii has grown by this factor. Early in the optimization that
 * happens at every step.
 */
#define MAX_RADIUS_GROWTH 1.4

typedef struct BoundingBox
{
	float min[NN_MAP_MAX_DIMS];
	float max[NN_MAP_MAX_DIMS];
} BoundingBox;

/* The nodes of one level that must be opened. */
typedef struct Frontier
{
	int count;
	int node_ids[NN_INTERACTION_LIST_CAPACITY];
} Frontier;

typedef struct NnBarnesHutNode
{
	float point_count;
	float variance; /* the mean squared distance of its points from the centroid */
	float centroid[];
} NnBarnesHutNode;

NN_INLINE size_t
get_node_size(size_t dims)
{
	return sizeof(NnBarnesHutNode) + sizeof(float) * dims;
}

NN_INLINE NnBarnesHutNode *
get_node(const NnBarnesHutTree *tree, size_t dims, size_t node_id)
{
	return (NnBarnesHutNode *) ((char *) tree->nodes + node_id * get_node_size(dims));
}

NnBarnesHutTree
nn_barnes_hut_create(NnArena *result_arena, int point_count, int dims)
{
	const int depth = nn_median_split_compute_depth(point_count, LEAF_POINTS);
	const int group_depth = nn_median_split_compute_depth(point_count, GROUP_POINTS);

	return (NnBarnesHutTree){.env = result_arena->env,
	                         .depth = depth,
	                         .group_depth = group_depth,
	                         .order = NN_NEW(result_arena, NnKeyId, point_count),
	                         .sorted_points = nn_matrix_create(result_arena, point_count, dims),
	                         .nodes = nn_arena_alloc(result_arena, 2 << depth, get_node_size(dims)),
	                         .group_normalizers = NN_NEW(result_arena, double, 1 << group_depth),
	                         .interaction_lists = nn_interaction_list_create(result_arena, dims),
	                         .forces = nn_matrix_create(result_arena, point_count, dims)};
}

NN_INLINE NnRange
get_leaf_range(const NnBarnesHutTree *tree, int node_id)
{
	return nn_median_split_get_range(tree->sorted_points.rows, tree->depth, node_id - (1 << tree->depth));
}

/* Copies a leaf's points into sorted_points and recomputes its statistics. Returns its variance. */
static float
update_leaf(const NnBarnesHutTree *tree, const NnMatrix *embedding, int node_id)
{
	const NnRange range = get_leaf_range(tree, node_id);
	NnBarnesHutNode *node = get_node(tree, embedding->cols, node_id);
	float variance = 0;

	for (int m = 0; m < embedding->cols; m++)
	{
		float centroid = 0;

		for (int i = range.first; i < range.first + range.count; i++)
			centroid += nn_matrix_get_row(&tree->sorted_points, i)[m] =
			    nn_matrix_get_row(embedding, (int) nn_keyid_get_id(tree->order[i]))[m];
		centroid /= (float) range.count;
		for (int i = range.first; i < range.first + range.count; i++)
			variance += (nn_matrix_get_row(&tree->sorted_points, i)[m] - centroid) *
			            (nn_matrix_get_row(&tree->sorted_points, i)[m] - centroid);
		node->centroid[m] = centroid;
	}
	node->point_count = (float) range.count;
	node->variance = variance / node->point_count;
	return node->variance;
}

/* Recomputes a node's statistics from those of its children. */
static void
update_internal_node(const NnBarnesHutTree *tree, size_t node_id)
{
	const int dims = tree->sorted_points.cols;
	const NnBarnesHutNode *left = get_node(tree, dims, 2 * node_id);
	const NnBarnesHutNode *right = get_node(tree, dims, 2 * node_id + 1);
	const float left_weight = left->point_count / (left->point_count + right->point_count);
	NnBarnesHutNode *node = get_node(tree, dims, node_id);
	float sq_dist = 0;

	for (int m = 0; m < dims; m++)
	{
		node->centroid[m] = left_weight * left->centroid[m] + (1 - left_weight) * right->centroid[m];
		sq_dist += (left->centroid[m] - right->centroid[m]) * (left->centroid[m] - right->centroid[m]);
	}
	node->point_count = left->point_count + right->point_count;
	node->variance =
	    left_weight * left->variance + (1 - left_weight) * (right->variance + left_weight * sq_dist);
}

static BoundingBox
compute_bounding_box(const NnMatrix *sorted_points, NnRange range)
{
	BoundingBox box;

	for (int m = 0; m < sorted_points->cols; m++)
	{
		box.min[m] = INFINITY;
		box.max[m] = -INFINITY;
		for (int i = range.first; i < range.first + range.count; i++)
		{
			box.min[m] = NN_MIN(box.min[m], nn_matrix_get_row(sorted_points, i)[m]);
			box.max[m] = NN_MAX(box.max[m], nn_matrix_get_row(sorted_points, i)[m]);
		}
	}
	return box;
}

/*
 * The opening criterion. The kernel is nearly flat within distance 1, so 1 is added to the squared distance
 * from the node to the box.
 */
NN_INLINE bool
can_approximate_node(const NnBarnesHutNode *node, size_t dims, const BoundingBox *box, float theta_sq)
{
	float sq_dist = 1;

	for (size_t m = 0; m < dims; m++)
	{
		float difference = node->centroid[m] - NN_MIN(NN_MAX(node->centroid[m], box->min[m]), box->max[m]);

		sq_dist += difference * difference;
	}
	return !(node->variance > theta_sq * sq_dist);
}

/*
 * Visits the children of `parents`: appends those that can be approximated to `list`, and writes the others
 * to `opened`. No branch depends on a node: it would be mispredicted, and would keep the memory loads of a
 * large tree from overlapping.
 */
NN_INLINE void
traverse_level(const NnBarnesHutTree *tree, size_t dims, const BoundingBox *box, float theta_sq,
               const Frontier *parents, Frontier *opened, NnInteractionList *list)
{
	NnInteractionList local_list = {(int) dims, list->count, list->weights, list->coordinates};
	int opened_count = 0;

	for (int i = 0; i < 2 * parents->count; i++)
	{
		const int node_id = 2 * parents->node_ids[i / 2] + i % 2;
		const NnBarnesHutNode *node = get_node(tree, dims, node_id);
		const bool must_open = !can_approximate_node(node, dims, box, theta_sq);

		nn_interaction_list_add(&local_list, node->centroid, node->point_count);
		local_list.count -= must_open;
		opened->node_ids[opened_count] = node_id;
		opened_count += must_open;
	}
	list->count = local_list.count;
	opened->count = opened_count;
}

/* Builds the interaction list for the points in `box`, breadth first. Returns false if it overflows. */
NN_INLINE bool
build_interaction_list(const NnBarnesHutTree *tree, size_t dims, const BoundingBox *box, float theta_sq,
                       NnInteractionList *list)
{
	Frontier frontiers[2];
	Frontier *opened = &frontiers[0];

	opened->count = 1;
	opened->node_ids[0] = 1;
	list->count = 0;
	for (int depth = 0; depth < tree->depth; depth++)
	{
		const Frontier *parents = opened;

		if (list->count + 2 * parents->count > NN_INTERACTION_LIST_CAPACITY)
			return false;
		opened = parents == frontiers ? &frontiers[1] : &frontiers[0];
		traverse_level(tree, dims, box, theta_sq, parents, opened, list);
	}
	if (list->count + LEAF_POINTS * opened->count > NN_INTERACTION_LIST_CAPACITY)
		return false;
	for (int leaf = 0; leaf < opened->count; leaf++)
	{
		const NnRange range = get_leaf_range(tree, opened->node_ids[leaf]);

		for (int i = range.first; i < range.first + range.count; i++)
			nn_interaction_list_add(list, tree->sorted_points.values + i * dims, 1);
	}
	return true;
}

/*
 * Task: computes the forces on one group. In many dimensions few nodes can be approximated, so theta_sq is
 * doubled until the list fits. Its capacity then bounds the time, at some cost in accuracy.
 */
static void
compute_group_repulsion(void *context, int group, int worker)
{
	const NnBarnesHutTree *tree = context;
	const NnRange range = nn_median_split_get_range(tree->sorted_points.rows, tree->group_depth, group);
	const BoundingBox box = compute_bounding_box(&tree->sorted_points, range);
	NnInteractionList list = tree->interaction_lists[worker];
	float theta_sq = THETA_SQ;
	double normalizer = 0;

	while (!(list.dims == 2 ? build_interaction_list(tree, 2, &box, theta_sq, &list)
	                        : build_interaction_list(tree, list.dims, &box, theta_sq, &list)))
		theta_sq *= 2;

	for (int i = range.first; i < range.first + range.count; i++)
	{
		float *force = nn_matrix_get_row(&tree->forces, (int) nn_keyid_get_id(tree->order[i]));

		memset(force, 0, sizeof(float) * list.dims);
		normalizer += nn_forces_add_repulsion(&list, nn_matrix_get_row(&tree->sorted_points, i), force);
	}
	tree->group_normalizers[group] = normalizer;
}

/* Updates every leaf, and returns the sum of their RMS radii. */
static double
update_leaves(const NnBarnesHutTree *tree, const NnMatrix *embedding)
{
	double radius_sum = 0;

	for (int leaf = 1 << tree->depth; leaf < 2 << tree->depth; leaf++)
		radius_sum += sqrtf(update_leaf(tree, embedding, leaf));
	return radius_sum;
}

/*
 * Updates the node statistics for the current embedding. As points move, the nodes' radii and the interaction
 * lists grow, which costs first time and then accuracy, so the tree is rebuilt when necessary.
 */
static NnStatus
update_tree(NnBarnesHutTree *tree, const NnMatrix *embedding)
{
	if (tree->initial_radius_sum == 0 ||
	    update_leaves(tree, embedding) > MAX_RADIUS_GROWTH * tree->initial_radius_sum)
	{
		nn_keyid_fill_sequence(tree->order, embedding->rows);
		NN_TRY(nn_median_split_nodes(tree->env, (NnMedianSplit){embedding}, 0, tree->depth, tree->order));
		tree->initial_radius_sum = update_leaves(tree, embedding);
	}
	for (int node_id = (1 << tree->depth) - 1; node_id > 0; node_id--)
		update_internal_node(tree, node_id);
	return NN_OK;
}

NnStatus
nn_barnes_hut_compute_repulsion(NnBarnesHutTree *tree, const NnMatrix *embedding, double *mean_normalizer)
{
	NN_ASSERT(embedding->rows == tree->sorted_points.rows && embedding->cols == tree->sorted_points.cols);

	const int group_count = 1 << tree->group_depth;
	double normalizer = 0;

	NN_TRY(update_tree(tree, embedding));
	NN_TRY(nn_parallel_for_cancelable(tree->env, group_count, GROUPS_PER_CANCEL_CHECK / embedding->cols,
	                                  compute_group_repulsion, tree));
	for (int group = 0; group < group_count; group++)
		normalizer += tree->group_normalizers[group];

	/* Each point was in its own interaction list, where it contributed 1. */
	*mean_normalizer = fmax(normalizer / embedding->rows - 1, 1e-3);
	return NN_OK;
}
