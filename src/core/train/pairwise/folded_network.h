/* A network whose hidden layers have no activation, evaluated as the product of its layers. */
#ifndef NN_TRAIN_PAIRWISE_FOLDED_NETWORK_H
#define NN_TRAIN_PAIRWISE_FOLDED_NETWORK_H

#include "core/train/network.h"

/*
 * Like nn_network_create, for a `config` with no activation and no skip connection. The optimizer still sees
 * the weights of every layer.
 */
NnStatus nn_folded_network_create(NnArena *arena, NnNetworkConfig config, NnNetwork *network);

/*
 * Replaces the layers of a network from nn_folded_network_create with their product, which leaves an ordinary
 * network of one layer. Runs parallel tasks, and may return NN_CANCELED.
 */
NnStatus nn_folded_network_collapse(const NnEnv *env, NnNetwork *network);

#endif
