"""Connects Alembic to the models."""

from alembic import context

from models import Base, engine


def is_application_object(name: str | None, object_type: str, _parents: object) -> bool:
    """Hide nnembed's own schemas, and the second copy of an index that is being retrained."""
    if object_type == "schema":
        return name not in ("nnembed_store", "nnembed_internal")
    return not (object_type == "index" and (name or "").startswith("nnembed_retrain_leftover_"))


with engine.connect() as connection:
    context.configure(
        connection, target_metadata=Base.metadata, include_schemas=True, include_name=is_application_object
    )
    with context.begin_transaction():
        context.run_migrations()
