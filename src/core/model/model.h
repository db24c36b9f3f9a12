/* A trained reducer: a map from vectors of `in_dims` values to vectors of `out_dims`. */
#ifndef NN_MODEL_MODEL_H
#define NN_MODEL_MODEL_H

#include "core/model/layer.h"

/* These numbers are stored in models. */
typedef enum NnMethod
{
	NN_METHOD_AUTO = 0, /* only as a request; a model records the selected method */
	NN_METHOD_PCA = 1,
	NN_METHOD_LINEAR = 2,
	NN_METHOD_NEURAL = 3,
	NN_METHOD_MULTISCALE = 4,
	NN_METHOD_PAIRWISE = 5,
	NN_METHOD_LAST = NN_METHOD_PAIRWISE
} NnMethod;

typedef enum NnModelMetric
{
	NN_MODEL_L2 = 0,
	NN_MODEL_COSINE = 1, /* inputs are normalized to unit norm first */
} NnModelMetric;

#define NN_MODEL_MAX_LAYERS 16
#define NN_MODEL_MAX_WEIGHTS (1 << 25) /* over all layers, padding included */
#define NN_MODEL_MAX_HISTORY 10000
#define NN_MODEL_MAX_HOLDOUT_ROWS 10000

/* The values of k for the top-k hit rates. */
#define NN_HIT_RATE_COUNT 4
static const int nn_hit_rate_ranks[NN_HIT_RATE_COUNT] = {1, 5, 10, 20};

/* The state of training at the end of an epoch. A score is NaN where it was not measured. */
typedef struct NnEpochRecord
{
	int epoch;
	int step;
	float loss;   /* the mean since the last record */
	float recall; /* as in NnTrainRecord */

	/*
	 * For each k, the fraction of holdout rows whose nearest other holdout row remains among the k nearest.
	 */
	float hit_rates[NN_HIT_RATE_COUNT];
} NnEpochRecord;

typedef struct NnTrainRecord
{
	int row_count; /* in the sample, including the holdout rows */

	/*
	 * Recall@10 of the holdout rows among the training rows, for this model and for PCA. NaN if there were
	 * too few rows to measure it.
	 */
	float recall;
	float pca_recall;

	int history_count; /* 0 for pca */
	NnEpochRecord *history;

	/*
	 * The nn_sample_compute_row_digest of each holdout row, by which an evaluation finds them. None for pca.
	 */
	int holdout_count;
	uint32_t *holdout_digests;
} NnTrainRecord;

/*
 * The layers receive (x - mean) / scale, and their result is multiplied by scale, so their values are near 1
 * in any units. A model that is not being modified may be shared by threads.
 */
typedef struct NnModel
{
	NnMethod method;
	NnModelMetric metric;
	int in_dims;
	int out_dims;
	float *mean;
	double scale;
	int layer_count;
	NnLayer layers[NN_MODEL_MAX_LAYERS];
	NnTrainRecord record;
} NnModel;

/*
 * Appends and returns a layer with zero weights, allocated in `arena`. Takes source, is_output, is_quantized,
 * activation and out_dims from `config`. The caller checks arena->failed.
 */
NnLayer *nn_model_add_layer(NnArena *arena, NnModel *model, NnLayer config);

/*
 * Writes the in_dims values that the layers receive for `in`. Returns the factor by which to multiply their
 * result, or NaN if `in` is not finite.
 */
double nn_model_preprocess_input(const NnModel *model, NnVector in, float *preprocessed);

/* Returns the number of floats of scratch space that nn_model_apply needs. */
size_t nn_model_count_scratch_floats(const NnModel *model);

/*
 * Reduces one vector of in_dims elements to out_dims finite floats, bitwise identically on every CPU. Returns
 * false if `in` is not finite. Neither allocates nor loads OpenBLAS, so a task may call it.
 */
bool nn_model_apply(const NnModel *model, NnVector in, float *scratch, float *out);

/*
 * Reduces each row of `in` into the same row of `out`, in parallel with OpenBLAS, so the rounding may differ
 * from nn_model_apply's. Returns NN_OK, NN_NO_BLAS, NN_NO_MEMORY or NN_CANCELED.
 */
NnStatus nn_model_apply_batch(const NnEnv *env, const NnModel *model, const NnMatrix *in,
                              const NnMatrix *out);

/*
 * Modifies the model so that its output is multiplied on the right by `transform`, which is out_dims x
 * out_dims. Returns as nn_model_apply_batch does; after a failure the model may be partly modified.
 */
NnStatus nn_model_transform_outputs(const NnEnv *env, NnModel *model, const NnMatrix *transform);

/* Returns a `pca` model with metric l2, a zero mean and no layers. The caller checks arena->failed. */
NnModel nn_model_create_empty_pca(NnArena *arena, int in_dims, int out_dims);

/*
 * Creates in `arena` a `pca` model with metric l2 that computes (x - mean) * components^T, in the input's
 * units. `components` has one row per output. Returns NN_OK or NN_NO_MEMORY.
 */
NnStatus nn_model_create_from_components(NnArena *arena, const float *mean, const NnMatrix *components,
                                         NnModel *model);

#endif
