"""Creates the items and their index."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.execute("CREATE EXTENSION IF NOT EXISTS nnembed")  # the one step that --autogenerate does not write
    op.create_table(
        "items",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("shelf", sa.Integer(), nullable=False),
        sa.Column("embedding", postgresql.ARRAY(sa.REAL(), dimensions=1), nullable=False),
    )
    op.create_index(
        "items_nearest",
        "items",
        ["embedding"],
        postgresql_using="nnembed",
        postgresql_ops={"embedding": "nnembed_cosine_ops"},
        postgresql_with={"dimensions": 64},
    )


def downgrade() -> None:
    op.drop_table("items")
