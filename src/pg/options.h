/* Parses a jsonb object of options into a struct, using a table that describes the struct's fields. */
#ifndef NN_PG_OPTIONS_H
#define NN_PG_OPTIONS_H

#include "utils/jsonb.h"

#include "core/model/model.h"

/* The names of an enum's values, in order from 0. */
typedef struct NnEnumNames
{
	const char *const *names;
	int count;
} NnEnumNames;

#define NN_ENUM_NAMES(array)                                                                                 \
	{                                                                                                        \
		(array), lengthof(array)                                                                             \
	}

/* The accepted JSON values, and the C type of the field. */
typedef enum NnOptionKind
{
	NN_OPTION_INT,      /* int, from min_value to max_value */
	NN_OPTION_INT_LIST, /* int[max_length], each from min_value to max_value; unused elements are 0 */
	NN_OPTION_REAL,     /* double, from min_value to max_value */
	NN_OPTION_BOOL,     /* bool */
	NN_OPTION_TEXT,     /* char *, in the current memory context */
	NN_OPTION_ENUM,     /* an enum, given as one of enum_names */
	NN_OPTION_METRIC,   /* NnModelMetric */
	NN_OPTION_SEED,     /* uint64, given as any bigint */
} NnOptionKind;

typedef struct NnOption
{
	const char *name;
	NnOptionKind kind;
	size_t offset; /* of the field in the target struct */
	double min_value;
	double max_value;
	NnEnumNames enum_names;
	int max_length;
	uint32 method_mask; /* the NN_METHOD_BIT() of each method that takes the option, or 0 if all do */
} NnOption;

#define NN_METHOD_BIT(method) ((uint32) 1 << (method))

typedef struct NnOptionTable
{
	const NnOption *options; /* in the order in which errors list them */
	int count;
	NnEnumNames method_names; /* empty for a function without methods */
} NnOptionTable;

/*
 * Overwrites the fields of `target` that `object` names, so the caller sets the defaults first. `object` may
 * be NULL. Raises an error for a bad value, an unknown key, or a key that `method` does not take.
 */
void nn_options_parse_jsonb(const NnOptionTable *table, int method, Jsonb *object, void *target);

/*
 * Returns the index of `name` in `enum_names`, or raises an error that lists them. `kind` names the enum in
 * that error.
 */
int nn_options_parse_enum(const char *kind, const char *name, NnEnumNames enum_names);

#endif
