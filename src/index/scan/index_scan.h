/* The access method's callbacks for plain index scans, which are always exact. */
#ifndef NN_INDEX_SCAN_INDEX_SCAN_H
#define NN_INDEX_SCAN_INDEX_SCAN_H

#include "access/amapi.h"

/* Allocates the scan in the current memory context. There are no keys, and at most one ORDER BY. */
IndexScanDesc nn_ambeginscan(Relation index, int key_count, int order_by_count);

/* Restarts the scan, with a new query vector if `order_bys` is not NULL. */
void nn_amrescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey order_bys, int order_by_count);

/* Sets xs_heaptid to the next visible row by exact distance. Needs an MVCC snapshot, and keeps no lock. */
bool nn_amgettuple(IndexScanDesc scan, ScanDirection direction);

/* Releases the scan's buffer pins and memory. */
void nn_amendscan(IndexScanDesc scan);

#endif
