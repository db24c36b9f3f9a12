/*
 * Limited-memory BFGS (Liu and Nocedal, 1989): the two-loop recursion, with a line search that brackets a
 * step which satisfies the weak Wolfe conditions.
 */
#include "core/embed/lbfgs.h"

#include <math.h>
#include <string.h>

#include "core/math/linalg.h"
#include "core/simd/kernels.h"

/* The number of correction pairs (s, y) that approximate the inverse Hessian. */
#define HISTORY_SIZE 10

/* Evaluations of the objective in one line search. */
#define MAX_LINE_SEARCH_TRIALS 12

/* The customary constants of the sufficient decrease and curvature conditions. */
#define WOLFE_C1 1e-4
#define WOLFE_C2 0.9

/* Convergence tolerance. A smaller relative decrease is below the rounding error of float sums. */
#define MIN_RELATIVE_DECREASE 1e-7

typedef struct Iterate
{
	float *x;
	float *gradient;
	double cost;
} Iterate;

typedef struct LbfgsState
{
	const NnObjective *objective;
	int variable_count;
	Iterate current;
	Iterate trial;
	float *direction;
	NnMatrix s_history;              /* ring buffer of differences between successive x */
	NnMatrix y_history;              /* likewise for the gradient */
	double curvatures[HISTORY_SIZE]; /* the dot product of each s and y */
	int update_count;                /* pairs stored so far, including overwritten ones */
} LbfgsState;

static double
compute_dot(const LbfgsState *state, const float *a, const float *b)
{
	return nn_kernels.dot((NnVector){a, state->variable_count, false},
	                      (NnVector){b, state->variable_count, false});
}

/* out = a + factor * b */
static void
add_scaled(const LbfgsState *state, const float *a, double factor, const float *b, float *out)
{
	for (int i = 0; i < state->variable_count; i++)
		out[i] = a[i] + (float) factor * b[i];
}

/*
 * Sets state->direction by the two-loop recursion. With no history it is the negative gradient, scaled to an
 * RMS of initial_step.
 */
static void
compute_direction(LbfgsState *state, double initial_step)
{
	const int newest = state->update_count - 1;
	const int oldest = NN_MAX(state->update_count - HISTORY_SIZE, 0);
	const float *gradient = state->current.gradient;
	float *direction = state->direction;
	double alphas[HISTORY_SIZE];
	double scale = initial_step * sqrt(state->variable_count / compute_dot(state, gradient, gradient));

	memcpy(direction, gradient, sizeof(float) * state->variable_count);
	for (int i = newest; i >= oldest; i--)
	{
		const float *y = nn_matrix_get_row(&state->y_history, i % HISTORY_SIZE);

		alphas[i % HISTORY_SIZE] =
		    compute_dot(state, nn_matrix_get_row(&state->s_history, i % HISTORY_SIZE), direction) /
		    state->curvatures[i % HISTORY_SIZE];
		add_scaled(state, direction, -alphas[i % HISTORY_SIZE], y, direction);
		if (i == newest)
			scale = state->curvatures[i % HISTORY_SIZE] / compute_dot(state, y, y);
	}
	for (int i = 0; i < state->variable_count; i++)
		direction[i] = (float) (direction[i] * -scale);
	for (int i = oldest; i <= newest; i++)
	{
		double beta = compute_dot(state, nn_matrix_get_row(&state->y_history, i % HISTORY_SIZE), direction) /
		              state->curvatures[i % HISTORY_SIZE];

		add_scaled(state, direction, -alphas[i % HISTORY_SIZE] - beta,
		           nn_matrix_get_row(&state->s_history, i % HISTORY_SIZE), direction);
	}
}

/*
 * Searches along state->direction, given the directional derivative at the current iterate. Leaves its last
 * attempt in state->trial. A cost that is not finite fails the sufficient decrease condition.
 */
