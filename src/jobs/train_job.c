/* A training job: its submission by nnembed_train, and its worker. */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "jobs/job_table.h"
#include "jobs/launch.h"
#include "models/catalog.h"
#include "models/reducer.h"
#include "models/sampler.h"
#include "pg/column_reader.h"
#include "pg/pg_env.h"
#include "pg/sql_call.h"
#include "pg/vector_arg.h"

/* The fraction of a job's reported progress that is assigned to reading the table. */
#define SAMPLING_PROGRESS_FRACTION 0.1

/* Sampled rows between updates of the slot. */
#define ROWS_PER_REPORT 256

/* Below this fraction of the training, an estimate of the remaining time is unreliable. */
#define MIN_PROGRESS_FOR_ESTIMATE 0.02

/* The launch payload. The worker may run a newer library, so this layout must not change. */
typedef struct TrainRequest
{
	uint64 id;
	NameData name;
	NnSourceColumn source;
	NnFitOptions options;
} TrainRequest;

/* The worker's entry point. */
PGDLLEXPORT void nn_train_job_main(Datum argument);

static TimestampTz training_start_time;
static int64 current_vector_number;     /* 1-based, while the sampler checks it; otherwise 0 */
static struct varlena *trained_reducer; /* NULL until training has finished */

static void
launch_worker(const TrainRequest *request)
{
	NnLaunchRequest launch_request = {"nn_train_job_main", "nnembed training", request->id, request,
	                                  sizeof(TrainRequest)};
	NnLaunchResult result = nn_job_launch_worker(&launch_request);

	if (result == NN_LAUNCH_NO_SLOT)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
		        errmsg("no background worker slot is free"),
		        errhint("Wait for another job, raise max_worker_processes, or train with nnembed_fit."));
	if (result == NN_LAUNCH_ROLE_LIMIT)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
		        errmsg("this role has reached its limit of %d background jobs", nn_job_get_role_limit()),
		        errdetail("A role may use half of max_worker_processes."),
		        errhint("Wait for one of its jobs, or train with nnembed_fit."));
	if (result == NN_LAUNCH_FAILED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("could not start a background worker"),
		        errhint("The server log has the cause."));
}

static void
check_vector_dims(void *options, Datum vector, double fraction)
{
	nn_fit_options_check_input_dims(options, nn_vector_from_datum(vector).dims);
}

PG_FUNCTION_INFO_V1(nn_train_submit);
Datum
nn_train_submit(PG_FUNCTION_ARGS)
{
	const char *name = nn_get_required_text_arg(fcinfo, 0, "model name");
	Oid table = DatumGetObjectId(nn_get_required_arg(fcinfo, 1, "table"));
	const char *column = nn_get_required_text_arg(fcinfo, 2, "column");
	int dims = DatumGetInt32(nn_get_required_arg(fcinfo, 3, "dims"));
	const char *method = nn_get_required_text_arg(fcinfo, 4, "method");
	TrainRequest request = {.options =
	                            nn_fit_options_parse(dims, method, nn_get_optional_jsonb_arg(fcinfo, 5))};

	PreventCommandIfReadOnly("nnembed_train()");
	nn_catalog_reserve_name(name);
	nn_jobs_check_name(name, false);
	request.source = nn_column_check_source(table, column, check_vector_dims, &request.options);
	namestrcpy(&request.name, name);
	if (!pg_strong_random(&request.id, sizeof(request.id)))
		elog(ERROR, "could not generate a job id");
	nn_jobs_add(request.id, name);
	launch_worker(&request);
	PG_RETURN_VOID();
}

static void
report_status(const char *phase, double progress, double loss, TimestampTz estimated_end_time)
{
	NnJobStatus status = {.progress = progress, .loss = loss, .estimated_end_time = estimated_end_time};

	strlcpy(status.phase, phase, sizeof(status.phase));
	nn_slots_report_status(&status);
}

static void
report_training_progress(void *callback_arg, const NnProgress *progress)
{
	double elapsed_usecs = (double) (GetCurrentTimestamp() - training_start_time);
	TimestampTz estimated_end_time =
	    progress->fraction_done >= MIN_PROGRESS_FOR_ESTIMATE
	        ? training_start_time + (int64) (elapsed_usecs / progress->fraction_done)
	        : 0;

	report_status(progress->phase,
	              SAMPLING_PROGRESS_FRACTION + (1 - SAMPLING_PROGRESS_FRACTION) * progress->fraction_done,
	              progress->loss, estimated_end_time);
}

/* Training never waits on a latch, so nothing else would detect that the postmaster has died. */
static bool
check_for_interrupts(void *callback_arg)
{
	if (!PostmasterIsAlive())
		proc_exit(1);
	CHECK_FOR_INTERRUPTS();
	return false;
}

static void
sample_vector(void *callback_arg, Datum vector, double fraction)
{
	NnSampler *sampler = callback_arg;

	current_vector_number = sampler->rows_seen + 1;
	nn_sampler_add_vector(sampler, vector);
	current_vector_number = 0;
	if (sampler->rows_seen % ROWS_PER_REPORT == 0)
		report_status("sampling", SAMPLING_PROGRESS_FRACTION * fraction, NAN, 0);
}

