"""The tables that queries read. Both databases get the same rows, and only one gets nnembed indexes."""

from dataclasses import dataclass

DIMENSIONS = 16
CATEGORY_COUNT = 10
MAKER_COUNT = 30
ROLE = "differential_user"
OPERATORS = ("<->", "<=>", "<#>")
PGVECTOR_TYPES = ("vector", "halfvec")
ROTATED_EMBEDDING = "({0}embedding[9:16] || {0}embedding[1:8])"


@dataclass(frozen=True)
class Table:
    """A table or view with the columns id (unique), category, maker_id and embedding."""

    name: str
    feature: str
    weight: float
    row_count: int
    operators: tuple[str, ...] = ()
    vector_type: str = "real[]"
    # The indexed expression and the partial index's predicate. {0} is the qualifier of a column.
    vector_expression: str = "{0}embedding"
    predicate: str | None = None
    is_lockable: bool = True
    is_view: bool = False


QUERIES = Table("queries", "outer_table", 3, 6)
MAKERS = Table("makers", "lookup_table", 2, MAKER_COUNT)
NOTES = Table("notes", "copartitioned_table", 1, 300)
SMALL_ITEMS = Table("small_items", "untrained_index", 4, 60, OPERATORS)
# Only these are written, so that rolled-back rows do not change the plans of other queries.
WRITABLE_TABLES = (
    Table("writable_items", "writable_table", 0, 1100, ("<->",)),
    Table("writable_parts", "writable_partitions", 0, 400, ("<=>",)),
)
TABLES = (
    QUERIES,
    MAKERS,
    NOTES,
    SMALL_ITEMS,
    *WRITABLE_TABLES,
    Table("items", "real_array", 20, 1200, OPERATORS),
    Table("float8_items", "float8_array", 5, 1100, ("<->", "<=>"), "float8[]"),
    Table("domain_items", "domain", 3, 1100, ("<#>",)),
    Table("toasted_items", "toasted_vectors", 1, 1050, ("<->",)),
    Table("late_items", "index_built_empty", 2, 300, ("<=>",)),
    Table("empty_items", "empty_table", 0.5, 1, ("<->",)),
    Table("partial_items", "partial_index", 4, 1400, ("<->",), predicate="{0}category < 9"),
    Table("partial_items", "expression_index", 3, 1400, ("<=>",), vector_expression=ROTATED_EMBEDDING),
    Table("list_items", "list_partitions", 10, 1700, ("<->", "<=>")),
    Table("hash_items", "hash_partitions", 7, 2300, ("<->",)),
    Table("parent_items", "inheritance", 5, 1400, ("<->",)),
    Table("secure_items", "row_level_security", 5, 1100, ("<->",)),
    Table("item_view", "view", 3, 1200, OPERATORS, is_view=True),
    Table("barrier_view", "security_barrier_view", 2, 1200, OPERATORS, is_view=True),
    Table("join_view", "join_view", 2, 1200, OPERATORS, is_lockable=False, is_view=True),
    Table("union_view", "union_all_view", 3, 1300, OPERATORS, is_lockable=False, is_view=True),
    Table("vector_items", "pgvector_vector", 8, 1100, OPERATORS, "vector"),
    Table("halfvec_items", "pgvector_halfvec", 5, 1100, ("<->", "<=>"), "halfvec"),
)

FUNCTIONS = f"""
CREATE DOMAIN embedding_domain AS real[] CHECK (cardinality(VALUE) = {DIMENSIONS});

-- Elements are multiples of 1/64 in [-1, 1], which every column type stores exactly.
CREATE FUNCTION make_vector(seed integer) RETURNS real[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY(SELECT hashint4(seed * 100 + i) % 65 / 64.0 FROM generate_series(1, {DIMENSIONS}) AS i)::real[];

-- About 1% of the vectors are NULL, 0.5% are zero, and 10% are duplicates of eight others.
CREATE FUNCTION make_rows(first_id integer, last_id integer)
RETURNS TABLE (id integer, category integer, maker_id integer, embedding real[]) LANGUAGE sql AS $$
    SELECT id, CASE WHEN id % 53 <> 0 THEN abs(hashint4(id)) % {CATEGORY_COUNT} END,
        CASE WHEN id % 41 <> 0 THEN abs(hashint4(-id) / 7) % {MAKER_COUNT + 5} END,
        CASE WHEN id % 97 = 5 THEN NULL
            WHEN id % 211 = 6 THEN array_fill(0::real, '{{{DIMENSIONS}}}')
            WHEN id % 10 = 3 THEN make_vector(id / 10 % 8)
            ELSE make_vector(id) END
    FROM generate_series(first_id, last_id) AS id
$$;

-- These are declared volatile or stable, but their results are deterministic.
CREATE FUNCTION volatile_mod(integer, integer) RETURNS integer
LANGUAGE internal VOLATILE STRICT PARALLEL SAFE AS 'int4mod';
CREATE FUNCTION restricted_mod(integer, integer) RETURNS integer
LANGUAGE internal STABLE STRICT PARALLEL RESTRICTED AS 'int4mod';
CREATE FUNCTION volatile_concat(real[], real[]) RETURNS real[]
LANGUAGE internal VOLATILE PARALLEL SAFE AS 'array_cat';
CREATE FUNCTION stable_concat(real[], real[]) RETURNS real[]
LANGUAGE internal STABLE PARALLEL SAFE AS 'array_cat';

CREATE FUNCTION record_call(id integer) RETURNS boolean LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
BEGIN
    RAISE NOTICE 'record_call %', id;
    RETURN hashint4(id + 1) % 2 = 0;
END $$;

-- The number of elements that are less than their predecessor.
CREATE FUNCTION count_inversions(keys float8[]) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT count(*) FROM unnest(keys, keys[2:]) AS pair (previous, next) WHERE next < previous);
"""

