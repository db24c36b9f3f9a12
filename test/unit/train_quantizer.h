/* Trains a coarse quantizer for the IVF tests. */
#ifndef NN_TRAIN_QUANTIZER_H
#define NN_TRAIN_QUANTIZER_H

#include "core/ivf/coarse_training.h"

/* Runs k-means and one Lloyd iteration on `rows`, as a build does, and initializes `order`. */
static inline NnStatus
train_quantizer(NnArena *arena, const NnMatrix *rows, int list_count, bool train_biases,
                NnCoarseQuantizer *quantizer, NnProbeOrder *order)
{
	NnLloydPass pass;

	NN_TRY(nn_coarse_train(arena, rows, list_count, 1, quantizer));
	NN_TRY(nn_probe_order_init(arena, quantizer, order));
	NN_TRY(nn_lloyd_pass_init(arena, quantizer, train_biases, &pass));
	for (int row = 0; row < rows->rows; row++)
	{
		const NnProbe assignment = nn_coarse_assign_list(order, nn_matrix_get_row(rows, row));

		nn_lloyd_pass_add_vector(&pass, &assignment, nn_matrix_get_row(rows, row), row % 7);
	}
	nn_lloyd_pass_finish(&pass);
	return NN_OK;
}

#endif
