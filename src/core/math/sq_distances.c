/*
 * Squared distances by a matrix product, recomputed directly for pairs so close that cancellation makes the
 * product inaccurate.
 */
#include "core/math/sq_distances.h"

#include <string.h>

#include "core/math/knn_scan.h"
#include "core/math/lanes.h"

/* A squared distance below this fraction of the sum of the squared norms has fewer than 3 accurate digits. */
#define MIN_ACCURATE_RATIO 2e-4F

NN_VECTORIZED static float
compute_sq_distance(const float *a, const float *b, int dims)
{
	float lanes[NN_CHUNK_LANES] = {0};
	float tail = 0;
	int i = 0;

	for (; i + NN_CHUNK_LANES <= dims; i += NN_CHUNK_LANES, a += NN_CHUNK_LANES, b += NN_CHUNK_LANES)
		NN_EACH_LANE(j)
			lanes[j] += (a[j] - b[j]) * (a[j] - b[j]);
	for (int j = 0; j < dims - i; j++)
		tail += (a[j] - b[j]) * (a[j] - b[j]);
	return nn_lanes_sum(lanes) + tail;
}

float
nn_sq_distances_compute_pair(const float *a, const float *b, int dims)
{
	return compute_sq_distance(a, b, dims);
}

void
nn_sq_distances_gather_points(const NnMatrix *points, const NnKeyId *items, const NnMatrix *gathered,
                              float *sq_norms)
{
	for (int row = 0; row < gathered->rows; row++)
	{
		float *out = nn_matrix_get_row(gathered, row);

		memcpy(out, nn_matrix_get_row(points, (int) nn_keyid_get_id(items[row])),
		       sizeof(float) * points->cols);
		sq_norms[row] = nn_dot_inline(out, out, points->cols);
	}
}

/*
 * Adds the squared norms to one row's cross terms. Returns whether any result, other than the row's own, is
 * inaccurate.
 */
NN_VECTORIZED static bool
add_sq_norms(const float *sq_norms, int count, int self_index, float *restrict sq_dists)
{
	const float self_sq_norm = sq_norms[self_index];
	int inaccurate_count = 0;

	sq_dists[self_index] = NN_MASKED_SQ_DISTANCE;
	for (int j = 0; j < count; j++)
	{
		sq_dists[j] += self_sq_norm + sq_norms[j];
		inaccurate_count += sq_dists[j] < MIN_ACCURATE_RATIO * (self_sq_norm + sq_norms[j]);
	}
	return inaccurate_count > 0;
}

void
nn_sq_distances_compute_block(const NnMatrix *gathered, const float *sq_norms, int first_row,
                              const NnMatrix *sq_dists)
{
	NN_ASSERT(sq_dists->cols == NN_PADDED_COUNT(gathered->rows) &&
	          first_row + sq_dists->rows <= gathered->rows);

	const int count = gathered->rows;
	const NnMatrix block = nn_matrix_slice_rows(gathered, first_row, sq_dists->rows);
	const NnMatrix padded_points = nn_matrix_slice_rows(gathered, 0, sq_dists->cols);

	nn_knn_compute_cross_terms(&block, &padded_points, sq_dists);
	for (int row = 0; row < sq_dists->rows; row++)
	{
		const int self_index = first_row + row;
		float *out = nn_matrix_get_row(sq_dists, row);

		if (add_sq_norms(sq_norms, count, self_index, out))
			for (int j = 0; j < count; j++)
				if (out[j] < MIN_ACCURATE_RATIO * (sq_norms[self_index] + sq_norms[j]))
					out[j] = compute_sq_distance(nn_matrix_get_row(&block, row),
					                             nn_matrix_get_row(&padded_points, j), padded_points.cols);
		nn_lanes_mask_self_and_padding(out, count, self_index);
	}
}
