/* Connects the numeric core to PostgreSQL's memory contexts, interrupts and errors. */
#include "postgres.h"

#include <math.h>
#include <sched.h>

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "pg/guc.h"
#include "pg/pg_env.h"

/* The callback_arg of an environment with a memory limit. */
typedef struct MemoryUsage
{
	MemoryContext context;
	size_t allocated_bytes;
	MemoryContextCallback on_reset;
} MemoryUsage;

/* The sum over all MemoryUsages. A query may have one per group, so the limit applies to the sum. */
static size_t total_allocated_bytes;

static void *
allocate_in_context(void *context, size_t bytes)
{
	if (!AllocHugeSizeIsValid(bytes))
		return NULL;
	return MemoryContextAllocExtended(context, bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
}

static void
free_in_context(void *context, void *memory)
{
	pfree(memory);
}

static void
add_usage(MemoryUsage *usage, void *memory)
{
	usage->allocated_bytes += GetMemoryChunkSpace(memory);
	total_allocated_bytes += GetMemoryChunkSpace(memory);
}

static void
subtract_usage(MemoryUsage *usage, size_t bytes)
{
	Assert(bytes <= usage->allocated_bytes && usage->allocated_bytes <= total_allocated_bytes);

	usage->allocated_bytes -= bytes;
	total_allocated_bytes -= bytes;
}

static void
reset_usage(void *usage)
{
	subtract_usage(usage, ((MemoryUsage *) usage)->allocated_bytes);
}

static void
check_memory_limit(size_t additional_bytes)
{
	const double required_bytes = (double) total_allocated_bytes + (double) additional_bytes;

	if (required_bytes > nn_guc_max_memory * 1024.0)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
		        errmsg("memory needed exceeds nnembed.max_memory (%s)",
		               GetConfigOptionByName("nnembed.max_memory", NULL, false)),
		        errdetail("The work needs at least %.0f MB.", ceil(required_bytes / (1 << 20))),
		        errhint("Use fewer rows, or have a superuser raise the setting."));
}

static void *
allocate_with_limit(void *usage, size_t bytes)
{
	check_memory_limit(bytes);

	void *memory = allocate_in_context(((MemoryUsage *) usage)->context, bytes);

	if (memory != NULL)
		add_usage(usage, memory);
	return memory;
}

static void
free_with_limit(void *usage, void *memory)
{
	subtract_usage(usage, GetMemoryChunkSpace(memory));
	pfree(memory);
}

void *
nn_pg_realloc(const NnEnv *env, void *memory, size_t bytes)
{
	Assert(env->alloc == allocate_with_limit);

	MemoryUsage *usage = env->callback_arg;
	const size_t old_bytes = memory != NULL ? GetMemoryChunkSpace(memory) : 0;

	check_memory_limit(bytes - Min(old_bytes, bytes));
	memory = memory != NULL ? repalloc_huge(memory, bytes) : MemoryContextAllocHuge(usage->context, bytes);
	subtract_usage(usage, old_bytes);
	add_usage(usage, memory);
	return memory;
}

static bool
check_for_interrupts(void *callback_arg)
{
	CHECK_FOR_INTERRUPTS();
	return false;
}

static int
count_usable_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

NnEnv *
nn_pg_env_create_unlimited(MemoryContext context)
{
	NnEnv *env = MemoryContextAlloc(context, sizeof(NnEnv));

	*env = (NnEnv){.callback_arg = context,
	               .alloc = allocate_in_context,
	               .free = free_in_context,
	               .is_canceled = check_for_interrupts,
	               .thread_count = Min(nn_guc_max_threads, count_usable_cpus())};
	return env;
}

NnEnv *
nn_pg_env_create(MemoryContext context)
{
	NnEnv *env = nn_pg_env_create_unlimited(context);
	MemoryUsage *usage = MemoryContextAlloc(context, sizeof(MemoryUsage));

	*usage = (MemoryUsage){.context = context, .on_reset = {.func = reset_usage, .arg = usage}};
	MemoryContextRegisterResetCallback(context, &usage->on_reset);
	env->callback_arg = usage;
	env->alloc = allocate_with_limit;
	env->free = free_with_limit;
	return env;
}

void
nn_pg_check_status(NnStatus status, const char *action)
{
	static const struct
	{
		int sqlstate;
		const char *cause;
		const char *hint;
	} errors[] = {
	    [NN_NO_MEMORY] = {ERRCODE_OUT_OF_MEMORY, "out of memory"},
	    [NN_CANCELED] = {ERRCODE_QUERY_CANCELED, "it was cancelled"},
	    [NN_NO_BLAS] = {ERRCODE_UNDEFINED_FILE, "OpenBLAS cannot be loaded",
	                    "Install libopenblas.so.0 on the database server."},
	    [NN_TOO_FEW_ROWS] = {ERRCODE_INVALID_PARAMETER_VALUE, "too few rows"},
	    [NN_DIVERGED] = {ERRCODE_DATA_EXCEPTION, "the computation produced a non-finite value"},
	    [NN_CORRUPT] = {ERRCODE_DATA_CORRUPTED, "the data is corrupted"},
	    [NN_TOO_LARGE] = {ERRCODE_PROGRAM_LIMIT_EXCEEDED, "too many output dimensions or steps"},
	    [NN_UNKNOWN_VERSION] = {ERRCODE_FEATURE_NOT_SUPPORTED, "its format version is unknown",
	                            "It may come from a newer release of nnembed."},
	};

	Assert(status == NN_OK || (status < lengthof(errors) && errors[status].cause != NULL));
	if (status != NN_OK)
		ereport(ERROR, errcode(errors[status].sqlstate),
		        errmsg("could not %s: %s", action, errors[status].cause),
		        errors[status].hint ? errhint("%s", errors[status].hint) : 0);
}
