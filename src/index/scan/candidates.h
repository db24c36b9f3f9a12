/*
 * The candidate table of an approximate search: a hash table, by SQ id, of the vectors whose SQ codes have
 * been read. It lasts for one query, so that later iterations neither read an SQ code nor re-rank a tuple
 * again.
 */
#ifndef NN_INDEX_SCAN_CANDIDATES_H
#define NN_INDEX_SCAN_CANDIDATES_H

#include "common/hashfn.h"

#include "index/scan/search.h"

typedef enum NnCandidateState
{
	NN_CANDIDATE_UNCHECKED, /* not re-ranked */
	NN_CANDIDATE_ACCEPTED,
	NN_CANDIDATE_REJECTED /* invisible, or failed the filter */
} NnCandidateState;

typedef struct NnCandidate
{
	uint32 sq_id;
	float estimate;  /* the key from its SQ code */
	double distance; /* exact; valid once accepted */
	NnHeapLocator locator;
	uint8 state; /* an NnCandidateState */
	char status; /* belongs to simplehash */
} NnCandidate;

/* Defines nn_candidates_hash, nn_candidates_create, nn_candidates_insert, nn_candidates_lookup and so on. */
#define SH_PREFIX nn_candidates
#define SH_ELEMENT_TYPE NnCandidate
#define SH_KEY_TYPE uint32
#define SH_KEY sq_id
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#endif
