\echo Use "ALTER EXTENSION nnembed UPDATE" to load this file. \quit

-- CREATE EXTENSION runs nnembed--0.1.0.sql and then this script, so each change is written only here.

-- Restrict nnembed_store to model tables (see src/models/store_guard.c). Its privileges and contents are unchanged.

CREATE FUNCTION @extschema@.nnembed_store_guard() RETURNS event_trigger
	AS 'MODULE_PATHNAME', 'nn_store_guard' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.nnembed_store_guard IS 'event trigger that restricts nnembed_store to model tables';

CREATE EVENT TRIGGER nnembed_store_guard_start ON ddl_command_start EXECUTE FUNCTION @extschema@.nnembed_store_guard();
ALTER EVENT TRIGGER nnembed_store_guard_start ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER nnembed_store_guard_start IS 'starts recording the objects that a command defines';

CREATE EVENT TRIGGER nnembed_store_guard_end ON ddl_command_end EXECUTE FUNCTION @extschema@.nnembed_store_guard();
ALTER EVENT TRIGGER nnembed_store_guard_end ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER nnembed_store_guard_end IS 'rejects objects in nnembed_store that are not model tables';
