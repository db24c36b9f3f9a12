/* Parses a jsonb object of options into a struct, using a table that describes the struct's fields. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "pg/metric.h"
#include "pg/options.h"

static void
append_name(StringInfo list, const char *name)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", name);
}

int
nn_options_parse_enum(const char *kind, const char *name, NnEnumNames enum_names)
{
	for (int i = 0; i < enum_names.count; i++)
		if (strcmp(name, enum_names.names[i]) == 0)
			return i;

	StringInfo known_names = makeStringInfo();

	for (int i = 0; i < enum_names.count; i++)
		append_name(known_names, enum_names.names[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
	        errmsg("unknown %s \"%s\" (known: %s)", kind, name, known_names->data));
}

static char *
copy_string(const JsonbValue *value)
{
	return pnstrdup(value->val.string.val, value->val.string.len);
}

static char *
read_text(const char *name, const JsonbValue *value)
{
	if (value->type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be a string", name));
	return copy_string(value);
}

static int
read_enum(const char *name, const JsonbValue *value, NnEnumNames enum_names)
{
	return nn_options_parse_enum(name, read_text(name, value), enum_names);
}

static NnModelMetric
read_metric(const char *name, const JsonbValue *value)
{
	const char *names[NN_MODEL_METRIC_COUNT];

	for (int metric = 0; metric < NN_MODEL_METRIC_COUNT; metric++)
		names[metric] = nn_metric_get_name(nn_metric_from_model_metric(metric));
	return read_enum(name, value, (NnEnumNames) NN_ENUM_NAMES(names));
}

static bool
read_bool(const char *name, const JsonbValue *value)
{
	if (value->type != jbvBool)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be true or false", name));
	return value->val.boolean;
}

static bool
parse_integer(const JsonbValue *value, int64 min_value, int64 max_value, int64 *number)
{
	if (value->type != jbvNumeric)
		return false;

	const char *digits = numeric_normalize(value->val.numeric);
	char *end;

	errno = 0;
	*number = strtoll(digits, &end, 10);
	return errno == 0 && *end == '\0' && *number >= min_value && *number <= max_value;
}

static int64
read_integer(const char *name, const JsonbValue *value, int64 min_value, int64 max_value)
{
	int64 number;

	if (!parse_integer(value, min_value, max_value, &number))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be an integer from %lld to %lld", name, (long long) min_value,
		               (long long) max_value));
	return number;
}

static bool
parse_int_list(const NnOption *option, const JsonbValue *value, int *list)
{
	if (value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data) ||
	    JsonContainerSize(value->val.binary.data) > option->max_length)
		return false;
	for (int i = 0; i < option->max_length; i++)
	{
		const JsonbValue *element = getIthJsonbValueFromContainer(value->val.binary.data, i);
		int64 number = 0;

		if (element != NULL &&
		    !parse_integer(element, (int64) option->min_value, (int64) option->max_value, &number))
			return false;
		list[i] = (int) number;
	}
	return true;
}

static void
read_int_list(const NnOption *option, const JsonbValue *value, int *list)
{
	if (!parse_int_list(option, value, list))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" must be an array of at most %d integers from %d to %d", option->name,
		               option->max_length, (int) option->min_value, (int) option->max_value));
}

static double
read_real(const NnOption *option, const JsonbValue *value)
{
	if (value->type == jbvNumeric)
	{
		double number = DatumGetFloat8(
		    DirectFunctionCall1(numeric_float8_no_overflow, NumericGetDatum(value->val.numeric)));

		if (number >= option->min_value && number <= option->max_value)
			return number;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
	        errmsg("option \"%s\" must be a number from %g to %g", option->name, option->min_value,
	               option->max_value));
}

static void
read_value(const NnOption *option, const JsonbValue *value, void *field)
{
	switch (option->kind)
	{
		case NN_OPTION_INT:
			*(int *) field =
			    (int) read_integer(option->name, value, (int64) option->min_value, (int64) option->max_value);
			break;
		case NN_OPTION_INT_LIST:
			read_int_list(option, value, field);
			break;
		case NN_OPTION_REAL:
			*(double *) field = read_real(option, value);
			break;
		case NN_OPTION_BOOL:
			*(bool *) field = read_bool(option->name, value);
			break;
		case NN_OPTION_TEXT:
			*(char **) field = read_text(option->name, value);
			break;
		case NN_OPTION_ENUM:
			*(int *) field = read_enum(option->name, value, option->enum_names);
			break;
		case NN_OPTION_METRIC:
			*(NnModelMetric *) field = read_metric(option->name, value);
			break;
		case NN_OPTION_SEED:
			*(uint64 *) field = read_integer(option->name, value, PG_INT64_MIN, PG_INT64_MAX);
			break;
	}
}

static bool
is_option_of_method(const NnOption *option, int method)
{
	return option->method_mask == 0 || (option->method_mask & NN_METHOD_BIT(method)) != 0;
}

static const char *
format_method_options(const NnOptionTable *table, int method)
{
	StringInfo list = makeStringInfo();

	for (int i = 0; i < table->count; i++)
		if (is_option_of_method(&table->options[i], method))
			append_name(list, table->options[i].name);
	return list->data;
}

static const char *
format_option_methods(const NnOptionTable *table, const NnOption *option)
{
	StringInfo list = makeStringInfo();

	for (int method = 0; method < table->method_names.count; method++)
		if (is_option_of_method(option, method))
			append_name(list, table->method_names.names[method]);
	return list->data;
}

static const NnOption *
find_option(const NnOptionTable *table, int method, const char *name)
{
	for (int i = 0; i < table->count; i++)
	{
		const NnOption *option = &table->options[i];

		if (strcmp(name, option->name) != 0)
			continue;
		if (!is_option_of_method(option, method))
			ereport(
			    ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			    errmsg("option \"%s\" does not apply to method \"%s\"", name,
			           table->method_names.names[method]),
			    errdetail("That method takes: %s.", format_method_options(table, method)),
			    errhint("Choose a method that takes the option: %s.", format_option_methods(table, option)));
		return option;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
	        errmsg("unknown option \"%s\" (known: %s)", name, format_method_options(table, method)));
}

void
nn_options_parse_jsonb(const NnOptionTable *table, int method, Jsonb *object, void *target)
{
	if (object == NULL)
		return;
	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("options must be a JSON object"),
		        errhint("For example: '{\"seed\": 7}'."));

	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbValue key;
	JsonbValue value;

	JsonbIteratorNext(&iterator, &key, true); /* the opening brace */
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		const NnOption *option = find_option(table, method, copy_string(&key));

		JsonbIteratorNext(&iterator, &value, true);
		read_value(option, &value, (char *) target + option->offset);
	}
}
