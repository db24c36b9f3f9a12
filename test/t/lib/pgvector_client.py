"""An application written for pgvector's Python library, with only the index's method changed.

For each column type and query method, it prints "ok" or the actual and expected rows, and the index's
scan count.
"""

import sys

import numpy as np
import psycopg
import sqlalchemy
from pgvector import HalfVector
from pgvector.psycopg import register_vector
from pgvector.sqlalchemy import HALFVEC, VECTOR

ROWS, DIMS = 3000, 16
# These integers are exact in half precision.
vectors = np.random.default_rng(1).integers(-999, 999, (ROWS + 1, DIMS)).astype(np.float32)
query, vectors = vectors[0], vectors[1:]
nearest = np.argsort(-(vectors @ query) / np.linalg.norm(vectors, axis=1))[:5].tolist()

connection = psycopg.connect(sys.argv[1], autocommit=True, options="-c nnembed.recall=1")
engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: connection)


def get_scan_count(index: str) -> int:
    connection.execute("SELECT pg_stat_force_next_flush()")
    (row,) = connection.execute("SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = %s", [index])
    return int(row[0])


def compare_rows(actual: object, expected: object) -> str:
    return "ok" if actual == expected else f"got {actual}, expected {expected}"


register_vector(connection)
for name, column_type, parameter in ("vector", VECTOR, query), ("halfvec", HALFVEC, HalfVector(query)):
    table = sqlalchemy.Table(
        f"{name}_items",
        sqlalchemy.MetaData(),
        sqlalchemy.Column("id", sqlalchemy.Integer),
        sqlalchemy.Column("embedding", column_type(DIMS)),
        sqlalchemy.Index(
            f"{name}_index",
            "embedding",
            postgresql_using="nnembed",
            postgresql_with={"m": 16, "ef_construction": 64},
            postgresql_ops={"embedding": f"{name}_cosine_ops"},
        ),
    )
    with engine.begin() as orm:
        table.create(orm)
        orm.execute(table.insert(), [{"id": i, "embedding": row} for i, row in enumerate(vectors)])
        orm.exec_driver_sql(f"REINDEX TABLE {table.name}; ANALYZE {table.name}; SET hnsw.ef_search = 100")
        statement = sqlalchemy.select(table.c.id).order_by(table.c.embedding.cosine_distance(query)).limit(5)
        result = compare_rows(list(orm.scalars(statement)), nearest)
        print(name, "SQLAlchemy", result, get_scan_count(f"{name}_index"))

    # psycopg prepares a statement after five executions, and PostgreSQL then builds five custom plans.
    search = f"SELECT id FROM {table.name} ORDER BY embedding <=> %s LIMIT 5"
    results = [[row[0] for row in connection.execute(search, [parameter])] for _ in range(15)]
    print(name, "psycopg", compare_rows(results, [nearest] * 15), get_scan_count(f"{name}_index"))