static NnStatus
run_line_search(LbfgsState *state, double derivative)
{
	const NnObjective *objective = state->objective;
	Iterate *trial = &state->trial;
	double min_step = 0;
	double max_step = INFINITY;
	double step = 1;

	for (int attempt = 0; attempt < MAX_LINE_SEARCH_TRIALS; attempt++)
	{
		add_scaled(state, state->current.x, step, state->direction, trial->x);
		NN_TRY(objective->evaluate(objective->context, trial->x, &trial->cost, trial->gradient));
		if (!(trial->cost <= state->current.cost + WOLFE_C1 * step * derivative))
			max_step = step;
		else if (compute_dot(state, trial->gradient, state->direction) < WOLFE_C2 * derivative &&
		         isinf(max_step))
			min_step = step;
		else
			break;
		step = isinf(max_step) ? 4 * step : min_step + (max_step - min_step) / 3;
	}
	return NN_OK;
}

/* Makes the trial the current iterate, and records the correction pair if its curvature is positive. */
static void
accept_trial(LbfgsState *state)
{
	const int slot = state->update_count % HISTORY_SIZE;
	const Iterate previous = state->current;
	float *s = state->direction;

	add_scaled(state, state->trial.x, -1, previous.x, s);
	add_scaled(state, state->trial.gradient, -1, previous.gradient, previous.gradient);

	const double curvature = compute_dot(state, s, previous.gradient);

	if (curvature > 0)
	{
		memcpy(nn_matrix_get_row(&state->s_history, slot), s, sizeof(float) * state->variable_count);
		memcpy(nn_matrix_get_row(&state->y_history, slot), previous.gradient,
		       sizeof(float) * state->variable_count);
		state->curvatures[slot] = curvature;
		state->update_count++;
	}
	state->current = state->trial;
	state->trial = previous;
}

static NnStatus
run_iterations(LbfgsState *state, int max_iterations, double initial_step, float *x)
{
	const NnObjective *objective = state->objective;
	Iterate *current = &state->current;

	memcpy(current->x, x, sizeof(float) * state->variable_count);
	NN_TRY(objective->evaluate(objective->context, current->x, &current->cost, current->gradient));
	if (!isfinite(current->cost))
		return NN_DIVERGED;
	for (int iteration = 0; iteration < max_iterations; iteration++)
	{
		compute_direction(state, initial_step);

		const double derivative = compute_dot(state, current->gradient, state->direction);

		if (!(derivative < 0))
			break;
		NN_TRY(run_line_search(state, derivative));
		if (!(state->trial.cost < current->cost - MIN_RELATIVE_DECREASE * fabs(current->cost)))
			break;
		accept_trial(state);
	}
	memcpy(x, current->x, sizeof(float) * state->variable_count);
	return NN_OK;
}

NnStatus
nn_lbfgs_minimize(const NnEnv *env, const NnObjective *objective, int max_iterations, double initial_step,
                  float *x)
{
	NN_ASSERT(objective->variable_count > 0 && max_iterations >= 0);

	NnArena scratch = {.env = env};
	const int variable_count = objective->variable_count;
	NnMatrix vectors = nn_matrix_create(&scratch, 5 + 2 * HISTORY_SIZE, variable_count);

	if (scratch.failed)
		return NN_NO_MEMORY;

	LbfgsState state = {.objective = objective,
	                    .variable_count = variable_count,
	                    .current = {nn_matrix_get_row(&vectors, 0), nn_matrix_get_row(&vectors, 1)},
	                    .trial = {nn_matrix_get_row(&vectors, 2), nn_matrix_get_row(&vectors, 3)},
	                    .direction = nn_matrix_get_row(&vectors, 4),
	                    .s_history = nn_matrix_slice_rows(&vectors, 5, HISTORY_SIZE),
	                    .y_history = nn_matrix_slice_rows(&vectors, 5 + HISTORY_SIZE, HISTORY_SIZE)};
	NnStatus status = run_iterations(&state, max_iterations, initial_step, x);

	nn_arena_free(&scratch);
	return status;
}
