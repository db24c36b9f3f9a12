/* Matrix products, rotations and PCA, against double-precision references. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "core/math/linalg.h"
#include "core/math/pca.h"
#include "samples.h"

static double
get_element(const NnMatrix *matrix, NnTranspose transpose, int row, int col)
{
	return transpose == NN_NO_TRANSPOSE ? nn_matrix_get_row(matrix, row)[col]
	                                    : nn_matrix_get_row(matrix, col)[row];
}

static double
compute_row_dot(const NnMatrix *a, int a_row, const NnMatrix *b, int b_row)
{
	double sum = 0;

	for (int col = 0; col < a->cols; col++)
		sum += (double) nn_matrix_get_row(a, a_row)[col] * nn_matrix_get_row(b, b_row)[col];
	return sum;
}

static void
check_orthonormal(const NnMatrix *rows)
{
	for (int i = 0; i < rows->rows; i++)
		for (int j = 0; j <= i; j++)
			CHECK_NEAR(compute_row_dot(rows, i, rows, j), i == j, 1e-5);
}

TEST(linalg_load_restores_environment_variables)
{
	bool was_set = getenv("OPENBLAS_NUM_THREADS") != NULL;

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	CHECK_EQUAL(getenv("OPENBLAS_NUM_THREADS") != NULL, was_set);
}

TEST(linalg_gemm_matches_a_reference_for_every_transpose)
{
	const int rows = 300;
	const int cols = 530;
	const int inner_size = 7;
	NnArena arena = {.env = &check_env};

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	for (int transpose_mask = 0; transpose_mask < 4; transpose_mask++)
	{
		NnTranspose a_transpose = transpose_mask & 1 ? NN_TRANSPOSE : NN_NO_TRANSPOSE;
		NnTranspose b_transpose = transpose_mask & 2 ? NN_TRANSPOSE : NN_NO_TRANSPOSE;
		NnMatrix a = sample_generate_normal(&arena, transpose_mask & 1 ? inner_size : rows,
		                                    transpose_mask & 1 ? rows : inner_size, 1, 1);
		NnMatrix b = sample_generate_normal(&arena, transpose_mask & 2 ? cols : inner_size,
		                                    transpose_mask & 2 ? inner_size : cols, 1, 2);
		NnMatrix initial = sample_generate_normal(&arena, rows, cols, 1, 3);
		NnMatrix serial = sample_copy_matrix(&arena, &initial);
		NnMatrix tiled = sample_copy_matrix(&arena, &initial);

		nn_gemm(2, &a, a_transpose, &b, b_transpose, -1, &serial);
		CHECK_EQUAL(nn_gemm_parallel(&check_env, 2, &a, a_transpose, &b, b_transpose, -1, &tiled), NN_OK);
		for (int i = 0; i < rows * cols; i++)
		{
			double expected = -initial.values[i];

			for (int k = 0; k < inner_size; k++)
				expected +=
				    2 * get_element(&a, a_transpose, i / cols, k) * get_element(&b, b_transpose, k, i % cols);
			CHECK_NEAR(serial.values[i], expected, 2e-5);
			CHECK_NEAR(tiled.values[i], expected, 2e-5);
		}
	}
	nn_arena_free(&arena);
}

TEST(linalg_rotations_are_orthonormal)
{
	NnArena arena = {.env = &check_env};

	for (int size = 1; size < 200; size += 33)
	{
		NnMatrix rotation = nn_matrix_create(&arena, size, size);

		CHECK_EQUAL(nn_linalg_generate_rotation(&check_env, size, &rotation), NN_OK);
		check_orthonormal(&rotation);
	}
	nn_arena_free(&arena);
}

/* Writes covariance * component, computed from the rows. */
static void
multiply_by_covariance(const NnMatrix *rows, const double *mean, const double *component, double *image)
{
	memset(image, 0, sizeof(double) * rows->cols);
	for (int row = 0; row < rows->rows; row++)
	{
		const float *values = nn_matrix_get_row(rows, row);
		double score = 0;

		for (int col = 0; col < rows->cols; col++)
			score += (values[col] - mean[col]) * component[col];
		for (int col = 0; col < rows->cols; col++)
			image[col] += score * (values[col] - mean[col]) / rows->rows;
	}
}

static double
compute_dot(const double *a, const double *b, int dims)
{
	double sum = 0;

	for (int i = 0; i < dims; i++)
		sum += a[i] * b[i];
	return sum;
}

