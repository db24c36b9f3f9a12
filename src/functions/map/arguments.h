/* Parses the arguments of nnembed_map that select and configure the method. */
#ifndef NN_FUNCTIONS_MAP_ARGUMENTS_H
#define NN_FUNCTIONS_MAP_ARGUMENTS_H

#include "utils/jsonb.h"

#include "core/embed/map.h"
#include "core/model/model.h"

typedef struct NnMapArguments
{
	NnMapOptions map;
	NnModelMetric metric;
} NnMapArguments;

/*
 * Validates and converts the SQL arguments. `options` may be NULL. Raises an error for an unknown method or
 * option, an option of another method, or a value out of range.
 */
NnMapArguments nn_map_parse_arguments(int dims, const char *method, Jsonb *options);

/* Returns the method's SQL name, a static string. */
const char *nn_map_get_method_name(NnMapMethod method);

#endif
