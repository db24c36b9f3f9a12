/* Tunes the parameters of SQ codes to the data. */
#ifndef NN_IVF_SQ_TUNING_H
#define NN_IVF_SQ_TUNING_H

#include "core/ivf/sample_knn.h"
#include "core/quant/preprocessor.h"

/*
 * Sets preprocessor->sq_bits and sq_error_margin. is_toasted is whether the table stores its vectors in
 * TOAST. Allocates nothing.
 */
void nn_sq_tune_parameters(const NnSampleKnn *sample_knn, bool is_toasted, NnPreprocessor *preprocessor);

#endif
