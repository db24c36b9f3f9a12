/* Builds the index's PCA reducer, in the form that is fastest to apply to one vector. */
#ifndef NN_IVF_PROJECTION_H
#define NN_IVF_PROJECTION_H

#include "core/model/model.h"

/*
 * Creates in result_arena an orthonormal linear model without bias, which spans nearly the same subspace as
 * the orthonormal rows of `components`. Requires nn_linalg_load_blas. Returns NN_OK, NN_NO_MEMORY,
 * NN_CANCELED or an error of nn_linalg_eigh.
 */
NnStatus nn_projection_create(NnArena *result_arena, const NnMatrix *components, NnModel *model);

#endif
