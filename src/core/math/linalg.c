/*
 * Dense linear algebra on a single-threaded OpenBLAS.
 *
 * OpenBLAS's own threads would run the process's signal handlers, and it exits when it cannot create one. So
 * it is loaded lazily and configured to start none, and large products are split into tiles for
 * nn_parallel_for. Its OpenMP build instead follows each calling thread's OpenMP thread count, so that is set
 * to 1 during every call.
 *
 * The routines are declared here so that building needs only the run-time library. cblas.h is in a separate
 * development package, and does not declare the three LAPACK routines.
 */
#include "core/math/linalg.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/rng.h"
#include "core/base/thread_pool.h"
#include "core/math/blas_buffers.h"

/* The values of enum CBLAS_ORDER and enum CBLAS_TRANSPOSE in the CBLAS standard. */
#define CBLAS_ROW_MAJOR 101
#define CBLAS_NO_TRANS 111
#define CBLAS_TRANS 112

#define OPENBLAS_OPENMP 2 /* a result of openblas_get_parallel */

/* The part of the result that one task computes. Changing these or PANEL_ROWS can change the rounding. */
#define TILE_ROWS 256
#define TILE_COLS 512
#define GRAM_TILE_SIZE 128

/* Rows per QR factorization in block Gram-Schmidt. */
#define PANEL_ROWS 32

/* Multiply-adds per thread between cancellation checks. */
#define WORK_PER_CANCEL_CHECK 1e9

static struct
{
	bool is_loaded;
	bool is_reentrant;
	void (*sgemm)(int order, int a_transpose, int b_transpose, int m, int n, int k, float alpha,
	              const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);
	void (*ssyevd)(const char *job, const char *triangle, const int *n, float *a, const int *lda,
	               float *values, float *work, const int *work_size, int *iwork, const int *iwork_size,
	               int *info, size_t job_length, size_t triangle_length);
	void (*sgeqrf)(const int *m, const int *n, float *a, const int *lda, float *tau, float *work,
	               const int *work_size, int *info);
	void (*sorgqr)(const int *m, const int *n, const int *k, float *a, const int *lda, const float *tau,
	               float *work, const int *work_size, int *info);

	/* Of the OpenMP runtime; NULL unless the library uses one. */
	int (*omp_get_max_threads)(void);
	void (*omp_set_num_threads)(int count);
} blas;

/* Limits this thread's OpenMP teams to one thread. Returns the count for restore_openmp_threads. */
static int
limit_openmp_threads(void)
{
	if (blas.omp_set_num_threads == NULL)
		return 1;

	const int saved_count = blas.omp_get_max_threads();

	blas.omp_set_num_threads(1);
	return saved_count;
}

static void
restore_openmp_threads(int saved_count)
{
	if (blas.omp_set_num_threads != NULL)
		blas.omp_set_num_threads(saved_count);
}

/* Precedes every call of a BLAS or LAPACK routine. Returns the argument for end_blas_call. */
static int
begin_blas_call(void)
{
	NN_ASSERT(blas.is_loaded);

	nn_blas_acquire_buffer();
	return limit_openmp_threads();
}

static void
end_blas_call(int saved_count)
{
	restore_openmp_threads(saved_count);
	nn_blas_release_buffer();
}

/* Returns the library's handle, or NULL. It sizes its thread pool from the environment while it loads. */
static void *
open_single_threaded_library(void)
{
	struct
	{
		const char *name;
		const char *old_value;
		char saved_value[64];
	} variables[] = {{.name = "OPENBLAS_NUM_THREADS"}, {.name = "OMP_NUM_THREADS"}};
	const int count = sizeof(variables) / sizeof(variables[0]);
	bool is_environment_set = true;

	/* libgomp reads OMP_NUM_THREADS once, as it loads, and other modules must get the original value. */
	void *openmp_runtime = dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL);

	for (int i = 0; i < count; i++)
	{
		variables[i].old_value = getenv(variables[i].name);
		if (variables[i].old_value != NULL)
			(void) snprintf(variables[i].saved_value, sizeof(variables[i].saved_value), "%s",
			                variables[i].old_value);
		is_environment_set &= setenv(variables[i].name, "1", 1) == 0;
	}

	void *library = is_environment_set ? dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL) : NULL;

	for (int i = 0; i < count; i++)
		if (variables[i].old_value != NULL)
			setenv(variables[i].name, variables[i].saved_value, 1);
		else
			unsetenv(variables[i].name);
	if (openmp_runtime != NULL)
		dlclose(openmp_runtime);
	return library;
}

