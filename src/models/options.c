/* Parses and checks the arguments of nnembed_fit and nnembed_train. */
#include "postgres.h"

#include "models/options.h"

#define MAX_SAMPLE_BYTES ((int64) 1 << 30)
#define MAX_STEPS 1000000
#define MAX_EPOCHS 10000

#define FIELD(name) offsetof(NnFitOptions, name)

/* The methods that take the option "steps". */
#define STEP_METHODS (~NN_METHOD_BIT(NN_METHOD_PAIRWISE) & ~NN_METHOD_BIT(NN_METHOD_PCA))
#define PAIRWISE(field) FIELD(train.pairwise.field), .method_mask = NN_METHOD_BIT(NN_METHOD_PAIRWISE)

static const char *const method_names[] = {[NN_METHOD_AUTO] = "auto",
                                           [NN_METHOD_PCA] = "pca",
                                           [NN_METHOD_LINEAR] = "linear",
                                           [NN_METHOD_NEURAL] = "neural",
                                           [NN_METHOD_MULTISCALE] = "multiscale",
                                           [NN_METHOD_PAIRWISE] = "pairwise"};

static const char *const activation_names[] = {[NN_ACTIVATION_NONE] = "none",
                                               [NN_ACTIVATION_SILU] = "silu",
                                               [NN_ACTIVATION_RELU] = "relu",
                                               [NN_ACTIVATION_TANH] = "tanh"};

static const char *const loss_names[] = {[NN_PAIR_REVERSE_KL_SSE] = "reverse_kl_sse",
                                         [NN_PAIR_SSE] = "sse",
                                         [NN_PAIR_KL] = "kl",
                                         [NN_PAIR_KL_SSE] = "kl_sse",
                                         [NN_PAIR_DISCOUNTED] = "discounted"};

static const char *const min_distances_names[] = {[NN_MIN_DISTANCES_RUNNING] = "running",
                                                  [NN_MIN_DISTANCES_EXACT] = "exact",
                                                  [NN_MIN_DISTANCES_NONE] = "none"};

static const char *const similarity_names[] = {[NN_SIMILARITY_INVERSE] = "inverse",
                                               [NN_SIMILARITY_EXPONENTIAL] = "exponential",
                                               [NN_SIMILARITY_COSINE] = "cosine"};

static const NnOption fit_options[] = {
    {"activation", NN_OPTION_ENUM, PAIRWISE(activation), .enum_names = NN_ENUM_NAMES(activation_names)},
    {"batch", NN_OPTION_INT, PAIRWISE(batch_size), .min_value = 1, .max_value = NN_PAIRWISE_MAX_BATCH},
    {"epochs", NN_OPTION_INT, PAIRWISE(epoch_count), .min_value = 1, .max_value = MAX_EPOCHS},
    {"epsilon", NN_OPTION_REAL, PAIRWISE(loss.epsilon), .min_value = 0, .max_value = 1e6},
    {"hidden", NN_OPTION_INT_LIST, PAIRWISE(hidden_widths), .min_value = 1, .max_value = NN_MAX_DIMS,
     .max_length = NN_NETWORK_MAX_HIDDEN},
    {"lambda", NN_OPTION_REAL, PAIRWISE(loss.lambda), .min_value = 0, .max_value = 1e6},
    {"learning_rate", NN_OPTION_REAL, PAIRWISE(learning_rate), .min_value = 1e-8, .max_value = 1},
    {"loss", NN_OPTION_ENUM, PAIRWISE(loss.kind), .enum_names = NN_ENUM_NAMES(loss_names)},
    {"metric", NN_OPTION_METRIC, FIELD(train.metric)},
    {"min_distances", NN_OPTION_ENUM, PAIRWISE(min_distances),
     .enum_names = NN_ENUM_NAMES(min_distances_names)},
    {"sample", NN_OPTION_INT, FIELD(sample_size), .min_value = NN_TRAIN_MIN_ROWS, .max_value = PG_INT32_MAX},
    {"seed", NN_OPTION_SEED, FIELD(train.seed)},
    {"similarity", NN_OPTION_ENUM, PAIRWISE(loss.similarity), .enum_names = NN_ENUM_NAMES(similarity_names)},
    {"steps", NN_OPTION_INT, FIELD(train.step_count), .min_value = 1, .max_value = MAX_STEPS,
     .method_mask = STEP_METHODS},
};

