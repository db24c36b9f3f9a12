/*
 * The approximate optimizer: gradient descent on the t-SNE cost, with momentum and an adaptive gain for each
 * coordinate (van der Maaten and Hinton, 2008). It uses no line search, which would stall on the small
 * discontinuities of the Barnes-Hut approximation.
 */
#include "core/embed/config.h"

#include <string.h>

#include "core/base/prefetch.h"
#include "core/base/thread_pool.h"
#include "core/embed/barnes_hut.h"
#include "core/embed/knn_graph.h"
#include "core/embed/map_limits.h"
#include "core/math/linalg.h"

#define STEP_COUNT 500

/*
 * Early exaggeration: attraction is multiplied by a factor that decays geometrically to 1 over these steps,
 * so that clusters form before they expand.
 */
#define EXAGGERATION_STEPS 100
#define INITIAL_EXAGGERATION 8.0F

/*
 * The embedding must expand far beyond its initial size, which needs high momentum. Lower momentum in the
 * final steps lets it converge.
 */
#define MOMENTUM 0.95F
#define FINAL_STEPS 20
#define FINAL_MOMENTUM 0.5F

/* Divided by the current exaggeration. */
#define LEARNING_RATE 3.0F

/* The maximum distance that a point moves in one step, in output units. */
#define MAX_STEP_NORM 5.0F

/* A gain grows while its coordinate keeps moving downhill, and otherwise decays. The values are t-SNE's. */
#define GAIN_INCREMENT 0.2F
#define GAIN_DECAY 0.8F
#define MIN_GAIN 0.01F

/* The prefetch distance, in graph edges. */
#define EDGE_LOOKAHEAD 384

/* Points per task, and tasks times output dimensions between checks for cancellation. */
#define TASK_ROWS 256
#define TASKS_PER_CANCEL_CHECK 256

typedef struct OptimizerState
{
	NnKnnGraph graph;
	NnBarnesHutTree tree;
	NnMatrix embedding; /* in the graph's vertex order, as are the next two */
	NnMatrix velocities;
	NnMatrix gains;
	float exaggeration;
	float momentum;
	float repulsion_scale; /* 1 / the mean normalizer */
	float learning_rate;
} OptimizerState;

/* Copies the coordinates of list->count vertices into the list. */
NN_INLINE void
gather_targets(const NnMatrix *embedding, size_t dims, const uint32_t *targets, const NnInteractionList *list)
{
	float *restrict coordinates = list->coordinates;

	for (int i = 0; i < list->count; i++)
		for (size_t m = 0; m < dims; m++)
			coordinates[m * NN_INTERACTION_LIST_CAPACITY + i] = embedding->values[targets[i] * dims + m];
}

/* Adds the attraction of a vertex's graph neighbors to `force`. `list` supplies the coordinate buffer. */
static void
add_attraction(const OptimizerState *state, int row, NnInteractionList list, float *force)
{
	const NnKnnGraph *graph = &state->graph;
	const NnMatrix *embedding = &state->embedding;

	for (size_t edge = graph->row_offsets[row]; edge < graph->row_offsets[row + 1];
	     edge += NN_INTERACTION_LIST_CAPACITY)
	{
		list.count = (int) NN_MIN(graph->row_offsets[row + 1] - edge, NN_INTERACTION_LIST_CAPACITY);
		list.weights = graph->weights + edge;

		/* The graph exceeds the cache, and its rows are too short for the hardware prefetcher. */
		nn_prefetch(graph->weights + edge + EDGE_LOOKAHEAD, sizeof(float) * list.count);
		nn_prefetch(graph->targets + edge + EDGE_LOOKAHEAD, sizeof(uint32_t) * list.count);
		if (embedding->cols == 2)
			gather_targets(embedding, 2, graph->targets + edge, &list);
		else
			gather_targets(embedding, embedding->cols, graph->targets + edge, &list);
		nn_forces_add_attraction(&list, nn_matrix_get_row(embedding, row), force);
	}
}

