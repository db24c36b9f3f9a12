/*
 * The SOAP update. With L and R the left and right eigenvectors, a step is L^T * adam(L * gradient * R^T) *
 * R, computed in row blocks.
 */
#include "core/train/soap.h"

#include <string.h>

#include "core/base/thread_pool.h"
#include "core/math/linalg.h"

#define ROWS_PER_TASK 72

/*
 * Intervals in steps. The eigenbases change slowly, so these two expensive updates are amortized. Before step
 * EIGENBASIS_UPDATE_INTERVAL, the covariances are updated at every step and the eigenbases at powers of 2.
 */
#define COVARIANCE_UPDATE_INTERVAL 2
#define EIGENBASIS_UPDATE_INTERVAL 40

/* The factor by which each update decays the covariances. */
#define COVARIANCE_BETA 0.95F

NnSoap
nn_soap_create(NnArena *arena, NnMatrix weights, NnMatrix gradient, float weight_decay)
{
	NN_ASSERT(weights.rows == gradient.rows && weights.cols == gradient.cols);
	NN_ASSERT(weights.rows <= NN_EIGEN_MAX_SIZE && weights.cols <= NN_EIGEN_MAX_SIZE);

	int row_count = weights.rows;
	int col_count = weights.cols;

	return (NnSoap){.weights = weights,
	                .gradient = gradient,
	                .left = {nn_matrix_create(arena, row_count, row_count),
	                         nn_matrix_create(arena, row_count, row_count)},
	                .right = {nn_matrix_create(arena, col_count, col_count),
	                          nn_matrix_create(arena, col_count, col_count)},
	                .adam = nn_adam_create(arena, NN_ADAM_SHORT_RUN, (size_t) row_count * col_count),
	                .rotated = nn_matrix_create(arena, row_count, col_count),
	                .half_rotated = nn_matrix_create(arena, row_count, col_count),
	                .weight_decay = weight_decay};
}

static void
run_covariance_task(void *context, int side, int worker)
{
	const NnSoap *soap = context;
	const NnMatrix *gradient = &soap->gradient;

	if (side == 0)
		nn_gemm(1, gradient, NN_NO_TRANSPOSE, gradient, NN_TRANSPOSE, COVARIANCE_BETA,
		        &soap->left.covariance);
	else
		nn_gemm(1, gradient, NN_TRANSPOSE, gradient, NN_NO_TRANSPOSE, COVARIANCE_BETA,
		        &soap->right.covariance);
}

static NnStatus
compute_eigenbasis(const NnEnv *env, const NnSoapPreconditioner *preconditioner)
{
	float eigenvalues[NN_EIGEN_MAX_SIZE];

	memcpy(preconditioner->eigenvectors.values, preconditioner->covariance.values,
	       sizeof(float) * preconditioner->eigenvectors.rows * preconditioner->eigenvectors.cols);
	return nn_linalg_eigh(env, &preconditioner->eigenvectors, eigenvalues);
}

/*
 * Rotates Adam's first moment into the new bases. The second moment is unchanged, because the eigenvectors
 * stay sorted by eigenvalue.
 */
static NnStatus
update_eigenbases(const NnEnv *env, const NnSoap *soap)
{
	NnMatrix first_moment = {soap->adam.first_moment, soap->weights.rows, soap->weights.cols};

	NN_TRY(nn_gemm_parallel(env, 1, &soap->left.eigenvectors, NN_TRANSPOSE, &first_moment, NN_NO_TRANSPOSE, 0,
	                        &soap->half_rotated));
	NN_TRY(nn_gemm_parallel(env, 1, &soap->half_rotated, NN_NO_TRANSPOSE, &soap->right.eigenvectors,
	                        NN_NO_TRANSPOSE, 0, &first_moment));
	NN_TRY(compute_eigenbasis(env, &soap->left));
	NN_TRY(compute_eigenbasis(env, &soap->right));
	NN_TRY(nn_gemm_parallel(env, 1, &soap->left.eigenvectors, NN_NO_TRANSPOSE, &first_moment, NN_NO_TRANSPOSE,
	                        0, &soap->half_rotated));
	return nn_gemm_parallel(env, 1, &soap->half_rotated, NN_NO_TRANSPOSE, &soap->right.eigenvectors,
	                        NN_TRANSPOSE, 0, &first_moment);
}

static void
run_adam_task(void *context, int task, int worker)
{
	const NnSoap *soap = context;
	NnMatrix left = nn_matrix_get_row_block(&soap->left.eigenvectors, task, ROWS_PER_TASK);
	NnMatrix half_rotated = nn_matrix_get_row_block(&soap->half_rotated, task, ROWS_PER_TASK);
	NnMatrix rotated = nn_matrix_get_row_block(&soap->rotated, task, ROWS_PER_TASK);

	nn_gemm(1, &left, NN_NO_TRANSPOSE, &soap->gradient, NN_NO_TRANSPOSE, 0, &half_rotated);
	nn_gemm(1, &half_rotated, NN_NO_TRANSPOSE, &soap->right.eigenvectors, NN_TRANSPOSE, 0, &rotated);
	nn_adam_compute_updates(&soap->adam, soap->learning_rate, rotated.values - soap->rotated.values,
	                        rotated.rows * rotated.cols, rotated.values);
	nn_gemm(1, &rotated, NN_NO_TRANSPOSE, &soap->right.eigenvectors, NN_NO_TRANSPOSE, 0, &half_rotated);
}

static void
run_weight_update_task(void *context, int task, int worker)
{
	const NnSoap *soap = context;
	NnMatrix left_columns = soap->left.eigenvectors;
	NnMatrix weights = nn_matrix_get_row_block(&soap->weights, task, ROWS_PER_TASK);

	left_columns.values += (size_t) task * ROWS_PER_TASK;
	nn_gemm(1, &left_columns, NN_TRANSPOSE, &soap->half_rotated, NN_NO_TRANSPOSE,
	        1 - soap->learning_rate * soap->weight_decay, &weights);
}

NnStatus
nn_soap_step(const NnEnv *env, NnSoap *soap, float learning_rate)
{
	int step = ++soap->adam.step_count;
	int task_count = nn_count_row_blocks(soap->weights.rows, ROWS_PER_TASK);
	bool is_power_of_two = (step & (step - 1)) == 0;

	soap->learning_rate = learning_rate;
	if (step < EIGENBASIS_UPDATE_INTERVAL || step % COVARIANCE_UPDATE_INTERVAL == 0)
		nn_parallel_for(env, 2, run_covariance_task, soap);
	if (step < EIGENBASIS_UPDATE_INTERVAL ? is_power_of_two : step % EIGENBASIS_UPDATE_INTERVAL == 0)
		NN_TRY(update_eigenbases(env, soap));
	nn_parallel_for(env, task_count, run_adam_task, soap);
	nn_parallel_for(env, task_count, run_weight_update_task, soap);
	return NN_OK;
}
