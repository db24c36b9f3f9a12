"""Loads and searches vectors with SQLAlchemy. Run `alembic upgrade head` first."""

import math

from sqlalchemy import Double, insert, select
from sqlalchemy.orm import Session

from models import Item, engine


def embed(item: int) -> list[float]:
    """Stand in for an embedding model."""
    return [math.sin(item * i) for i in range(1, 65)]


with Session(engine) as session, session.begin():
    if session.get(Item, 1) is None:
        session.execute(
            insert(Item), [{"id": i, "shelf": i % 4, "embedding": embed(i)} for i in range(1, 5001)]
        )

    distance = Item.embedding.op("<=>", return_type=Double)(embed(7)).label("distance")
    for row in session.execute(select(Item, distance).where(Item.shelf == 3).order_by(distance).limit(5)):
        print(row.Item.id, row.distance)
