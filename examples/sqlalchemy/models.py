"""The tables, and an engine that connects as psql does, by the PG* variables."""

from sqlalchemy import REAL, Index, create_engine
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

# PgBouncer before 1.21 loses prepared statements. Elsewhere, leave connect_args out.
engine = create_engine("postgresql+psycopg://", connect_args={"prepare_threshold": None})


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "items"
    __table_args__ = (
        Index(
            "items_nearest",
            "embedding",
            postgresql_using="nnembed",
            postgresql_ops={"embedding": "nnembed_cosine_ops"},
            postgresql_with={"dimensions": 64},
        ),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    shelf: Mapped[int]
    # Reading a vector back costs more than finding it, so it is loaded only when it is used.
    embedding: Mapped[list[float]] = mapped_column(ARRAY(REAL, dimensions=1), deferred=True)
