/*
 * The window function nnembed_map. The call for a partition's first row computes the whole map, and each call
 * returns the coordinates of its own row.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "windowapi.h"

#include "functions/map/arguments.h"
#include "pg/pg_env.h"
#include "pg/sql_call.h"
#include "pg/vector_arg.h"

/* The minimum time before the first progress notice, and between notices. */
#define NOTICE_INTERVAL_MS 3000

enum
{
	ARG_VECTOR,
	ARG_DIMS,
	ARG_METHOD,
	ARG_OPTIONS
};

typedef struct PartitionState
{
	WindowObject window; /* NULL until the partition's first call */
	NnMapSource source;
	MemoryContext row_context; /* holds the last vector read */
	bool *is_zero_norm;        /* for each row: whether it is a zero vector under cosine */
	NnMap map;
} PartitionState;

static TimestampTz last_notice_time;

static void
report_progress(void *callback_arg, const NnProgress *progress)
{
	const TimestampTz now = GetCurrentTimestamp();

	if (!TimestampDifferenceExceeds(last_notice_time, now, NOTICE_INTERVAL_MS))
		return;
	last_notice_time = now;
	ereport(NOTICE,
	        errmsg("nnembed_map: %s, %.0f%%%s", progress->phase, floor(100 * progress->fraction_done),
	               isnan(progress->loss) ? "" : psprintf(", loss %.4g", progress->loss)),
	        errhidecontext(true));
}

static NnMapArguments
read_arguments(WindowObject window)
{
	/* A window function's own fcinfo has no argument values, so evaluate them into another. */
	LOCAL_FCINFO(fcinfo, ARG_OPTIONS + 1);

	for (int argno = ARG_DIMS; argno <= ARG_OPTIONS; argno++)
		fcinfo->args[argno].value = WinGetFuncArgCurrent(window, argno, &fcinfo->args[argno].isnull);

	const int dims = DatumGetInt32(nn_get_required_arg(fcinfo, ARG_DIMS, "dims"));
	const char *method = nn_get_required_text_arg(fcinfo, ARG_METHOD, "method");

	return nn_map_parse_arguments(dims, method,
	                              PG_ARGISNULL(ARG_OPTIONS) ? NULL : PG_GETARG_JSONB_P(ARG_OPTIONS));
}

/* Returns the vector of a row, valid until the next call. Its values are NULL if the argument is NULL. */
static NnVector
read_vector(const PartitionState *partition, int row)
{
	bool is_null;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(partition->row_context);

	MemoryContext old_context = MemoryContextSwitchTo(partition->row_context);
	Datum value =
	    WinGetFuncArgInPartition(partition->window, ARG_VECTOR, row, WINDOW_SEEK_HEAD, false, &is_null, NULL);
	NnVector vector = is_null ? (NnVector){0} : nn_vector_from_datum(value);

	MemoryContextSwitchTo(old_context);
	return vector;
}

/* The NnMapSource callback. Validates the vector, and reports a zero vector under cosine as missing. */
static NnVector
fetch_row(void *callback_arg, int row)
{
	Assert(row >= 0 && row < ((PartitionState *) callback_arg)->source.row_count);

	PartitionState *partition = callback_arg;
	NnVector vector = read_vector(partition, row);

	if (vector.values != NULL)
	{
		nn_vector_check_dims(vector, partition->source.dims);
		nn_vector_check_float4_range(vector);
	}
	partition->is_zero_norm[row] =
	    partition->source.cosine && vector.values != NULL && nn_vector_is_zero(vector);
	return partition->is_zero_norm[row] ? (NnVector){0} : vector;
}

static void
check_map_status(NnStatus status, NnMapMethod method)
{
	if (status == NN_TOO_LARGE)
		ereport(
		    ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		    errmsg("method \"%s\" cannot map more than %d distinct rows", nn_map_get_method_name(method),
		           NN_MAP_MAX_EXACT_ROWS),
		    errdetail("Its time and memory grow with the square of the rows."),
		    errhint(
		        "Use method \"auto\", \"ms_tsne\" or \"tsne\", which grow about linearly with the rows."));
	if (status == NN_DIVERGED && method == NN_MAP_PCA)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		        errmsg("principal coordinates are out of range for type real"),
		        errhint("Scale the vectors down."));
	nn_pg_check_status(status, "make the map");
}

static void
map_partition(PartitionState *partition, WindowObject window)
{
	const NnMapArguments arguments = read_arguments(window);
	const int64 row_count = WinGetPartitionRowCount(window);

	if (row_count > PG_INT32_MAX / 2)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("cannot map more than %d rows", PG_INT32_MAX / 2));

	/* The executor frees all of this with the partition. */
	MemoryContext context = GetMemoryChunkContext(partition);
	NnEnv *env = nn_pg_env_create(context);
	NnArena result_arena = {.env = env};

	*partition = (PartitionState){
	    .window = window,
	    .source = {(int) row_count, 0, arguments.metric == NN_MODEL_COSINE, partition, fetch_row},
	    .row_context = AllocSetContextCreate(context, "nnembed map row", ALLOCSET_DEFAULT_SIZES),
	    .is_zero_norm = MemoryContextAlloc(context, row_count * sizeof(bool))};
	for (int row = 0; row < row_count && partition->source.dims == 0; row++)
		partition->source.dims = read_vector(partition, row).dims;
	env->report_progress = report_progress;
	last_notice_time = GetCurrentTimestamp();
	check_map_status(
	    nn_map_compute_embedding(&result_arena, &partition->source, &arguments.map, &partition->map),
	    arguments.map.method);
}

PG_FUNCTION_INFO_V1(nn_map_window);
Datum
nn_map_window(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	PartitionState *partition = WinGetPartitionLocalMemory(window, sizeof(PartitionState));
	const int64 row = WinGetCurrentPosition(window);

	if (partition->window == NULL)
	{
		nn_vector_check_arg_type(fcinfo, ARG_VECTOR);
		map_partition(partition, window);
	}

	const NnMatrix *points = &partition->map.points;
	const int point = partition->map.row_to_point[row];

	Assert(row < partition->source.row_count && point < points->rows);
	if (point < 0 && !partition->is_zero_norm[row])
		PG_RETURN_NULL();

	ArrayType *result = nn_array_create(FLOAT4OID, sizeof(float4), points->cols);
	float4 *coordinates = (float4 *) ARR_DATA_PTR(result);

	/* Under cosine a zero vector is equally far from every row, so it maps to the origin. */
	for (int i = 0; i < points->cols; i++)
		coordinates[i] = point < 0 ? 0 : nn_matrix_get_row(points, point)[i];
	PG_RETURN_ARRAYTYPE_P(result);
}