/* Finds what the library's own reference resolves to: a global definition, or else its dependency's. */
static void *
find_imported_symbol(void *library, const char *name)
{
	void *symbol = dlsym(RTLD_DEFAULT, name);

	return symbol != NULL ? symbol : dlsym(library, name);
}

static void
bind_openmp_runtime(void *library)
{
	blas.omp_get_max_threads = find_imported_symbol(library, "omp_get_max_threads");
	if (blas.omp_get_max_threads != NULL)
		blas.omp_set_num_threads = find_imported_symbol(library, "omp_set_num_threads");
}

static bool
bind_routines(void *library)
{
	int (*get_parallel)(void) = dlsym(library, "openblas_get_parallel");
	void (*set_num_threads)(int) = dlsym(library, "openblas_set_num_threads");

	blas.sgemm = dlsym(library, "cblas_sgemm");
	blas.ssyevd = dlsym(library, "ssyevd_");
	blas.sgeqrf = dlsym(library, "sgeqrf_");
	blas.sorgqr = dlsym(library, "sorgqr_");
	if (!get_parallel || !set_num_threads || !blas.sgemm || !blas.ssyevd || !blas.sgeqrf || !blas.sorgqr)
		return false;

	/* The serial build may have been compiled without locks. */
	blas.is_reentrant = get_parallel() != 0;

	if (get_parallel() == OPENBLAS_OPENMP)
		bind_openmp_runtime(library);

	/* Another module may have loaded the library with threads. This also sets OpenMP's thread count. */
	const int saved_count = limit_openmp_threads();

	set_num_threads(1);
	restore_openmp_threads(saved_count);
	return true;
}

NnStatus
nn_linalg_load_blas(void)
{
	sigset_t all_signals;
	sigset_t saved_mask;

	if (blas.is_loaded)
		return NN_OK;
	if (!nn_blas_can_load())
		return NN_NO_MEMORY;
	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &saved_mask);

	void *library = open_single_threaded_library();
	NnStatus status = NN_NO_BLAS;

	if (library != NULL && bind_routines(library))
		status = nn_blas_buffers_init(library, blas.is_reentrant);
	pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
	blas.is_loaded = status == NN_OK;
	return status;
}

/* c = alpha * op(a) * op(b) + beta * c, split into tiles of c. */
typedef struct TiledProduct
{
	float alpha;
	float beta;
	const NnMatrix *a;
	const NnMatrix *b;
	const NnMatrix *c;
	NnTranspose a_transpose;
	NnTranspose b_transpose;
	int tile_rows;
	int tile_cols;
	bool is_lower_only;
} TiledProduct;

static int
get_inner_size(const TiledProduct *product)
{
	return product->b_transpose == NN_NO_TRANSPOSE ? product->b->rows : product->b->cols;
}

/* The operands may have more rows and columns than the product uses, but not fewer. */
static bool
has_matching_shapes(const TiledProduct *product)
{
	const NnMatrix *a = product->a;
	const NnMatrix *b = product->b;
	const bool is_a_transposed = product->a_transpose == NN_TRANSPOSE;

	return (is_a_transposed ? a->cols : a->rows) >= product->c->rows &&
	       (is_a_transposed ? a->rows : a->cols) >= get_inner_size(product) &&
	       (product->b_transpose == NN_TRANSPOSE ? b->rows : b->cols) >= product->c->cols;
}

