/*
 * The first stage of a search: scans IVF lists in probe order, and ranks their entries by the distance
 * estimates of their RaBitQ codes.
 *
 * A scan belongs to one thread. Functions that return NnStatus return NN_OK, NN_NO_MEMORY or the list
 * reader's error.
 */
#ifndef NN_IVF_IVF_SCAN_H
#define NN_IVF_IVF_SCAN_H

#include "core/ivf/codebook.h"
#include "core/ivf/stop_rule.h"

/* A scan is full at this many entries, which bounds its memory. */
#define NN_IVF_SCAN_MAX_ENTRIES (1 << 21)

typedef struct NnIvfScan NnIvfScan;

/*
 * Reads the lists of scan->probe_order.probes[first_probe] to [end_probe - 1], and passes their blocks to
 * nn_ivf_scan_add_blocks. Must stop once nn_ivf_scan_is_full.
 */
typedef NnStatus (*NnListReader)(void *callback_arg, NnIvfScan *scan, int first_probe, int end_probe);

/* Reusable for any number of queries. Entries are numbered in scan order, including unused ones. */
struct NnIvfScan
{
	const NnCodebook *codebook;
	NnListReader read_lists;
	void *callback_arg;

	float *preprocessed;
	float *reduced;
	float *scratch;
	double residual_sq_norm; /* of the part of the query that the reducer loses */
	NnProbeOrder probe_order;
	int scanned_list_count;

	NnArena entry_arena;
	int entry_count;
	int entry_capacity;
	float *keys; /* the distance estimates; +infinity for an unused entry */
	uint32_t *sq_ids;
	int32_t *probe_ranks; /* by block: its list's position in the probe order, from 1 */

	NnArena topk_arena;
	NnTopK topk;      /* after nn_ivf_scan_update_topk: the best entries, sorted */
	int ranked_count; /* entries pushed to topk */
	int topk_capacity;
};

/* Initializes a scan, with its fixed-size arrays in result_arena. The codebook must outlive it. */
NnStatus nn_ivf_scan_init(NnArena *result_arena, const NnCodebook *codebook, NnIvfScan *scan);

/* Frees the arrays that grow with the scan. The rest is freed with result_arena. */
void nn_ivf_scan_free(NnIvfScan *scan);

/*
 * Resets the scan for a query with the codebook's dimensions. Returns false if the query is out of the
 * preprocessor's range or cannot be normalized.
 */
bool nn_ivf_scan_start(NnIvfScan *scan, NnVector query, NnListReader read_lists, void *callback_arg);

/*
 * Computes the estimates of block_count code blocks from the list of probe number probe_index. Keeps no
 * pointer to `blocks`. The scan must not be full.
 */
NnStatus nn_ivf_scan_add_blocks(NnIvfScan *scan, int probe_index, const uint8_t *blocks, int block_count);

/* Returns whether the scan can take no more blocks, so that its result may be incomplete. */
static inline bool
nn_ivf_scan_is_full(const NnIvfScan *scan)
{
	return scan->entry_count >= NN_IVF_SCAN_MAX_ENTRIES;
}

/* Scans lists until the total is probe_count, none remains, or the scan is full. */
NnStatus nn_ivf_scan_probe_lists(NnIvfScan *scan, int probe_count);

/* Updates scan->topk to hold at least the best k entries, or all if there are fewer. */
NnStatus nn_ivf_scan_update_topk(NnIvfScan *scan, int k);

/* Returns the statistics of the best tracked_count entries. scan->topk must be up to date for that many. */
NnTopKStats nn_ivf_scan_get_topk_stats(const NnIvfScan *scan, int tracked_count);

/* Returns the stop statistic after probe_count lists, or +infinity if no list remains. */
double nn_ivf_scan_get_stop_statistic(NnIvfScan *scan, NnTopKStats stats, int probe_count);

/*
 * Scans lists until the stop statistic exceeds probe_threshold and there are min_entry_count entries, or no
 * more can be scanned. Leaves scan->topk up to date.
 */
NnStatus nn_ivf_scan_probe_to_threshold(NnIvfScan *scan, double probe_threshold, int tracked_count,
                                        int min_entry_count);

#endif
