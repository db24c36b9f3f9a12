-- What the installed extensions offer their users, read from the catalogs, for checks that must cover all of it.

CREATE TEMPORARY VIEW members AS
	SELECT classid, objid FROM pg_depend JOIN pg_extension AS e ON e.oid = refobjid
	WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND extname ~ '^nnembed';

-- A function is private if it only implements another object, unless that is a distance operator.
CREATE TEMPORARY VIEW public_objects (kind, name) AS
	SELECT 'function', proname::text FROM pg_proc AS p JOIN members ON (classid, objid) = (p.tableoid, p.oid)
	WHERE prorettype <> 'trigger'::regtype
		AND (NOT EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid) = (p.tableoid, p.oid))
			OR p.oid IN (SELECT oprcode FROM pg_operator WHERE oprname IN ('<->', '<=>', '<#>')))
	UNION SELECT 'operator', oprname FROM pg_operator AS o JOIN members ON (classid, objid) = (o.tableoid, o.oid)
	UNION SELECT 'class', opcname FROM pg_opclass AS c JOIN members ON (classid, objid) = (c.tableoid, c.oid)
	UNION SELECT 'schema', nspname FROM pg_namespace AS n JOIN members ON (classid, objid) = (n.tableoid, n.oid)
	UNION SELECT 'language', lanname FROM pg_language AS l JOIN members ON (classid, objid) = (l.tableoid, l.oid)
	UNION SELECT 'event trigger', evtname FROM pg_event_trigger AS t JOIN members ON (classid, objid) = (t.tableoid, t.oid)
	UNION SELECT 'view', relname FROM pg_class AS c JOIN members ON (classid, objid) = (c.tableoid, c.oid)
	WHERE relkind = 'v'
	UNION SELECT 'type', typname FROM pg_type AS t JOIN members ON (classid, objid) = (t.tableoid, t.oid)
	WHERE typelem = 0 AND typrelid NOT IN (SELECT oid FROM pg_class WHERE relkind <> 'c');
