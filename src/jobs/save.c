/* nnembed_save, which must not take a name that another role's pending job will save its model under. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "jobs/job_table.h"
#include "models/catalog.h"
#include "pg/sql_call.h"

PG_FUNCTION_INFO_V1(nn_save);
Datum
nn_save(PG_FUNCTION_ARGS)
{
	const char *name = nn_get_required_text_arg(fcinfo, 0, "model name");

	if (PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("cannot save a NULL model"),
		        errhint("nnembed_fit returns NULL when it reads no vectors."));
	PreventCommandIfReadOnly("nnembed_save()");
	nn_catalog_reserve_name(name);
	nn_jobs_check_name(name, true);
	nn_catalog_save_model(name, PG_GETARG_DATUM(1));
	PG_RETURN_VOID();
}
