\echo Use "CREATE EXTENSION nnembed" to load this file. \quit

-- Anyone may set nnembed.recall, but the server knows that only once the library is loaded. Until then it would refuse
-- the setting in CREATE FUNCTION, ALTER ROLE and ALTER DATABASE, and so fail a restore by a database's owner.
-- The grant belongs to the whole server, so another database may be making it at this moment.
DO $$
BEGIN
	IF NOT pg_catalog.has_parameter_privilege('public', 'nnembed.recall', 'SET') THEN
		GRANT SET ON PARAMETER nnembed.recall TO PUBLIC;
	END IF;
EXCEPTION WHEN unique_violation THEN
END $$;

-- The distance operators, the access method and its operator classes.

CREATE FUNCTION @extschema@.nnembed_handler(internal) RETURNS index_am_handler
	AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_handler IS 'handler of the nnembed access method';

CREATE ACCESS METHOD nnembed TYPE INDEX HANDLER @extschema@.nnembed_handler;
COMMENT ON ACCESS METHOD nnembed IS 'nearest-neighbour index over reduced float arrays';

CREATE FUNCTION @extschema@.nnembed_distance_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION @extschema@.nnembed_distance_support IS 'planner support for distances between mixed types';

-- Each metric has an operator on two real[], one on two double precision[], and a pair on mixed types that the
-- planner substitutes (see src/pg/distance.c). COST allows for reading a TOASTed array, which the planner does not.
DO $install$
DECLARE
	home text := '@extschema@';
	metric record;
	pair record;
	members text[];
BEGIN
	FOR metric IN
		SELECT * FROM (VALUES
			(1, 'nnembed_l2_ops', 'nnembed_l2_distance', '<->', '<<->>', 'Euclidean distance'),
			(2, 'nnembed_cosine_ops', 'nnembed_cosine_distance', '<=>', '<<=>>', 'cosine distance'),
			(3, 'nnembed_ip_ops', 'nnembed_negative_dot', '<#>', '<<#>>', 'negative inner product')
		) AS m (strategy, class, function, operator, mixed_operator, meaning)
	LOOP
		members := '{}';
		FOR pair IN
			SELECT l, r,
				home || '.' || CASE WHEN l = r THEN metric.operator ELSE metric.mixed_operator END AS operator,
				home || '.' || metric.function || CASE WHEN l = r THEN '' ELSE '_mixed' END AS function
			FROM unnest('{float4[],float8[]}'::text[]) AS l, unnest('{float4[],float8[]}'::text[]) AS r
		LOOP
			EXECUTE format(
				'CREATE FUNCTION %1$s(%3$s, %4$s) RETURNS float8 AS %5$L, %6$L
					LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100 %7$s;
				COMMENT ON FUNCTION %1$s(%3$s, %4$s) IS %8$L;
				CREATE OPERATOR %2$s (LEFTARG = %3$s, RIGHTARG = %4$s, FUNCTION = %1$s, COMMUTATOR = OPERATOR(%2$s));
				COMMENT ON OPERATOR %2$s (%3$s, %4$s) IS %8$L',
				pair.function, pair.operator, pair.l, pair.r, 'MODULE_PATHNAME', metric.function,
				CASE WHEN pair.l = 'float8[]' AND pair.r = 'float8[]'
					THEN 'SUPPORT ' || home || '.nnembed_distance_support' END,
				metric.meaning);
			members := members || format('OPERATOR %s %s (%s, %s) FOR ORDER BY pg_catalog.float_ops',
				metric.strategy, pair.operator, pair.l, pair.r);
		END LOOP;
		EXECUTE format(
			'CREATE OPERATOR CLASS %1$s %2$s FOR TYPE anyarray USING nnembed AS %3$s;
			COMMENT ON OPERATOR CLASS %1$s USING nnembed IS %4$L;
			COMMENT ON OPERATOR FAMILY %1$s USING nnembed IS %4$L',
			home || '.' || metric.class, CASE WHEN metric.strategy = 1 THEN 'DEFAULT' END, array_to_string(members, ', '),
			'search by ' || metric.meaning);
	END LOOP;
END
$install$;

-- Vectors from text and JSON. An untyped argument is taken as text.

