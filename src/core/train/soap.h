/*
 * The SOAP optimizer (Vyas et al., 2024) for one weight matrix: Adam in the eigenbases of the row and column
 * covariances of recent gradients.
 */
#ifndef NN_TRAIN_SOAP_H
#define NN_TRAIN_SOAP_H

#include "core/base/vector.h"
#include "core/train/adam.h"

typedef struct NnSoapPreconditioner
{
	NnMatrix covariance;   /* exponentially decayed sum of G G^T (left) or G^T G (right), for gradients G */
	NnMatrix eigenvectors; /* of `covariance`, as rows */
} NnSoapPreconditioner;

typedef struct NnSoap
{
	NnMatrix weights;
	NnMatrix gradient;
	NnSoapPreconditioner left;
	NnSoapPreconditioner right;
	NnAdam adam;           /* in the rotated space */
	NnMatrix rotated;      /* scratch: rotated on both sides */
	NnMatrix half_rotated; /* scratch: rotated on one side */
	float learning_rate;   /* of the current step */
	float weight_decay;    /* each step multiplies the weights by 1 - learning_rate * weight_decay */
} NnSoap;

/*
 * Creates an optimizer in `arena` that reads `gradient` and updates `weights`. They have the same shape, with
 * neither dimension above NN_EIGEN_MAX_SIZE. The caller checks arena->failed.
 */
NnSoap nn_soap_create(NnArena *arena, NnMatrix weights, NnMatrix gradient, float weight_decay);

/*
 * Updates the weights from the current gradient. Runs parallel tasks, so a task must not call it. Returns
 * NN_CANCELED or an error of nn_linalg_eigh on failure.
 */
NnStatus nn_soap_step(const NnEnv *env, NnSoap *soap, float learning_rate);

#endif
