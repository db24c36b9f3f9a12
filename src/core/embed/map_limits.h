/* Size limits of the map methods, shared by the entry point and the optimizers. */
#ifndef NN_EMBED_MAP_LIMITS_H
#define NN_EMBED_MAP_LIMITS_H

/* The maximum output dimensions of every method except PCA. */
#define NN_MAP_MAX_DIMS 32

/* The maximum number of distinct rows for the exact optimizer, whose time and memory are quadratic. */
#define NN_MAP_MAX_EXACT_ROWS 10000

/* The default of NnMapOptions.exact_rows. */
#define NN_MAP_DEFAULT_EXACT_ROWS 5000

/* The minimum of NnMapOptions.exact_rows: the sampled k-NN graph needs enough points. */
#define NN_MAP_MIN_APPROXIMATE_ROWS 256

#endif
