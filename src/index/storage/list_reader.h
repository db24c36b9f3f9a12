/* Supplies an IVF scan with the code blocks of the lists that it probes. */
#ifndef NN_INDEX_STORAGE_LIST_READER_H
#define NN_INDEX_STORAGE_LIST_READER_H

#include "core/ivf/ivf_scan.h"
#include "index/storage/list.h"

typedef struct NnListSource
{
	Relation index;
	const NnBufferHints *buffer_hints;
	const NnListHead *list_heads; /* one for each list of the scan's codebook */
} NnListSource;

/*
 * An NnListReader whose callback argument is an NnListSource. Scans the probes [first_probe, end_probe), and
 * share-locks one page at a time. Raises an error for a corrupted page or an interrupt.
 */
NnStatus nn_list_reader_read_lists(void *source, NnIvfScan *scan, int first_probe, int end_probe);

#endif