static int
count_tiles(const TiledProduct *product)
{
	return nn_count_row_blocks(product->c->rows, product->tile_rows) *
	       nn_count_row_blocks(product->c->cols, product->tile_cols);
}

static void
multiply_tile(void *context, int task, int worker)
{
	const TiledProduct *product = context;
	int tiles_per_row = nn_count_row_blocks(product->c->cols, product->tile_cols);
	int row = task / tiles_per_row * product->tile_rows;
	int col = task % tiles_per_row * product->tile_cols;

	NN_ASSERT(has_matching_shapes(product));
	if (product->is_lower_only && col > row)
		return;

	const float *a = product->a_transpose == NN_NO_TRANSPOSE ? nn_matrix_get_row(product->a, row)
	                                                         : product->a->values + row;
	const float *b = product->b_transpose == NN_NO_TRANSPOSE ? product->b->values + col
	                                                         : nn_matrix_get_row(product->b, col);
	const int saved_count = begin_blas_call();

	blas.sgemm(CBLAS_ROW_MAJOR, product->a_transpose == NN_NO_TRANSPOSE ? CBLAS_NO_TRANS : CBLAS_TRANS,
	           product->b_transpose == NN_NO_TRANSPOSE ? CBLAS_NO_TRANS : CBLAS_TRANS,
	           NN_MIN(product->tile_rows, product->c->rows - row),
	           NN_MIN(product->tile_cols, product->c->cols - col), get_inner_size(product), product->alpha, a,
	           NN_MAX(product->a->cols, 1), b, NN_MAX(product->b->cols, 1), product->beta,
	           nn_matrix_get_row(product->c, row) + col, product->c->cols);
	end_blas_call(saved_count);
}

void
nn_gemm(float alpha, const NnMatrix *a, NnTranspose a_transpose, const NnMatrix *b, NnTranspose b_transpose,
        float beta, const NnMatrix *c)
{
	TiledProduct product = {alpha, beta, a, b, c, a_transpose, b_transpose, c->rows, c->cols, false};

	if (c->rows > 0 && c->cols > 0)
		multiply_tile(&product, 0, 0);
}

NnStatus
nn_gemm_parallel(const NnEnv *env, float alpha, const NnMatrix *a, NnTranspose a_transpose, const NnMatrix *b,
                 NnTranspose b_transpose, float beta, const NnMatrix *c)
{
	TiledProduct product = {alpha, beta, a, b, c, a_transpose, b_transpose, TILE_ROWS, TILE_COLS, false};
	double tile_work = (double) TILE_ROWS * TILE_COLS * NN_MAX(get_inner_size(&product), 1);

	return nn_parallel_for_cancelable(env, count_tiles(&product),
	                                  (int) ceil(WORK_PER_CANCEL_CHECK / tile_work), multiply_tile, &product);
}

void
nn_linalg_accumulate_gram(const NnEnv *env, const NnMatrix *rows, const NnMatrix *sum)
{
	NN_ASSERT(sum->rows == rows->cols && sum->cols == rows->cols);

	TiledProduct product = {
	    1, 1, rows, rows, sum, NN_TRANSPOSE, NN_NO_TRANSPOSE, GRAM_TILE_SIZE, GRAM_TILE_SIZE, true};

	nn_parallel_for(env, count_tiles(&product), multiply_tile, &product);
}

