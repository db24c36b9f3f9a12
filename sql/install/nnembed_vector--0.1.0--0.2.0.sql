\echo Use "ALTER EXTENSION nnembed_vector UPDATE" to load this file. \quit

-- CREATE EXTENSION runs nnembed_vector--0.1.0.sql and then this script. The operator classes are unchanged in 0.2.0.
