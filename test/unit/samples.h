/* Shared test support: synthetic data, reference implementations and fault injection. */
#ifndef NN_SAMPLES_H
#define NN_SAMPLES_H

#include "core/train/train.h"

/* Returns independent normal values. Column j has standard deviation decay^j. */
NnMatrix sample_generate_normal(NnArena *arena, int rows, int cols, double decay, uint64_t seed);

/*
 * Returns points on two-dimensional patches with random orientations, so that no linear map suits them all.
 */
NnMatrix sample_generate_patches(NnArena *arena, int rows, int cols, uint64_t seed);

/* Returns a copy in `arena`, whose values are NULL if the allocation failed. */
NnMatrix sample_copy_matrix(NnArena *arena, const NnMatrix *rows);

/* Trains a model on a copy of the rows, and exits if that fails. */
NnModel sample_train_model(NnArena *arena, const NnMatrix *rows, NnTrainOptions options);

/* Returns the result of nn_model_apply for each row. */
NnMatrix sample_reduce_rows(NnArena *arena, const NnModel *model, const NnMatrix *rows);

/*
 * Returns recall@k, for k <= 10, of the last query_count rows among the first base_count, by brute force in
 * double precision.
 */
double sample_compute_recall(const NnMatrix *rows, const NnMatrix *reduced, int base_count, int query_count,
                             int k);

/* Returns the activation function's value in double precision. */
double sample_apply_activation(NnActivation activation, double x);

/* Returns whether two buffers are bitwise identical. */
bool is_bitwise_equal(const void *a, const void *b, size_t byte_count);

/*
 * Runs `operation` with its first allocation failing, then its second, and so on until it succeeds. Then does
 * the same with cancellation at each check. Checks the status of each run, and returns the number of injected
 * failures.
 */
int check_every_failure(NnStatus (*operation)(NnArena *arena, void *context), void *context);

#endif
