/* Calibrates the stop thresholds of an index, by searching it for queries whose true neighbors are known. */
#ifndef NN_IVF_CALIBRATE_H
#define NN_IVF_CALIBRATE_H

#include "core/ivf/ivf_scan.h"
#include "core/ivf/ground_truth.h"

#define NN_MAX_CALIBRATION_QUERIES 1000

/*
 * Returns the number of calibration queries. Above 1,536 dimensions it is reduced by up to half, since
 * finding their true neighbors would dominate the build.
 */
static inline int
nn_calibration_get_query_count(int dims)
{
	return NN_MAX(NN_MAX_CALIBRATION_QUERIES / 2,
	              NN_MIN(NN_MAX_CALIBRATION_QUERIES, NN_MAX_CALIBRATION_QUERIES * 1536 / dims));
}

/*
 * Creates the ground truth for at most NN_MAX_CALIBRATION_QUERIES preprocessed queries, which must not have
 * been used to train the codebook. Returns NN_OK or NN_NO_MEMORY.
 */
NnStatus nn_calibration_prepare(NnArena *result_arena, const NnPreprocessor *preprocessor,
                                const NnMatrix *queries, NnGroundTruth *ground_truth);

/*
 * Fills `calibration`. Call it once, after every row is added to ground_truth under its SQ id and is readable
 * by read_lists. Query i is itself the row query_ids[i], which does not count as its neighbor. Returns NN_OK,
 * NN_NO_MEMORY, NN_CANCELED or the reader's error.
 */
NnStatus nn_calibration_fit_thresholds(const NnCodebook *codebook, NnListReader read_lists,
                                       void *callback_arg, const NnGroundTruth *ground_truth,
                                       const uint32_t *query_ids, NnCalibration *calibration);

#endif
