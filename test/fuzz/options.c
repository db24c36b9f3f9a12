/*
 * Fuzzes the jsonb option parser, with a table of every option type and with the tables for training and
 * maps.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "functions/map/arguments.h"
#include "models/options.h"
#include "pg/options.h"
#include "targets.h"

#define LIST_LENGTH 3

typedef struct TestOptions
{
	int integer;
	double real;
	int choice;
	bool flag;
	char *text;
	NnModelMetric metric;
	uint64 seed;
	int list[LIST_LENGTH]; /* last, so that an overrun leaves the struct */
} TestOptions;

static const char *const choice_names[] = {"a", "b"};

static const NnOption option_definitions[] = {
    {"integer", NN_OPTION_INT, offsetof(TestOptions, integer), .min_value = -5, .max_value = PG_INT32_MAX},
    {"real", NN_OPTION_REAL, offsetof(TestOptions, real), .min_value = 0, .max_value = 1},
    {"choice", NN_OPTION_ENUM, offsetof(TestOptions, choice), .enum_names = NN_ENUM_NAMES(choice_names),
     .method_mask = NN_METHOD_BIT(1)},
    {"flag", NN_OPTION_BOOL, offsetof(TestOptions, flag)},
    {"text", NN_OPTION_TEXT, offsetof(TestOptions, text)},
    {"metric", NN_OPTION_METRIC, offsetof(TestOptions, metric)},
    {"seed", NN_OPTION_SEED, offsetof(TestOptions, seed)},
    {"list", NN_OPTION_INT_LIST, offsetof(TestOptions, list), .min_value = 1, .max_value = 99,
     .max_length = LIST_LENGTH},
};

static void
parse_test_options(int method, Jsonb *object)
{
	static const NnOptionTable table = {option_definitions, lengthof(option_definitions),
	                                    NN_ENUM_NAMES(choice_names)};
	TestOptions values = {0};

	nn_options_parse_jsonb(&table, method, object, &values);
	REQUIRE(values.integer >= -5 && values.real >= 0 && values.real <= 1);
	REQUIRE(values.text == NULL || pg_verifymbstr(values.text, (int) strlen(values.text), true));
	REQUIRE(values.choice >= 0 && values.choice <= method);
	REQUIRE(values.metric == NN_MODEL_L2 || values.metric == NN_MODEL_COSINE);
	for (int i = 0; i < LIST_LENGTH; i++)
		REQUIRE(values.list[i] >= 0 && values.list[i] <= 99);
}

/* The input is a method name, a space and JSON. A leading slash selects the map methods. */
void
fuzz_options(const uint8 *bytes, size_t size)
{
	char *json = pnstrdup((const char *) bytes, size);

	pg_verifymbstr(json, (int) strlen(json), false);

	const char *method = strsep(&json, " ");

	if (json == NULL)
		return;

	Jsonb *object = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)));

	if (strlen(method) == 1)
		parse_test_options(nn_options_parse_enum("method", method, (NnEnumNames) NN_ENUM_NAMES(choice_names)),
		                   object);
	else if (method[0] == '/')
		REQUIRE(nn_map_parse_arguments(2, method + 1, object).map.perplexity >= 1);
	else
	{
		const NnFitOptions options = nn_fit_options_parse(2, method, object);

		REQUIRE(options.sample_size >= 0 && options.train.step_count >= 0);
		nn_fit_options_check_input_dims(&options, (int) size);
	}
}
