/* The hook that maintenance_hook.h declares. */
#include "postgres.h"

#include "index/storage/maintenance_hook.h"

void (*nn_maintenance_hook)(Relation index, const NnMeta *meta, bool is_write);