NnStatus
nn_linalg_eigh(const NnEnv *env, const NnMatrix *matrix, float *eigenvalues)
{
	NN_ASSERT(matrix->rows == matrix->cols && matrix->rows <= NN_EIGEN_MAX_SIZE);

	NnArena arena = {.env = env};
	int n = matrix->rows;

	/* LAPACK's minimum workspace, plus space for its blocked routines. */
	int work_size = 1 + 70 * n + 2 * n * n + 8192;
	int iwork_size = 3 + 5 * n;
	float *work = NN_NEW(&arena, float, work_size);
	int *iwork = NN_NEW(&arena, int, iwork_size);
	NnStatus status = NN_NO_MEMORY;

	if (!arena.failed)
	{
		const int saved_count = begin_blas_call();
		int info = 0;

		/* LAPACK is column-major, so its upper triangle is our lower one, and its columns are our rows. */
		blas.ssyevd("V", "U", &n, matrix->values, &n, eigenvalues, work, &work_size, iwork, &iwork_size,
		            &info, 1, 1);
		end_blas_call(saved_count);
		status = info == 0 ? NN_OK : NN_DIVERGED;
	}
	nn_arena_free(&arena);
	return status == NN_OK ? nn_env_check_cancel(env) : status;
}

static NnStatus
orthonormalize_panel(const NnMatrix *panel)
{
	NN_ASSERT(panel->rows <= PANEL_ROWS && panel->rows <= panel->cols);

	float tau[PANEL_ROWS];
	float work[PANEL_ROWS * PANEL_ROWS];
	int work_size = PANEL_ROWS * PANEL_ROWS;
	int info = 0;
	const int saved_count = begin_blas_call();

	blas.sgeqrf(&panel->cols, &panel->rows, panel->values, &panel->cols, tau, work, &work_size, &info);
	if (info == 0)
		blas.sorgqr(&panel->cols, &panel->rows, &panel->rows, panel->values, &panel->cols, tau, work,
		            &work_size, &info);
	end_blas_call(saved_count);
	return info == 0 ? NN_OK : NN_DIVERGED;
}

/*
 * Block Gram-Schmidt, which unlike one large QR factorization can check for cancellation. The second pass
 * removes the rounding error of the first.
 */
static NnStatus
orthonormalize_by_panels(const NnEnv *env, const NnMatrix *rows, float *scratch)
{
	for (int first_row = 0; first_row < rows->rows; first_row += PANEL_ROWS)
	{
		NnMatrix previous_rows = nn_matrix_slice_rows(rows, 0, first_row);
		NnMatrix panel = nn_matrix_slice_rows(rows, first_row, NN_MIN(PANEL_ROWS, rows->rows - first_row));
		NnMatrix coefficients = {scratch, panel.rows, first_row};

		for (int pass = 0; pass < 2; pass++)
		{
			NN_TRY(nn_gemm_parallel(env, 1, &panel, NN_NO_TRANSPOSE, &previous_rows, NN_TRANSPOSE, 0,
			                        &coefficients));
			NN_TRY(nn_gemm_parallel(env, -1, &coefficients, NN_NO_TRANSPOSE, &previous_rows, NN_NO_TRANSPOSE,
			                        1, &panel));
			NN_TRY(orthonormalize_panel(&panel));
		}
	}
	return NN_OK;
}

NnStatus
nn_linalg_orthonormalize_rows(const NnEnv *env, const NnMatrix *rows)
{
	NnArena arena = {.env = env};
	float *scratch = NN_NEW(&arena, float, (size_t) PANEL_ROWS * rows->rows);
	NnStatus status = arena.failed ? NN_NO_MEMORY : orthonormalize_by_panels(env, rows, scratch);

	nn_arena_free(&arena);
	return status;
}

NnStatus
nn_linalg_generate_rotation(const NnEnv *env, uint64_t seed, const NnMatrix *rotation)
{
	NnRng rng = {seed};

	NN_TRY(nn_linalg_load_blas());
	for (int row = 0; row < rotation->rows; row++)
	{
		float *values = nn_matrix_get_row(rotation, row);

		for (int col = 0; col < rotation->cols; col++)
			values[col] = (float) nn_rng_next_normal(&rng);
		if (row % PANEL_ROWS == 0)
			NN_TRY(nn_env_check_cancel(env));
	}
	return nn_linalg_orthonormalize_rows(env, rotation);
}
