/* Defines the nnembed.* GUCs. */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"

#include "core/simd/kernels.h"
#include "pg/compat.h"
#include "pg/guc.h"

#define DEFAULT_MAX_MEMORY_KB (4 << 20)

double nn_guc_recall = NN_DEFAULT_RECALL;
bool nn_guc_recall_is_set;
int nn_guc_max_threads = 4;
int nn_guc_max_memory = DEFAULT_MAX_MEMORY_KB;
bool nn_guc_auto_retrain = true;
int nn_guc_fast_paths = ~0;

static const struct config_enum_entry fast_path_options[] = {
    {"all", ~0},
    {"none", 0},
    {"no_buffer_hints", ~NN_FAST_PATH_BUFFER_HINTS},
    {"no_heap_fetch", ~NN_FAST_PATH_HEAP_FETCH},
    {"no_toast_read", ~NN_FAST_PATH_TOAST_READ},
    {"no_parallel_decompression", ~NN_FAST_PATH_PARALLEL_DECOMPRESSION},
    {NULL}};

static int max_simd_level = NN_SIMD_LEVEL_COUNT - 1;
static NnSimdLevel active_simd_level;

/* PostgreSQL keeps `extra` with the value through SET LOCAL and RESET, so non-NULL can mean "was set". */
static bool
check_recall(double *recall, void **extra, GucSource source)
{
	if (source == PGC_S_DEFAULT)
		return true;
	*extra = guc_malloc(LOG, 1);
	return *extra != NULL;
}

static void
assign_recall(double recall, void *extra)
{
	nn_guc_recall_is_set = extra != NULL;
}

static void
assign_kernels(int max_level, void *extra)
{
	active_simd_level = nn_kernels_select_level(max_level);
}

static const char *
show_kernels(void)
{
	return nn_simd_get_level_name(active_simd_level);
}

/*
 * Until this library is loaded, PostgreSQL lets any client's connection options overwrite an administrator's
 * value. On loading, it would only warn and revert to the default, which removes the administrator's limit.
 * With the library preloaded, it would have rejected the connection.
 */
static void
reject_connection_option(const char *name)
{
	int guc_count;
	struct config_generic **gucs = nn_get_guc_variables(&guc_count);

	for (int i = 0; i < guc_count; i++)
		if (pg_strcasecmp(gucs[i]->name, name) == 0 && gucs[i]->reset_scontext == PGC_BACKEND &&
		    pg_parameter_aclcheck(name, GetAuthenticatedUserId(), ACL_SET) != ACLCHECK_OK)
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			        errmsg("permission denied to set parameter \"%s\"", name),
			        errhint("Connect again without it among the connection's options."));
}

void
nn_guc_init(void)
{
	static struct config_enum_entry simd_level_options[NN_SIMD_LEVEL_COUNT + 1];

	reject_connection_option("nnembed.max_threads");
	reject_connection_option("nnembed.max_memory");
	reject_connection_option("nnembed.auto_retrain");
	for (int level = 0; level < NN_SIMD_LEVEL_COUNT; level++)
		simd_level_options[level] = (struct config_enum_entry){nn_simd_get_level_name(level), level, false};

	DefineCustomRealVariable("nnembed.recall",
	                         "Mean fraction of the exact nearest neighbors that a search returns.",
	                         "1 is exact.", &nn_guc_recall, NN_DEFAULT_RECALL, 0, 1, PGC_USERSET,
	                         GUC_ALLOW_IN_PARALLEL | GUC_EXPLAIN, check_recall, assign_recall, NULL);
	DefineCustomIntVariable(
	    "nnembed.max_threads",
	    "Maximum number of threads that one training, map, quality measure or index build uses.", NULL,
	    &nn_guc_max_threads, 4, 1, 64, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
	    "nnembed.max_memory",
	    "Maximum memory that one backend or job uses for training, maps and quality measures.", NULL,
	    &nn_guc_max_memory, DEFAULT_MAX_MEMORY_KB, 1024, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL,
	    NULL);
	DefineCustomEnumVariable("nnembed.kernels", "Highest instruction set that the kernels may use.",
	                         "Shows the one in use.", &max_simd_level, NN_SIMD_LEVEL_COUNT - 1,
	                         simd_level_options, PGC_USERSET, GUC_ALLOW_IN_PARALLEL, NULL, assign_kernels,
	                         show_kernels);
	DefineCustomBoolVariable("nnembed.auto_retrain",
	                         "Retrains an index in the background after growth, drift or bloat.", NULL,
	                         &nn_guc_auto_retrain, true, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("nnembed.fast_paths", "Optimizations that use PostgreSQL's private internals.",
	                         "For tests and benchmarks. Results do not depend on it.", &nn_guc_fast_paths, ~0,
	                         fast_path_options, PGC_USERSET, GUC_ALLOW_IN_PARALLEL | GUC_NOT_IN_SAMPLE, NULL,
	                         NULL, NULL);
	MarkGUCPrefixReserved("nnembed");
}
