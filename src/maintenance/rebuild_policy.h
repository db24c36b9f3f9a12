/* Decides from an index's metapage whether the index needs a rebuild. */
#ifndef NN_MAINTENANCE_REBUILD_POLICY_H
#define NN_MAINTENANCE_REBUILD_POLICY_H

#include "index/storage/metapage.h"

typedef enum NnRebuildReason
{
	NN_REBUILD_NONE,
	NN_REBUILD_UNTRAINED, /* an untrained index has enough vectors to train on */
	NN_REBUILD_GROWTH,    /* the index has many more vectors than it was built with */
	NN_REBUILD_DRIFT,     /* many vectors do not fit the codebook */
	NN_REBUILD_BLOAT,     /* the index has many more blocks than a fresh build would */
} NnRebuildReason;

/*
 * Returns why the index needs a rebuild. This is a pure function of `meta`. It returns NN_REBUILD_NONE for a
 * fresh build, so rebuilds cannot loop.
 */
NnRebuildReason nn_policy_get_rebuild_reason(const NnMeta *meta);

/* Returns the static string that nnembed_indexes.reason and the server log show for `reason`. */
const char *nn_policy_get_reason_name(NnRebuildReason reason);

#endif
