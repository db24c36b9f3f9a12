/* Parses the arguments of nnembed_map: the method names, and the options that each method accepts. */
#include "postgres.h"

#include "core/math/pca.h"
#include "functions/map/arguments.h"
#include "pg/options.h"

/* The upper bound of the option. The engine also limits the perplexity to half of the distinct rows. */
#define MAX_PERPLEXITY 100000

static const char *const method_names[] = {
    [NN_MAP_AUTO] = "auto",       [NN_MAP_MS_JSE] = "ms_jse", [NN_MAP_MS_SNE] = "ms_sne",
    [NN_MAP_MS_TSNE] = "ms_tsne", [NN_MAP_JSE] = "jse",       [NN_MAP_NERV] = "nerv",
    [NN_MAP_SNE] = "sne",         [NN_MAP_TSNE] = "tsne",     [NN_MAP_PCA] = "pca"};

static const NnOption option_specs[] = {
    {"seed", NN_OPTION_SEED, offsetof(NnMapArguments, map.seed)},
    {"metric", NN_OPTION_METRIC, offsetof(NnMapArguments, metric)},
    {"perplexity", NN_OPTION_REAL, offsetof(NnMapArguments, map.perplexity), 1, MAX_PERPLEXITY,
     .method_mask = NN_METHOD_BIT(NN_MAP_JSE) | NN_METHOD_BIT(NN_MAP_NERV) | NN_METHOD_BIT(NN_MAP_SNE) |
                    NN_METHOD_BIT(NN_MAP_TSNE)},
    {"mix", NN_OPTION_REAL, offsetof(NnMapArguments, map.mix), 0.01, 0.99,
     .method_mask = NN_METHOD_BIT(NN_MAP_MS_JSE) | NN_METHOD_BIT(NN_MAP_JSE) | NN_METHOD_BIT(NN_MAP_NERV)},
    {"exact_rows", NN_OPTION_INT, offsetof(NnMapArguments, map.exact_rows), NN_MAP_MIN_APPROXIMATE_ROWS,
     NN_MAP_MAX_EXACT_ROWS,
     .method_mask = NN_METHOD_BIT(NN_MAP_AUTO) | NN_METHOD_BIT(NN_MAP_MS_TSNE) | NN_METHOD_BIT(NN_MAP_TSNE)},
};

NnMapArguments
nn_map_parse_arguments(int dims, const char *method, Jsonb *options)
{
	const NnOptionTable table = {option_specs, lengthof(option_specs), NN_ENUM_NAMES(method_names)};
	NnMapArguments arguments = {
	    nn_map_get_default_options(nn_options_parse_enum("method", method, table.method_names), dims),
	    NN_MODEL_L2};
	const int max_dims = arguments.map.method == NN_MAP_PCA ? NN_PCA_MAX_COMPONENTS : NN_MAP_MAX_DIMS;

	if (dims < 1 || dims > max_dims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("dims must be between 1 and %d for method \"%s\", not %d", max_dims, method, dims),
		        dims > max_dims && dims <= NN_PCA_MAX_COMPONENTS
		            ? errhint("For more, train a model with nnembed_fit.")
		            : 0);
	nn_options_parse_jsonb(&table, arguments.map.method, options, &arguments);
	return arguments;
}

const char *
nn_map_get_method_name(NnMapMethod method)
{
	return method_names[method];
}