CREATE FUNCTION @extschema@.nnembed_parse(vector text) RETURNS real[]
	AS 'MODULE_PATHNAME', 'nn_parse_text' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.nnembed_parse(text) IS 'reads a vector written as [1, 2] or {1, 2}';

CREATE FUNCTION @extschema@.nnembed_parse(vector json) RETURNS real[]
	AS 'MODULE_PATHNAME', 'nn_parse_text' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.nnembed_parse(json) IS 'reads a vector from a JSON array of numbers';

CREATE FUNCTION @extschema@.nnembed_parse(vector jsonb) RETURNS real[]
	AS 'MODULE_PATHNAME', 'nn_parse_jsonb' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.nnembed_parse(jsonb) IS 'reads a vector from a JSON array of numbers';

-- Looking at indexes.

CREATE FUNCTION @extschema@.nnembed_index_info(index regclass,
		OUT metric text, OUT state text, OUT rows bigint, OUT built_rows bigint, OUT built_at timestamptz,
		OUT model text, OUT model_missing boolean, OUT reason text, OUT drift real, OUT reducer text,
		OUT dimensions integer, OUT reduced_dimensions integer, OUT code_bits integer, OUT lists integer,
		OUT failures integer, OUT last_sqlstate text, OUT retry_at timestamptz)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.nnembed_index_info IS 'one row of nnembed_indexes';

-- The barrier keeps a condition such as nnembed_recall(index) < 0.9 from being tried on other kinds of index.
CREATE VIEW @extschema@.nnembed_indexes WITH (security_barrier) AS
	SELECT c.oid::regclass AS index, i.indrelid::regclass AS "table", pg_catalog.pg_relation_size(c.oid) AS size,
		info.*
	FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid
		JOIN pg_catalog.pg_am am ON am.oid = c.relam,
		@extschema@.nnembed_index_info(CASE WHEN am.amname = 'nnembed' THEN c.oid END) AS info
	WHERE am.amname = 'nnembed' AND info.state IS NOT NULL;
COMMENT ON VIEW @extschema@.nnembed_indexes IS 'the state, size, drift and reducer of each nnembed index';
GRANT SELECT ON @extschema@.nnembed_indexes TO PUBLIC;

CREATE FUNCTION @extschema@.nnembed_recall(
	index regclass, k integer DEFAULT 10, samples integer DEFAULT 100, queries double precision[] DEFAULT NULL
) RETURNS double precision
	AS 'MODULE_PATHNAME' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.nnembed_recall
	IS 'the share of the true k nearest rows that the index finds now, for sampled rows or the given queries';
-- Checking indexes.

CREATE FUNCTION @extschema@.nnembed_verify(index regclass) RETURNS bigint
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION @extschema@.nnembed_verify
	IS 'raises an error unless the index is sound and holds each live row once; returns the number of those rows';

-- Models as values.

CREATE TYPE @extschema@.reducer;

CREATE FUNCTION @extschema@.nnembed_reducer_in(cstring) RETURNS @extschema@.reducer
	AS 'MODULE_PATHNAME', 'nn_reducer_in' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.nnembed_reducer_in IS 'text input of reducer';

CREATE FUNCTION @extschema@.nnembed_reducer_out(@extschema@.reducer) RETURNS cstring
	AS 'MODULE_PATHNAME', 'nn_reducer_out' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.nnembed_reducer_out IS 'text output of reducer';

CREATE FUNCTION @extschema@.nnembed_reducer_recv(internal) RETURNS @extschema@.reducer
	AS 'MODULE_PATHNAME', 'nn_reducer_recv' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.nnembed_reducer_recv IS 'binary input of reducer';

CREATE FUNCTION @extschema@.nnembed_reducer_send(@extschema@.reducer) RETURNS bytea
	AS 'MODULE_PATHNAME', 'nn_reducer_send' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.nnembed_reducer_send IS 'binary output of reducer';

-- Weights do not compress, and the start of an uncompressed value can be read without the rest.
CREATE TYPE @extschema@.reducer (
	INPUT = @extschema@.nnembed_reducer_in,
	OUTPUT = @extschema@.nnembed_reducer_out,
	RECEIVE = @extschema@.nnembed_reducer_recv,
	SEND = @extschema@.nnembed_reducer_send,
	STORAGE = external
);
COMMENT ON TYPE @extschema@.reducer IS 'a trained model that maps vectors to fewer dimensions';

