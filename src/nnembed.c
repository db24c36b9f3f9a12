/* The module's entry point. */
#include "postgres.h"

#include "fmgr.h"

#include "executor/nearest_scan.h"
#include "index/storage/maintenance_hook.h"
#include "index/storage/options.h"
#include "maintenance/queue.h"
#include "models/store_guard.h"
#include "pg/guc.h"
#include "planner/index_list.h"
#include "planner/paths.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	nn_guc_init();
	nn_index_options_init();
	nn_maintenance_hook = nn_maintenance_request_if_needed;
	nn_store_guard_init();
	nn_nearest_scan_init();
	nn_paths_init();
	nn_index_list_init();
}
