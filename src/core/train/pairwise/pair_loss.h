/* The similarities and losses of one pair of rows (Chachamis, 2020, sections 2.2 and 2.3 and chapter 6). */
#ifndef NN_TRAIN_PAIRWISE_PAIR_LOSS_H
#define NN_TRAIN_PAIRWISE_PAIR_LOSS_H

typedef enum NnPairSimilarity
{
	NN_SIMILARITY_INVERSE,     /* 1 / (1 + d^2) */
	NN_SIMILARITY_EXPONENTIAL, /* exp(-d^2 / 2) */
	NN_SIMILARITY_COSINE,      /* (1 + cos) / 2 for inputs; outputs use the inverse kernel */
} NnPairSimilarity;

/* In these formulas, a is the input similarity and b the output similarity. */
typedef enum NnPairLossKind
{
	NN_PAIR_REVERSE_KL_SSE, /* b ln(b / a) + lambda (a - b)^2 */
	NN_PAIR_SSE,            /* (a - b)^2 */
	NN_PAIR_KL,             /* a ln(a / b) */
	NN_PAIR_KL_SSE,         /* a ln(a / b) + lambda (a - b)^2 */
	NN_PAIR_DISCOUNTED,     /* as NN_PAIR_KL_SSE; the caller halves it for a pair that is not close */
} NnPairLossKind;

typedef struct NnPairLoss
{
	NnPairLossKind kind;
	NnPairSimilarity similarity;
	double lambda;  /* weight of the squared error term */
	double epsilon; /* offset of relative squared distances */
} NnPairLoss;

/* Returns the similarity of two rows at squared distance sq_dist. */
double nn_pair_compute_similarity(const NnPairLoss *loss, double sq_dist);

/*
 * Returns the similarity at epsilon + (sq_dist - min_sq_dist) / min_sq_dist, where min_sq_dist is the
 * smallest positive squared distance from one of the two rows. Returns 1 if sq_dist is 0.
 */
double nn_pair_compute_relative_similarity(const NnPairLoss *loss, double sq_dist, double min_sq_dist);

/* Returns the loss of one pair, and sets *derivative to its derivative with respect to output_sq_dist. */
double nn_pair_compute_loss(const NnPairLoss *loss, double input_similarity, double output_sq_dist,
                            double *derivative);

#endif