-- A logical replication subscriber needs equality to find the row of a model that has been replaced.
CREATE FUNCTION @extschema@.nnembed_reducer_eq(@extschema@.reducer, @extschema@.reducer) RETURNS boolean
	AS 'byteaeq' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.nnembed_reducer_eq IS 'implementation of = on reducer';

CREATE FUNCTION @extschema@.nnembed_reducer_hash(@extschema@.reducer) RETURNS integer
	AS 'hashvarlena' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.nnembed_reducer_hash IS 'hash of reducer';

CREATE OPERATOR @extschema@.= (
	LEFTARG = @extschema@.reducer, RIGHTARG = @extschema@.reducer, FUNCTION = @extschema@.nnembed_reducer_eq,
	COMMUTATOR = OPERATOR(@extschema@.=), RESTRICT = eqsel, JOIN = eqjoinsel, HASHES
);
COMMENT ON OPERATOR @extschema@.= (@extschema@.reducer, @extschema@.reducer) IS 'the same model, byte for byte';

CREATE OPERATOR CLASS @extschema@.reducer_ops DEFAULT FOR TYPE @extschema@.reducer USING hash AS
	OPERATOR 1 @extschema@.=,
	FUNCTION 1 @extschema@.nnembed_reducer_hash(@extschema@.reducer);
COMMENT ON OPERATOR CLASS @extschema@.reducer_ops USING hash IS 'equality of models';
COMMENT ON OPERATOR FAMILY @extschema@.reducer_ops USING hash IS 'equality of models';

-- nnembed_fit. It is not parallel safe, because a seed gives the same model only if rows come in the same order.

CREATE FUNCTION @extschema@.nnembed_fit_final(internal) RETURNS @extschema@.reducer
	AS 'MODULE_PATHNAME', 'nn_fit_final' LANGUAGE C IMMUTABLE STRICT;
COMMENT ON FUNCTION @extschema@.nnembed_fit_final IS 'final function of nnembed_fit';

CREATE FUNCTION @extschema@.nnembed_fit_step(internal, anyelement, integer) RETURNS internal
	AS 'MODULE_PATHNAME', 'nn_fit_step' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.nnembed_fit_step(internal, anyelement, integer)
	IS 'transition function of nnembed_fit';