/* Task: updates the gains and velocities of a row block. It moves no point, as other tasks read them. */
static void
update_velocity_block(void *context, int block, int worker)
{
	const OptimizerState *state = context;
	const int dims = state->embedding.cols;

	for (int row = block * TASK_ROWS; row < NN_MIN((block + 1) * TASK_ROWS, state->embedding.rows); row++)
	{
		const float *repulsion = nn_matrix_get_row(&state->tree.forces, row);
		float *velocity = nn_matrix_get_row(&state->velocities, row);
		float *gain = nn_matrix_get_row(&state->gains, row);
		float attraction[NN_MAP_MAX_DIMS] = {0};
		float sq_step_norm = 0;

		add_attraction(state, row, state->tree.interaction_lists[worker], attraction);
		for (int m = 0; m < dims; m++)
		{
			float gradient = state->exaggeration * attraction[m] - state->repulsion_scale * repulsion[m];

			gain[m] = gradient * velocity[m] < 0 ? gain[m] + GAIN_INCREMENT
			                                     : NN_MAX(GAIN_DECAY * gain[m], MIN_GAIN);
			velocity[m] = state->momentum * velocity[m] - state->learning_rate * gain[m] * gradient;
			sq_step_norm += velocity[m] * velocity[m];
		}
		for (int m = 0; m < dims && sq_step_norm > MAX_STEP_NORM * MAX_STEP_NORM; m++)
			velocity[m] *= MAX_STEP_NORM / sqrtf(sq_step_norm);
	}
}

static NnStatus
run_step(const NnEnv *env, OptimizerState *state, int step)
{
	const NnMatrix *embedding = &state->embedding;
	double mean_normalizer;

	NN_TRY(nn_barnes_hut_compute_repulsion(&state->tree, embedding, &mean_normalizer));
	state->exaggeration =
	    step < EXAGGERATION_STEPS ? powf(INITIAL_EXAGGERATION, 1 - (float) step / EXAGGERATION_STEPS) : 1;
	state->momentum = step < STEP_COUNT - FINAL_STEPS ? MOMENTUM : FINAL_MOMENTUM;
	state->learning_rate = LEARNING_RATE / state->exaggeration;
	state->repulsion_scale = (float) (1 / mean_normalizer);
	NN_TRY(nn_parallel_for_cancelable(env, nn_count_row_blocks(embedding->rows, TASK_ROWS),
	                                  TASKS_PER_CANCEL_CHECK / embedding->cols, update_velocity_block,
	                                  state));
	for (size_t i = 0; i < (size_t) embedding->rows * embedding->cols; i++)
		embedding->values[i] += state->velocities.values[i];
	return nn_env_report_progress(
	    env, "placing rows",
	    NN_PROGRESS_AFTER_KNN_GRAPH + (1 - NN_PROGRESS_AFTER_KNN_GRAPH) * step / STEP_COUNT, NAN);
}

NnStatus
nn_embed_optimize_approximate(NnArena *scratch, const NnEmbedConfig *config, const NnMatrix *points,
                              const NnMatrix *pca_coordinates, const NnMatrix *embedding)
{
	OptimizerState state = {.tree = nn_barnes_hut_create(scratch, embedding->rows, embedding->cols),
	                        .embedding = nn_matrix_create(scratch, embedding->rows, embedding->cols),
	                        .velocities = nn_matrix_create(scratch, embedding->rows, embedding->cols),
	                        .gains = nn_matrix_create(scratch, embedding->rows, embedding->cols)};

	NN_TRY(nn_knn_graph_build(scratch, config, points, pca_coordinates, &state.graph));
	for (size_t i = 0; i < (size_t) embedding->rows * embedding->cols; i++)
		state.gains.values[i] = 1;
	for (int row = 0; row < embedding->rows; row++)
		memcpy(nn_matrix_get_row(&state.embedding, state.graph.vertex_ids[row]),
		       nn_matrix_get_row(embedding, row), sizeof(float) * embedding->cols);
	for (int step = 0; step < STEP_COUNT; step++)
		NN_TRY(run_step(scratch->env, &state, step));
	for (int row = 0; row < embedding->rows; row++)
		memcpy(nn_matrix_get_row(embedding, row),
		       nn_matrix_get_row(&state.embedding, state.graph.vertex_ids[row]),
		       sizeof(float) * embedding->cols);
	return NN_OK;
}
