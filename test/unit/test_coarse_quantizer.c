/* Tests the training of the coarse quantizer, and its probe orders. */
#include <string.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/math/linalg.h"
#include "samples.h"
#include "train_quantizer.h"

/*
 * Extends the probe order in uneven steps, then in one. Both must list each used list once, in the same
 * order.
 */
static void
check_probe_order(NnArena *arena, NnProbeOrder *order, const float *vector)
{
	const NnCoarseQuantizer *quantizer = order->coarse_quantizer;
	int *visit_counts = NN_NEW(arena, int, quantizer->list_count);
	int *list_sequence = NN_NEW(arena, int, quantizer->list_count);
	int probe_count = 0;

	nn_probe_order_start(order, vector);
	for (int requested_count = 1; probe_count < nn_probe_order_extend(order, requested_count);
	     requested_count += 1 + requested_count / 3)
		for (; probe_count < NN_MIN(requested_count, order->probe_count); probe_count++)
		{
			const NnProbe *probe = &order->probes[probe_count];

			list_sequence[probe_count] = probe->list;
			visit_counts[probe->list]++;
			CHECK_COMPARE(probe->list, >=, quantizer->list_offsets[probe->cluster]);
			CHECK_COMPARE(probe->list, <, quantizer->list_offsets[probe->cluster + 1]);
		}
	for (int list = 0; list < quantizer->list_count; list++)
		CHECK_EQUAL(visit_counts[list], nn_coarse_is_list_used(quantizer, list));
	nn_probe_order_start(order, vector);
	CHECK_EQUAL(nn_probe_order_extend(order, quantizer->list_count + 1), probe_count);
	for (int i = 0; i < probe_count; i++)
		CHECK_EQUAL(order->probes[i].list, list_sequence[i]);
	CHECK(nn_coarse_is_list_used(quantizer, nn_coarse_assign_list(order, vector).list));
}

TEST(coarse_quantizer_probes_every_list_once)
{
	static const int list_counts[] = {1, 2, 16, 17, 100, 700, 3000};
	static const float magnitudes[] = {0, 1, 1, 30, 1e11F};

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	for (int trial = 0; trial < 21; trial++)
	{
		const int list_count = list_counts[trial % 7];
		NnArena arena = {.env = &check_env};
		NnMatrix rows = sample_generate_normal(&arena, 4 * list_count, 8, 0.9, trial);
		NnCoarseQuantizer quantizer;
		NnProbeOrder order;

		/* Duplicates leave most lists, and whole clusters, empty. */
		for (int row = 40; trial / 7 == 2 && row < rows.rows; row++)
			memcpy(nn_matrix_get_row(&rows, row), nn_matrix_get_row(&rows, row % 40),
			       rows.cols * sizeof(float));
		CHECK_EQUAL(train_quantizer(&arena, &rows, list_count, trial / 7 == 1, &quantizer, &order), NN_OK);
		for (int s = 0; s < 5; s++)
		{
			NnRng rng = {s};
			float vector[8];

			for (int i = 0; i < 8; i++)
				vector[i] = (float) nn_rng_next_normal(&rng) * magnitudes[s];
			check_probe_order(&arena, &order, vector);
		}
		nn_arena_free(&arena);
	}
}