/* Computes row `index` of `components` by power iteration with deflation. Returns its variance. */
static double
compute_reference_component(const NnMatrix *rows, const double *mean, double *components, int index)
{
	int dims = rows->cols;
	double *component = components + (size_t) index * dims;
	double *image = component + dims;
	double variance = 0;

	for (int col = 0; col < dims; col++)
		component[col] = sin(col + index + 1);
	for (int iteration = 0; iteration < 40; iteration++)
	{
		multiply_by_covariance(rows, mean, component, image);
		for (const double *previous = components; previous < component; previous += dims)
		{
			double coefficient = compute_dot(previous, image, dims);

			for (int col = 0; col < dims; col++)
				image[col] -= coefficient * previous[col];
		}
		variance = sqrt(compute_dot(image, image, dims));
		for (int col = 0; col < dims; col++)
			component[col] = image[col] / variance;
	}
	return variance;
}

/* Returns rows with eight directions whose variances halve, plus isotropic noise. */
static NnMatrix
generate_low_rank_rows(NnArena *arena, int rows, int dims, double scale, double shift)
{
	NnMatrix scores = sample_generate_normal(arena, rows, 8, M_SQRT1_2, 1);
	NnMatrix directions = nn_matrix_create(arena, 8, dims);
	NnMatrix sample = sample_generate_normal(arena, rows, dims, 1, 2);

	CHECK_EQUAL(nn_linalg_generate_rotation(arena->env, 3, &directions), NN_OK);
	nn_gemm(1, &scores, NN_NO_TRANSPOSE, &directions, NN_NO_TRANSPOSE, 0.01F, &sample);
	for (int i = 0; i < rows * dims; i++)
		sample.values[i] = (float) (sample.values[i] * scale + shift);
	return sample;
}

static void
check_pca(int rows, int dims, double scale, double shift)
{
	const int component_count = 3;
	NnArena arena = {.env = &check_env};
	NnMatrix sample = generate_low_rank_rows(&arena, rows, dims, scale, shift);
	double *mean = NN_NEW(&arena, double, dims);
	double *components = NN_NEW(&arena, double, (size_t) (component_count + 1) * dims);
	double total_variance = 0;
	NnPca pca;

	CHECK_EQUAL(nn_pca_fit(&arena, &sample, component_count, 1, &pca), NN_OK);
	for (int i = 0; i < rows * dims; i++)
		mean[i % dims] += (double) sample.values[i] / rows;
	for (int i = 0; i < rows * dims; i++)
		total_variance += pow(sample.values[i] - mean[i % dims], 2) / rows;
	for (int col = 0; col < dims; col++)
		CHECK_NEAR(pca.mean[col], mean[col], 1e-7 * (scale + shift));
	CHECK_NEAR(pca.total_variance / total_variance, 1, 1e-6);
	check_orthonormal(&pca.components);
	for (int i = 0; i < component_count; i++)
	{
		double variance = compute_reference_component(&sample, mean, components, i);
		double cosine = 0;

		for (int col = 0; col < dims; col++)
			cosine += components[i * dims + col] * nn_matrix_get_row(&pca.components, i)[col];
		CHECK_NEAR(fabs(cosine), 1, 1e-4);
		CHECK_NEAR(pca.variance_ratios[i], variance / total_variance, 1e-4);
		if (scale == 1)
			CHECK_COMPARE(fabs(pca.variances[i] - variance), <, 1e-4);
	}
	nn_arena_free(&arena);
}

TEST(pca_matches_a_reference_on_each_path)
{
	check_pca(2100, 150, 1, 0);
	check_pca(200, NN_EIGEN_MAX_SIZE + 1, 1, 0);
	check_pca(1100, 2049, 1, 0);
}

TEST(pca_matches_a_reference_in_any_units)
{
	check_pca(500, 20, 1e-20, 0);
	check_pca(500, 20, 1e20, 0);
	check_pca(500, 20, 100, 1e6);
}

TEST(pca_components_are_orthonormal_beyond_the_rank)
{
	const int dimension_counts[] = {80, 1100, 2100};
	NnArena arena = {.env = &check_env};

	for (int i = 0; i < 3; i++)
		for (int rows = 1; rows <= 5; rows += 4)
		{
			NnMatrix sample = sample_generate_normal(&arena, rows, dimension_counts[i], 1, 1);
			NnPca pca;

			CHECK_EQUAL(nn_pca_fit(&arena, &sample, 70, 1, &pca), NN_OK);
			check_orthonormal(&pca.components);
			CHECK_NEAR(pca.variance_ratios[rows - 1], 0, 1e-5);
		}
	nn_arena_free(&arena);
}

static NnStatus
fit_two_components(NnArena *arena, void *rows)
{
	NnPca pca;

	return nn_pca_fit(arena, rows, 2, 1, &pca);
}

TEST(pca_reports_allocation_failure_and_cancellation)
{
	NnArena arena = {.env = &check_env};
	NnMatrix sample = sample_generate_normal(&arena, 4, 2049, 1, 1);

	CHECK_COMPARE(check_every_failure(fit_two_components, &sample), >, 20);
	nn_arena_free(&arena);
}