COLUMNS = "id integer NOT NULL, category integer, maker_id integer, embedding real[]"

DEFINITIONS = f"""
-- One row in each page, so that a parallel scan can divide the rows.
CREATE TABLE queries ({COLUMNS}, padding text DEFAULT repeat('x', 500)) WITH (fillfactor = 10);
CREATE TABLE makers ({COLUMNS}, PRIMARY KEY (id));
CREATE TABLE small_items ({COLUMNS}, PRIMARY KEY (id));
CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id));
CREATE INDEX ON items (maker_id);
CREATE TABLE float8_items ({COLUMNS.replace("real[]", "float8[]")}, PRIMARY KEY (id));
CREATE TABLE domain_items ({COLUMNS.replace("real[]", "embedding_domain")}, PRIMARY KEY (id));
CREATE TABLE toasted_items ({COLUMNS}, padding text DEFAULT repeat('x', 2000));
ALTER TABLE toasted_items ALTER padding SET STORAGE PLAIN, ALTER embedding SET STORAGE EXTERNAL;
CREATE TABLE late_items ({COLUMNS}, PRIMARY KEY (id));
CREATE TABLE empty_items ({COLUMNS});
CREATE TABLE partial_items ({COLUMNS}, PRIMARY KEY (id));
CREATE TABLE writable_items ({COLUMNS}, PRIMARY KEY (id));
CREATE TABLE results (c0 integer, c1 float8);

CREATE TABLE writable_parts ({COLUMNS}) PARTITION BY LIST (category);
CREATE TABLE writable_parts_0 PARTITION OF writable_parts FOR VALUES IN (0, 1, 2, 3);
CREATE TABLE writable_parts_1 PARTITION OF writable_parts DEFAULT;
CREATE INDEX ON writable_parts (id);

-- One partition is trained and has another column order and a dropped column. One has subpartitions.
CREATE TABLE list_items ({COLUMNS}) PARTITION BY LIST (category);
CREATE TABLE list_items_0 (embedding real[], dropped text, maker_id integer, category integer,
    id integer NOT NULL);
ALTER TABLE list_items_0 DROP COLUMN dropped;
ALTER TABLE list_items ATTACH PARTITION list_items_0 FOR VALUES IN (0, 1, 2, 3, 4, 5, 6);
CREATE TABLE list_items_1 PARTITION OF list_items FOR VALUES IN (7);
CREATE TABLE list_items_2 PARTITION OF list_items DEFAULT PARTITION BY RANGE (id);
CREATE TABLE list_items_2a PARTITION OF list_items_2 FOR VALUES FROM (MINVALUE) TO (500);
CREATE TABLE list_items_2b PARTITION OF list_items_2 FOR VALUES FROM (500) TO (MAXVALUE);
CREATE INDEX ON list_items (id);

CREATE TABLE hash_items ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY HASH (id);
CREATE TABLE hash_items_0 PARTITION OF hash_items FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE hash_items_1 PARTITION OF hash_items FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE notes ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY HASH (id);
CREATE TABLE notes_0 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE notes_1 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 1);

CREATE TABLE parent_items ({COLUMNS}, PRIMARY KEY (id));
CREATE TABLE child_items (extra text, embedding real[], maker_id integer, category integer,
    id integer PRIMARY KEY CHECK (id > 200));
ALTER TABLE child_items INHERIT parent_items;
CREATE TABLE unindexed_child_items (CHECK (id BETWEEN 181 AND 200)) INHERITS (parent_items);

CREATE TABLE secure_items ({COLUMNS}, PRIMARY KEY (id));
ALTER TABLE secure_items ENABLE ROW LEVEL SECURITY;
CREATE POLICY by_category ON secure_items USING (category % 3 <> 1);
CREATE POLICY by_maker ON secure_items USING (maker_id IN (SELECT id FROM makers WHERE category < 3));

CREATE VIEW item_view AS SELECT embedding, id, maker_id, category FROM items WHERE id % 7 <> 0;
CREATE VIEW barrier_view WITH (security_barrier) AS SELECT * FROM items WHERE category <> 2;
CREATE VIEW join_view AS
    SELECT items.id, makers.category, items.maker_id, items.embedding
    FROM items LEFT JOIN makers ON makers.id = items.maker_id;
CREATE VIEW union_view AS
    SELECT * FROM items UNION ALL SELECT id + 2000, category, maker_id, embedding FROM small_items;
"""

