/*
 * Preprocesses a sample for training: holdout split, standardization and projection on principal components.
 */
#ifndef NN_TRAIN_FEATURES_H
#define NN_TRAIN_FEATURES_H

#include "core/math/pca.h"
#include "core/model/model.h"
#include "core/train/validation.h"

typedef struct NnFeatures
{
	NnHoldout holdout;
	NnPca pca;                /* fitted on the training rows */
	double scale;             /* root mean square distance from the mean; 1 if that is zero */
	NnMatrix rows;            /* (row - mean) / scale, projected on the components */
	float *residual_sq_norms; /* per row, the squared norm that the projection loses */
} NnFeatures;

typedef struct NnFeaturesConfig
{
	/* Bounds on the component count, which otherwise follows the explained variance. The maximum prevails. */
	int min_components;
	int max_components;
	int max_queries; /* as for nn_holdout_choose_split */
	uint64_t seed;
	bool keeps_sample; /* allocate the features separately, leaving (row - mean) / scale in the sample */
} NnFeaturesConfig;

/*
 * Computes `features`, in result_arena, from a sample that has been through nn_sample_shuffle and
 * nn_sample_normalize_or_clip. Overwrites the sample; unless keeps_sample is set, features->rows points into
 * it. Returns NN_NO_MEMORY, NN_CANCELED or an error of nn_pca_fit on failure.
 */
NnStatus nn_features_extract(NnArena *result_arena, const NnMatrix *sample, const NnFeaturesConfig *config,
                             NnFeatures *features);

/*
 * Scores PCA to `dims` dimensions, that is, the first `dims` features, as nn_validation_compute_score does.
 */
NnStatus nn_features_score_pca(const NnEnv *env, const NnFeatures *features, int dims,
                               NnValidationScore *score);

#endif
