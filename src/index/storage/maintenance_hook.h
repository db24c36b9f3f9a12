/* How the index reports to the maintenance module, which it may not include. */
#ifndef NN_INDEX_STORAGE_MAINTENANCE_HOOK_H
#define NN_INDEX_STORAGE_MAINTENANCE_HOOK_H

#include "index/storage/metapage.h"

/*
 * Searches, inserts and VACUUM call this with their copy of the metapage, so that a rebuild can be requested
 * if one is due. The caller must hold no LWLock or buffer lock. It may wait for an LWLock, but never for a
 * heavyweight lock or a worker. _PG_init sets it.
 */
extern void (*nn_maintenance_hook)(Relation index, const NnMeta *meta, bool is_write);

#endif
