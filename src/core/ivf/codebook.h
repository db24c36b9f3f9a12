/*
 * The codebook: everything that an index learns in order to preprocess a vector, reduce it, assign it to an
 * IVF list and encode its residual. It is immutable after the build, so threads may share it.
 */
#ifndef NN_IVF_CODEBOOK_H
#define NN_IVF_CODEBOOK_H

#include "core/ivf/coarse_quantizer.h"
#include "core/ivf/sample_knn.h"
#include "core/model/model.h"
#include "core/quant/outliers.h"
#include "core/quant/preprocessor.h"

typedef struct NnCodebook
{
	NnPreprocessor preprocessor;

	/*
	 * Its outputs are randomly rotated, and in preprocessed units. A trained reducer is orthonormal and takes
	 * preprocessed vectors; a user-supplied one takes vectors in the units of the data.
	 */
	NnModel reducer;
	bool is_user_supplied;

	NnCodeFormat format;
	NnCoarseQuantizer coarse_quantizer;
} NnCodebook;

/*
 * Sets the reducer and the format by PCA of sample_knn's preprocessed sample, for the fastest search of
 * table_row_count vectors. Allocates the reducer in result_arena. Requires nn_linalg_load_blas. Returns
 * NN_OK, NN_NO_MEMORY, NN_CANCELED or an error of nn_pca_fit.
 */
NnStatus nn_codebook_train_reducer(NnArena *result_arena, const NnSampleKnn *sample_knn,
                                   double table_row_count, NnCodebook *codebook);

/*
 * Sets the reducer and the format from a user-supplied model, given the codebook's preprocessor and a
 * preprocessed sample. Rotates and scales the model's weights in place and keeps pointers to them.
 * Requirements and errors are as above.
 */
NnStatus nn_codebook_set_user_reducer(const NnEnv *env, const NnMatrix *sample, const NnModel *model,
                                      NnCodebook *codebook);

/*
 * Returns the number of floats in a reduced vector: nn_rabitq_get_dims(format) coordinates, followed by the
 * bias that the vector adds to its distance estimates.
 */
static inline int
nn_codebook_reduced_float_count(const NnCodebook *codebook)
{
	return nn_rabitq_get_dims(codebook->format) + 1;
}

/* Returns the number of scratch floats that nn_codebook_reduce_vector needs. */
size_t nn_codebook_scratch_float_count(const NnCodebook *codebook);

/*
 * Reduces one preprocessed vector. Returns the squared norm that the reducer loses, or 0 for a user-supplied
 * reducer, where it is unknown. Allocates nothing and does not use BLAS.
 */
double nn_codebook_reduce_vector(const NnCodebook *codebook, const float *preprocessed, float *scratch,
                                 float *reduced);

/*
 * Reduces each row of `preprocessed` into the same row of `reduced`, which has
 * nn_codebook_reduced_float_count columns. Requires nn_linalg_load_blas. Returns NN_OK, NN_NO_MEMORY or
 * NN_CANCELED.
 */
NnStatus nn_codebook_reduce_batch(const NnEnv *env, const NnCodebook *codebook, const NnMatrix *preprocessed,
                                  const NnMatrix *reduced);

/* Writes the list entry, of NN_CODE_ENTRY_WORDS words, for a reduced vector in its assigned list. */
void nn_codebook_encode_vector(const NnCodebook *codebook, const NnProbe *assignment, const float *reduced,
                               uint32_t sq_id, uint32_t *entry);

/* Returns the query that computes the distance estimates of a probed list. It points into the probe order. */
NnCodeQuery nn_codebook_make_query(const NnCodebook *codebook, const NnProbe *probe);

#endif