CREATE AGGREGATE @extschema@.nnembed_fit(vector anyelement, dims integer) (
	SFUNC = @extschema@.nnembed_fit_step, STYPE = internal, SSPACE = 10000000,
	FINALFUNC = @extschema@.nnembed_fit_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_fit(anyelement, integer)
	IS 'trains a model on the vectors, with the method that does best';

CREATE FUNCTION @extschema@.nnembed_fit_step(internal, anyelement, integer, text) RETURNS internal
	AS 'MODULE_PATHNAME', 'nn_fit_step' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.nnembed_fit_step(internal, anyelement, integer, text)
	IS 'transition function of nnembed_fit';

CREATE AGGREGATE @extschema@.nnembed_fit(vector anyelement, dims integer, method text) (
	SFUNC = @extschema@.nnembed_fit_step, STYPE = internal, SSPACE = 10000000,
	FINALFUNC = @extschema@.nnembed_fit_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_fit(anyelement, integer, text)
	IS 'trains a model on the vectors, with method auto, pca, linear, neural, multiscale or pairwise';

CREATE FUNCTION @extschema@.nnembed_fit_step(internal, anyelement, integer, text, jsonb) RETURNS internal
	AS 'MODULE_PATHNAME', 'nn_fit_step' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.nnembed_fit_step(internal, anyelement, integer, text, jsonb)
	IS 'transition function of nnembed_fit';

CREATE AGGREGATE @extschema@.nnembed_fit(vector anyelement, dims integer, method text, options jsonb) (
	SFUNC = @extschema@.nnembed_fit_step, STYPE = internal, SSPACE = 10000000,
	FINALFUNC = @extschema@.nnembed_fit_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_fit(anyelement, integer, text, jsonb)
	IS 'trains a model on the vectors, with a method and its options';

-- Named models. Their tables have a schema of their own, where ORMs do not look for tables to migrate.

CREATE SCHEMA nnembed_store;
GRANT USAGE, CREATE ON SCHEMA nnembed_store TO PUBLIC;
COMMENT ON SCHEMA nnembed_store IS 'one table for each nnembed model; GRANT SELECT on it to share the model';

CREATE FUNCTION @extschema@.nnembed_save(name text, model @extschema@.reducer) RETURNS void
	AS 'MODULE_PATHNAME', 'nn_save' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_save IS 'stores a model under a name, replacing the one that had it';

CREATE FUNCTION @extschema@.nnembed_model(name text) RETURNS @extschema@.reducer
	AS 'MODULE_PATHNAME', 'nn_model' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.nnembed_model IS 'the model that has this name';

CREATE FUNCTION @extschema@.nnembed_drop(name text) RETURNS void
	AS 'MODULE_PATHNAME', 'nn_drop' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_drop IS 'removes a named model';

CREATE FUNCTION @extschema@.nnembed_describe(model_table oid)
	RETURNS TABLE (
		method text, metric text, input_dims integer, dims integer, sample_rows integer, recall real,
		pca_recall real, saved_at timestamptz, history jsonb
	)
	AS 'MODULE_PATHNAME', 'nn_describe' LANGUAGE C STABLE STRICT PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION @extschema@.nnembed_describe IS 'implementation of nnembed_models';

CREATE VIEW @extschema@.nnembed_models AS
	SELECT c.relname::text AS name, pg_catalog.pg_get_userbyid(c.relowner)::text AS owner, model.*
	FROM pg_catalog.pg_class AS c, @extschema@.nnembed_describe(c.oid) AS model
	WHERE c.relnamespace OPERATOR(pg_catalog.=) 'nnembed_store'::pg_catalog.regnamespace::pg_catalog.oid;
GRANT SELECT ON @extschema@.nnembed_models TO PUBLIC;
COMMENT ON VIEW @extschema@.nnembed_models IS 'the named models that the current user may use';

-- Overloads on real[] would make many calls ambiguous. The support function removes the cast from real[] instead.
CREATE FUNCTION @extschema@.nnembed_reduce_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'nn_reduce_support' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.nnembed_reduce_support IS 'planner support for reduce';

CREATE FUNCTION @extschema@.reduce(name text, vector double precision[]) RETURNS real[]
	AS 'MODULE_PATHNAME', 'nn_reduce_by_name' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 100
	SUPPORT @extschema@.nnembed_reduce_support;
COMMENT ON FUNCTION @extschema@.reduce(text, double precision[]) IS 'applies a named model to a vector';

CREATE FUNCTION @extschema@.reduce(model @extschema@.reducer, vector double precision[]) RETURNS real[]
	AS 'MODULE_PATHNAME', 'nn_reduce_by_value' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
	SUPPORT @extschema@.nnembed_reduce_support;
COMMENT ON FUNCTION @extschema@.reduce(@extschema@.reducer, double precision[]) IS 'applies a model to a vector';

-- Frozen models, for generated columns and expression indexes.

CREATE FUNCTION @extschema@.nnembed_frozen_handler() RETURNS language_handler
	AS 'MODULE_PATHNAME', 'nn_frozen_handler' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_frozen_handler IS 'call handler of the language nnembed_frozen';

-- Trusted, so that a database's owner can restore its functions. A body is only data.
CREATE TRUSTED LANGUAGE nnembed_frozen HANDLER @extschema@.nnembed_frozen_handler;
COMMENT ON LANGUAGE nnembed_frozen IS 'functions whose body is an nnembed model; nnembed_freeze makes them';

CREATE FUNCTION @extschema@.nnembed_freeze(
	model text, function_name text, publish boolean DEFAULT false, vector_type regtype DEFAULT 'real[]'
) RETURNS regprocedure
	AS 'MODULE_PATHNAME', 'nn_freeze_by_name' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_freeze(text, text, boolean, regtype)
	IS 'copies a named model into a new IMMUTABLE function, where every role can read it';

CREATE FUNCTION @extschema@.nnembed_freeze(
	model @extschema@.reducer, function_name text, publish boolean DEFAULT false, vector_type regtype DEFAULT 'real[]'
) RETURNS regprocedure
	AS 'MODULE_PATHNAME', 'nn_freeze_by_value' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_freeze(@extschema@.reducer, text, boolean, regtype)
	IS 'copies a model into a new IMMUTABLE function, where every role can read it';

-- Training in the background.

CREATE SCHEMA nnembed_internal;
GRANT USAGE ON SCHEMA nnembed_internal TO PUBLIC;
COMMENT ON SCHEMA nnembed_internal IS 'the private tables of nnembed';

-- Only src/worker/job_table.c reads and writes this. Its rows are left out of dumps.
CREATE TABLE nnembed_internal.jobs (
	id bigint NOT NULL,
	name text NOT NULL,
	owner oid NOT NULL,
	submitted_at timestamptz NOT NULL,
	finished_at timestamptz,
	state integer NOT NULL CHECK (state BETWEEN 0 AND 3),
	sqlstate integer NOT NULL,
	message text,
	detail text,
	hint text
) USING heap;
ALTER TABLE nnembed_internal.jobs REPLICA IDENTITY FULL;
COMMENT ON TABLE nnembed_internal.jobs IS 'the rows behind nnembed_jobs';

CREATE FUNCTION @extschema@.nnembed_train(
	name text, "table" regclass, "column" text, dims integer, method text DEFAULT 'auto', options jsonb DEFAULT '{}'
) RETURNS void
	AS 'MODULE_PATHNAME', 'nn_train_submit' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_train
	IS 'trains a named model in a background worker, which starts when this transaction commits';

CREATE FUNCTION @extschema@.nnembed_wait(name text) RETURNS void
	AS 'MODULE_PATHNAME', 'nn_wait' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_wait IS 'waits for a training job, shows its progress and raises its error';

CREATE FUNCTION @extschema@.nnembed_cancel(name text) RETURNS boolean
	AS 'MODULE_PATHNAME', 'nn_cancel' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_cancel IS 'stops a training job; false if it had already ended';

CREATE FUNCTION @extschema@.nnembed_list_jobs()
	RETURNS TABLE (
		name text, state text, phase text, progress real, loss real, time_left interval, error text,
		sqlstate text, owner text, pid integer, submitted_at timestamptz, finished_at timestamptz
	)
	AS 'MODULE_PATHNAME', 'nn_list_jobs' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION @extschema@.nnembed_list_jobs IS 'implementation of nnembed_jobs';

CREATE VIEW @extschema@.nnembed_jobs AS SELECT * FROM @extschema@.nnembed_list_jobs();
GRANT SELECT ON @extschema@.nnembed_jobs TO PUBLIC;
COMMENT ON VIEW @extschema@.nnembed_jobs IS 'the training jobs that the current user may see, with live progress';

-- Maps. Not parallel safe: a parallel scan would give the rows in a different order each time.
-- A COST nearer the truth would have the server compile the query with JIT for a few hundred rows.

CREATE FUNCTION @extschema@.nnembed_map(
	vector anyelement, dims integer DEFAULT 2, method text DEFAULT 'auto', options jsonb DEFAULT '{}'
) RETURNS real[]
	AS 'MODULE_PATHNAME', 'nn_map_window' LANGUAGE C WINDOW IMMUTABLE COST 1000;
COMMENT ON FUNCTION @extschema@.nnembed_map
	IS 'gives each row of the partition a few coordinates that keep its neighbours near';
-- Measures of quality. src/quality/measures.c fills the columns of both types.

CREATE TYPE @extschema@.nnembed_measures AS (
	rows integer, queries integer, sampled boolean, auc double precision, recall double precision,
	top1 double precision, top5 double precision, top10 double precision, top20 double precision,
	ratio_mean double precision, ratio_median double precision, ratio_p90 double precision,
	k integer[], q_nx double precision[], r_nx double precision[], ratios double precision[]
);
COMMENT ON TYPE @extschema@.nnembed_measures IS 'how well a reduction keeps neighbours';

CREATE TYPE @extschema@.nnembed_evaluation AS (
	test text, reducer text,
	rows integer, queries integer, sampled boolean, auc double precision, recall double precision,
	top1 double precision, top5 double precision, top10 double precision, top20 double precision,
	ratio_mean double precision, ratio_median double precision, ratio_p90 double precision,
	k integer[], q_nx double precision[], r_nx double precision[], ratios double precision[]
);
COMMENT ON TYPE @extschema@.nnembed_evaluation IS 'the measures of one test of a model, or of PCA beside it';

-- The two families of pseudo-types let the arguments differ in type. The aggregate is not parallel safe, because
-- a seed gives the same sample only if rows come in the same order.

CREATE FUNCTION @extschema@.nnembed_quality_final(internal) RETURNS @extschema@.nnembed_measures
	AS 'MODULE_PATHNAME', 'nn_quality_final' LANGUAGE C IMMUTABLE STRICT;
COMMENT ON FUNCTION @extschema@.nnembed_quality_final IS 'final function of nnembed_quality';

CREATE FUNCTION @extschema@.nnembed_quality_step(internal, anyelement, anycompatible) RETURNS internal
	AS 'MODULE_PATHNAME', 'nn_quality_step' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.nnembed_quality_step(internal, anyelement, anycompatible)
	IS 'transition function of nnembed_quality';

CREATE AGGREGATE @extschema@.nnembed_quality(vector anyelement, reduced anycompatible) (
	SFUNC = @extschema@.nnembed_quality_step, STYPE = internal, SSPACE = 8000000,
	FINALFUNC = @extschema@.nnembed_quality_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_quality(anyelement, anycompatible)
	IS 'measures how well the reduced vectors keep the neighbours of the original ones';

CREATE FUNCTION @extschema@.nnembed_quality_step(internal, anyelement, anycompatible, jsonb) RETURNS internal
	AS 'MODULE_PATHNAME', 'nn_quality_step' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.nnembed_quality_step(internal, anyelement, anycompatible, jsonb)
	IS 'transition function of nnembed_quality';

CREATE AGGREGATE @extschema@.nnembed_quality(vector anyelement, reduced anycompatible, options jsonb) (
	SFUNC = @extschema@.nnembed_quality_step, STYPE = internal, SSPACE = 8000000,
	FINALFUNC = @extschema@.nnembed_quality_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_quality(anyelement, anycompatible, jsonb)
	IS 'measures how well the reduced vectors keep neighbours, with the options metric, sample and seed';

CREATE FUNCTION @extschema@.nnembed_evaluate(
	model text, "table" regclass, "column" text, options jsonb DEFAULT '{}', test_table regclass DEFAULT NULL
) RETURNS SETOF @extschema@.nnembed_evaluation
	AS 'MODULE_PATHNAME', 'nn_evaluate_by_name' LANGUAGE C ROWS 4;
COMMENT ON FUNCTION @extschema@.nnembed_evaluate(text, regclass, text, jsonb, regclass)
	IS 'runs the out-of-sample test and the query test on a named model, and on PCA';

CREATE FUNCTION @extschema@.nnembed_evaluate(
	model @extschema@.reducer, "table" regclass, "column" text, options jsonb DEFAULT '{}',
	test_table regclass DEFAULT NULL
) RETURNS SETOF @extschema@.nnembed_evaluation
	AS 'MODULE_PATHNAME', 'nn_evaluate_by_value' LANGUAGE C ROWS 4;
COMMENT ON FUNCTION @extschema@.nnembed_evaluate(@extschema@.reducer, regclass, text, jsonb, regclass)
	IS 'runs the out-of-sample test and the query test on a model, and on PCA';

-- Pictures. They are STABLE because a label's text can depend on settings. xy and label are of different families
-- of pseudo-types, so that they can differ in type.

CREATE FUNCTION @extschema@.nnembed_plot_final(internal) RETURNS text
	AS 'MODULE_PATHNAME', 'nn_plot_final' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION @extschema@.nnembed_plot_final IS 'final function of nnembed_plot';

CREATE FUNCTION @extschema@.nnembed_plot_step(internal, anyelement)
	RETURNS internal AS 'MODULE_PATHNAME', 'nn_plot_step' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.nnembed_plot_step(internal, anyelement)
	IS 'transition function of nnembed_plot';

CREATE AGGREGATE @extschema@.nnembed_plot(xy anyelement) (
	SFUNC = @extschema@.nnembed_plot_step, STYPE = internal, SSPACE = 1000000,
	FINALFUNC = @extschema@.nnembed_plot_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_plot(anyelement)
	IS 'draws 2-D points as SVG';

CREATE FUNCTION @extschema@.nnembed_plot_step(internal, anyelement, anycompatible)
	RETURNS internal AS 'MODULE_PATHNAME', 'nn_plot_step' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.nnembed_plot_step(internal, anyelement, anycompatible)
	IS 'transition function of nnembed_plot';

CREATE AGGREGATE @extschema@.nnembed_plot(xy anyelement, label anycompatible) (
	SFUNC = @extschema@.nnembed_plot_step, STYPE = internal, SSPACE = 1000000,
	FINALFUNC = @extschema@.nnembed_plot_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_plot(anyelement, anycompatible)
	IS 'draws 2-D points as SVG, coloured by label';

CREATE FUNCTION @extschema@.nnembed_plot_step(internal, anyelement, anycompatible, jsonb)
	RETURNS internal AS 'MODULE_PATHNAME', 'nn_plot_step' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.nnembed_plot_step(internal, anyelement, anycompatible, jsonb)
	IS 'transition function of nnembed_plot';

CREATE AGGREGATE @extschema@.nnembed_plot(xy anyelement, label anycompatible, options jsonb) (
	SFUNC = @extschema@.nnembed_plot_step, STYPE = internal, SSPACE = 1000000,
	FINALFUNC = @extschema@.nnembed_plot_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_plot(anyelement, anycompatible, jsonb)
	IS 'draws 2-D points as SVG, coloured by label, with options';

CREATE FUNCTION @extschema@.nnembed_chart_final(internal) RETURNS text
	AS 'MODULE_PATHNAME', 'nn_chart_final' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION @extschema@.nnembed_chart_final IS 'final function of nnembed_chart';

CREATE FUNCTION @extschema@.nnembed_chart_step(internal, double precision, double precision)
	RETURNS internal AS 'MODULE_PATHNAME', 'nn_chart_step' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.nnembed_chart_step(internal, double precision, double precision)
	IS 'transition function of nnembed_chart';

CREATE AGGREGATE @extschema@.nnembed_chart(x double precision, y double precision) (
	SFUNC = @extschema@.nnembed_chart_step, STYPE = internal, SSPACE = 1000000,
	FINALFUNC = @extschema@.nnembed_chart_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_chart(double precision, double precision)
	IS 'draws a line as SVG';

CREATE FUNCTION @extschema@.nnembed_chart_step(internal, double precision, double precision, anycompatible)
	RETURNS internal AS 'MODULE_PATHNAME', 'nn_chart_step' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.nnembed_chart_step(internal, double precision, double precision, anycompatible)
	IS 'transition function of nnembed_chart';

CREATE AGGREGATE @extschema@.nnembed_chart(x double precision, y double precision, series anycompatible) (
	SFUNC = @extschema@.nnembed_chart_step, STYPE = internal, SSPACE = 1000000,
	FINALFUNC = @extschema@.nnembed_chart_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_chart(double precision, double precision, anycompatible)
	IS 'draws a line for each series as SVG';

CREATE FUNCTION @extschema@.nnembed_chart_step(internal, double precision, double precision, anycompatible, jsonb)
	RETURNS internal AS 'MODULE_PATHNAME', 'nn_chart_step' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.nnembed_chart_step(internal, double precision, double precision, anycompatible, jsonb)
	IS 'transition function of nnembed_chart';

CREATE AGGREGATE @extschema@.nnembed_chart(x double precision, y double precision, series anycompatible, options jsonb) (
	SFUNC = @extschema@.nnembed_chart_step, STYPE = internal, SSPACE = 1000000,
	FINALFUNC = @extschema@.nnembed_chart_final, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE @extschema@.nnembed_chart(double precision, double precision, anycompatible, jsonb)
	IS 'draws a line for each series as SVG, with options';

