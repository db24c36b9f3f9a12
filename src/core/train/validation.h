/* Scores a reduction by how well it preserves the holdout's neighbors, and compares such scores. */
#ifndef NN_TRAIN_VALIDATION_H
#define NN_TRAIN_VALIDATION_H

#include "core/model/model.h"
#include "core/train/holdout.h"

typedef struct NnValidationScore
{
	float recall;      /* at NN_HOLDOUT_K */
	float auc;         /* estimated area under R_NX, which weights each octave of neighborhood size equally */
	float holdout_auc; /* exact AUC among the queries alone, which emphasizes the global structure */
} NnValidationScore;

/*
 * Scores `reduced`, which has one row per sample row. All scores are NaN if the holdout is empty. Runs
 * parallel tasks. Returns NN_NO_MEMORY or NN_CANCELED on failure.
 */
NnStatus nn_validation_compute_score(const NnEnv *env, const NnHoldout *holdout, const NnMatrix *reduced,
                                     NnValidationScore *score);

/*
 * The out-of-sample test of Chachamis (2020), which needs only the reduced queries. Writes NN_HIT_RATE_COUNT
 * values, as in NnEpochRecord.hit_rates. Otherwise like nn_validation_compute_score.
 */
NnStatus nn_validation_compute_hit_rates(const NnEnv *env, const NnHoldout *holdout,
                                         const NnMatrix *reduced_queries, float *hit_rates);

/*
 * Returns whether `score` exceeds the recall of `baseline` by a margin, and has no lower auc or holdout_auc.
 * False if any value is NaN.
 */
bool nn_score_is_better(NnValidationScore score, NnValidationScore baseline);

/* Returns the combined score, which orders the scores that are better than the baseline. */
static inline float
nn_score_combine_metrics(NnValidationScore score)
{
	return score.recall + score.auc;
}

#endif