# The ids that each table has when its indexes are built.
INITIAL_IDS = {
    "queries": (1, 6),
    "makers": (1, MAKER_COUNT),
    "notes": (1, 300),
    "small_items": (1, 60),
    "items": (1, 1200),
    "float8_items": (1, 1100),
    "domain_items": (1, 1100),
    "toasted_items": (1, 1050),
    "partial_items": (1, 1400),
    "writable_items": (1, 1100),
    "writable_parts": (1, 400),
    "list_items": (1, 1700),
    "hash_items": (1, 2300),
    "parent_items": (1, 180),
    "unindexed_child_items": (181, 200),
    "child_items": (201, 1400),
    "secure_items": (1, 1100),
    "vector_items": (1, 1100),
    "halfvec_items": (1, 1100),
}

# Dead rows, HOT chains and rows inserted after the build. Outer rows 3 and 4 have equal join keys.
CHANGES = """
INSERT INTO late_items SELECT * FROM make_rows(1, 300);
INSERT INTO items SELECT * FROM make_rows(1201, 1300);
INSERT INTO list_items SELECT * FROM make_rows(1701, 1750);
DELETE FROM items WHERE id % 13 = 0;
DELETE FROM list_items WHERE id % 29 = 0;
DELETE FROM small_items WHERE id % 11 = 0;
UPDATE items SET embedding = make_vector(id + 5000) WHERE id % 31 = 0;
UPDATE items SET category = 9 - category WHERE id % 17 = 0;
UPDATE float8_items SET embedding = ARRAY(SELECT x / 1.0001 FROM unnest(embedding) AS x) WHERE id % 97 = 9;
UPDATE queries SET category = 7, maker_id = 4 WHERE id IN (3, 4);
"""


def get_tables(has_pgvector: bool) -> list[Table]:
    return [table for table in TABLES if has_pgvector or table.vector_type not in PGVECTOR_TYPES]


def build_index_commands(table: Table) -> list[str]:
    prefix = table.vector_type if table.vector_type in PGVECTOR_TYPES else "nnembed"
    metrics = dict(zip(OPERATORS, ("l2", "cosine", "ip"), strict=True))
    predicate = f" WHERE {table.predicate.format('')}" if table.predicate else ""
    names = [table.name, "child_items"] if table.name == "parent_items" else [table.name]
    return [
        f"CREATE INDEX ON {name} USING nnembed "
        f"({table.vector_expression.format('')} {prefix}_{metrics[operator]}_ops){predicate};"
        for name in names
        for operator in table.operators
    ]


def build_setup_script(has_pgvector: bool, has_indexes: bool) -> str:
    """Returns the SQL that a superuser runs in an empty database."""
    commands = [
        f"DO $$ BEGIN CREATE ROLE {ROLE} LOGIN; EXCEPTION WHEN duplicate_object THEN END $$;",
        "CREATE EXTENSION nnembed_vector CASCADE;" if has_pgvector else "CREATE EXTENSION nnembed;",
        FUNCTIONS,
        DEFINITIONS,
    ]
    for type_name in PGVECTOR_TYPES if has_pgvector else ():
        columns = COLUMNS.replace("real[]", f"{type_name}({DIMENSIONS})")
        commands.append(f"CREATE TABLE {type_name}_items ({columns}, PRIMARY KEY (id));")
    commands += [
        f"INSERT INTO {name} (id, category, maker_id, embedding) SELECT * FROM make_rows{ids};"
        for name, ids in INITIAL_IDS.items()
        if has_pgvector or name.removesuffix("_items") not in PGVECTOR_TYPES
    ]
    for table in get_tables(has_pgvector) if has_indexes else ():
        commands += [] if table.is_view else build_index_commands(table)
    commands += [
        CHANGES,
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {ROLE};",
        f"GRANT CREATE ON SCHEMA public TO {ROLE};",
    ]
    return "\n".join(commands) + "\n"