/* Returns NULL if the transaction that submitted the job also canceled it. */
static NnSampler *
draw_sample(const TrainRequest *request)
{
	NnSampler *sampler = NULL;

	nn_job_begin_transaction(true);

	const NnJob *job = nn_jobs_find(request->id);

	if (job != NULL && job->outcome.state == NN_JOB_PENDING)
	{
		sampler = nn_sampler_create(&request->options, TopMemoryContext);
		report_status("sampling", 0, NAN, 0);
		nn_column_read_vectors(request->source.table, NameStr(request->source.column), sample_vector,
		                       sampler);
	}
	nn_job_commit_transaction();
	return sampler;
}

/* Runs between transactions, so that it holds no lock and does not hold back VACUUM. */
static NnModel
train_model(NnSampler *sampler)
{
	Assert(!IsTransactionOrTransactionBlock());

	NnEnv *env = nn_pg_env_create(TopMemoryContext);

	env->is_canceled = check_for_interrupts;
	env->report_progress = report_training_progress;
	training_start_time = GetCurrentTimestamp();
	report_status("training", SAMPLING_PROGRESS_FRACTION, NAN, 0);
	return nn_sampler_train_model(sampler, env);
}

static void
run_job(const TrainRequest *request)
{
	const char *name = NameStr(request->name);

	if (!nn_job_wait_for_commit())
		return;
	pgstat_report_activity(STATE_RUNNING, psprintf("nnembed_train(%s)", quote_literal_cstr(name)));

	NnSampler *sampler = draw_sample(request);

	if (sampler == NULL)
		return;

	NnModel model = train_model(sampler);

	report_status("saving", 1, NAN, 0);
	nn_job_begin_transaction(false);
	MemoryContextSwitchTo(TopMemoryContext);
	trained_reducer = (struct varlena *) DatumGetPointer(nn_reducer_serialize(&model));
	nn_catalog_save_model(name, PointerGetDatum(trained_reducer));
	nn_jobs_finish(request->id, &(NnJobOutcome){NN_JOB_DONE});
	nn_job_commit_transaction();
}

/* Logs the current error, aborts the transaction, and returns a copy of the error in TopMemoryContext. */
static const ErrorData *
capture_error_and_abort(void)
{
	MemoryContextSwitchTo(TopMemoryContext);

	const ErrorData *error = CopyErrorData();

	EmitErrorReport();
	FlushErrorState();
	AbortOutOfAnyTransaction();
	return error;
}

/*
 * While a new model trains, any role can create a model table of the same name. So that the submitter does
 * not lose the result, this saves it under an unpredictable name. Returns a hint with that name, or NULL on
 * failure.
 */
static const char *
save_under_fallback_name(const TrainRequest *request)
{
	const char *name = psprintf("job_%016llx", (unsigned long long) request->id);
	const char *volatile hint =
	    psprintf("The model was saved as \"%s\" instead. ALTER TABLE can rename it.", name);

	PG_TRY();
	{
		nn_job_begin_transaction(false);
		nn_catalog_save_model(name, PointerGetDatum(trained_reducer));
		nn_job_commit_transaction();
	}
	PG_CATCH();
	{
		(void) capture_error_and_abort();
		hint = NULL;
	}
	PG_END_TRY();
	return hint;
}

/*
 * Class 42 covers missing privileges and existing objects. An object that is created concurrently causes
 * 23505.
 */
static bool
is_name_conflict(int sqlstate)
{
	return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
	       sqlstate == ERRCODE_UNIQUE_VIOLATION;
}

static void
record_error(const TrainRequest *request)
{
	HOLD_CANCEL_INTERRUPTS();

	const ErrorData *error = capture_error_and_abort();
	NnJobOutcome outcome = {NN_JOB_FAILED, error->sqlerrcode, error->message, error->detail, error->hint};

	MemoryContextSwitchTo(TopMemoryContext);
	if (current_vector_number > 0 && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION)
		outcome.detail = psprintf("%s%sThis is vector %lld of the scan, not counting NULLs.",
		                          error->detail ? error->detail : "", error->detail ? " " : "",
		                          (long long) current_vector_number);
	if (trained_reducer != NULL && is_name_conflict(error->sqlerrcode))
		outcome.hint = save_under_fallback_name(request);
	nn_job_begin_transaction(false);
	nn_jobs_finish(request->id,
	               error->sqlerrcode == ERRCODE_QUERY_CANCELED ? &nn_job_canceled_outcome : &outcome);
	nn_job_commit_transaction();
}

void
nn_train_job_main(Datum argument)
{
	const TrainRequest *request = nn_job_attach_worker(argument);

	PG_TRY();
	{
		run_job(request);
	}
	PG_CATCH();
	{
		record_error(request);
	}
	PG_END_TRY();
}
