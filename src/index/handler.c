/* The handler function, which returns the IndexAmRoutine. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "commands/vacuum.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "index/am.h"
#include "index/build/ambuild.h"
#include "index/cost.h"
#include "index/scan/index_scan.h"
#include "index/storage/options.h"

/* An operator class's operators must all sort by one metric, whose NnMetric is their strategy number. */
static bool
nn_amvalidate(Oid opclass)
{
	Oid family = GetSysCacheOid1(CLAOID, Anum_pg_opclass_opcfamily, ObjectIdGetDatum(opclass));
	CatCList *operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));
	bool is_valid = operators->n_members > 0;

	for (int i = 0; i < operators->n_members; i++)
	{
		Form_pg_amop first = (Form_pg_amop) GETSTRUCT(&operators->members[0]->tuple);
		Form_pg_amop operator_row = (Form_pg_amop) GETSTRUCT(&operators->members[i]->tuple);

		is_valid &=
		    operator_row->amoppurpose == AMOP_ORDER && operator_row->amopstrategy == first->amopstrategy;
	}
	ReleaseSysCacheList(operators);
	return is_valid;
}

/* PostgreSQL derives every other property from the IndexAmRoutine. */
static bool
nn_amproperty(Oid index, int column, IndexAMProperty property, const char *name, bool *result, bool *is_null)
{
	if (property != AMPROP_DISTANCE_ORDERABLE || column == 0)
		return false;
	*result = true;
	*is_null = false;
	return true;
}

PG_FUNCTION_INFO_V1(nnembed_handler);

Datum
nnembed_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *am = makeNode(IndexAmRoutine);

	am->amstrategies = NN_METRIC_INNER_PRODUCT;
	am->amcanorderbyop = true;
	am->amoptionalkey = true;
	am->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;

	am->ambuild = nn_ambuild;
	am->ambuildempty = nn_ambuildempty;
	am->ambuildphasename = nn_ambuildphasename;
	am->aminsert = nn_aminsert;
	am->ambulkdelete = nn_ambulkdelete;
	am->amvacuumcleanup = nn_amvacuumcleanup;
	am->amcostestimate = nn_amcostestimate;
	am->amoptions = nn_amoptions;
	am->amproperty = nn_amproperty;
	am->amvalidate = nn_amvalidate;
	am->ambeginscan = nn_ambeginscan;
	am->amrescan = nn_amrescan;
	am->amgettuple = nn_amgettuple;
	am->amendscan = nn_amendscan;
	PG_RETURN_POINTER(am);
}