static const NnOptionTable option_table = {fit_options, lengthof(fit_options), NN_ENUM_NAMES(method_names)};

const char *
nn_model_get_method_name(NnMethod method)
{
	return method_names[method];
}

static bool
has_option(Jsonb *object, const char *name)
{
	return object != NULL &&
	       getKeyJsonValueFromContainer(&object->root, name, (int) strlen(name), NULL) != NULL;
}

static void
reject_option_if_present(Jsonb *object, const char *name, const char *other_name, const char *other_value)
{
	if (has_option(object, name))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%s\" does not apply when \"%s\" is \"%s\"", name, other_name, other_value));
}

/*
 * Applies the defaults and checks that involve several options. The thesis that the pairwise method follows
 * uses unscaled distances with the losses of its chapter 6, and cosine similarity has no distances to scale.
 */
static void
resolve_pairwise_options(NnPairwiseOptions *options, Jsonb *object)
{
	NnPairLossKind loss = options->loss.kind;
	bool is_cosine = options->loss.similarity == NN_SIMILARITY_COSINE;

	if (!has_option(object, "min_distances") && (is_cosine || loss != NN_PAIR_REVERSE_KL_SSE))
	{
		options->min_distances = NN_MIN_DISTANCES_NONE;
		if (is_cosine)
			reject_option_if_present(object, "epsilon", "similarity", "cosine");
		if (has_option(object, "epsilon"))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("option \"epsilon\" does not apply when \"loss\" is \"%s\"", loss_names[loss]),
			        errhint("It does if you also set \"min_distances\" to \"running\" or \"exact\"."));
	}
	if (options->min_distances == NN_MIN_DISTANCES_NONE)
		reject_option_if_present(object, "epsilon", "min_distances", "none");
	else if (is_cosine)
		reject_option_if_present(object, "min_distances", "similarity", "cosine");
	if (loss == NN_PAIR_SSE || loss == NN_PAIR_KL)
		reject_option_if_present(object, "lambda", "loss", loss_names[loss]);
}

NnFitOptions
nn_fit_options_parse(int dims, const char *method, Jsonb *options)
{
	NnFitOptions parsed = {
	    .train = {.metric = NN_MODEL_L2, .out_dims = dims, .pairwise = nn_pairwise_defaults}};

	if (dims < 1 || dims > NN_TRAIN_MAX_OUT_DIMS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("dims must be from 1 to %d, not %d", NN_TRAIN_MAX_OUT_DIMS, dims));
	parsed.train.method = nn_options_parse_enum("method", method, option_table.method_names);
	nn_options_parse_jsonb(&option_table, parsed.train.method, options, &parsed);
	resolve_pairwise_options(&parsed.train.pairwise, options);
	return parsed;
}

void
nn_fit_options_check_input_dims(const NnFitOptions *options, int in_dims)
{
	const NnTrainOptions *train = &options->train;
	int64 max_rows = MAX_SAMPLE_BYTES / (in_dims * (int64) sizeof(float));
	int64 weight_count = nn_pairwise_count_weights(&train->pairwise, in_dims, train->out_dims);

	if (train->out_dims > in_dims)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("cannot reduce vectors of %d elements to %d dimensions", in_dims, train->out_dims));
	if (options->sample_size > max_rows)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("a sample of %d rows would exceed the limit of 1 GB", options->sample_size),
		        errhint("With vectors of %d elements, option \"sample\" can be at most %d.", in_dims,
		                (int) max_rows));
	if (train->method == NN_METHOD_PAIRWISE && weight_count > NN_PAIRWISE_MAX_WEIGHTS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("a network of %lld weights would exceed the limit of %d", (long long) weight_count,
		               NN_PAIRWISE_MAX_WEIGHTS),
		        errhint("Specify narrower layers in option \"hidden\"."));
}
