"""nnembed's column, index and operators for Django. Copy this file into your app."""

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import PostgresIndex
from django.db.models import FloatField, Func, Value


class RealField(FloatField):
    """For ArrayField(RealField()). ArrayField(FloatField()) works too, and takes twice the space."""

    def db_type(self, connection: object) -> str:
        return "real"


class NnembedIndex(PostgresIndex):
    suffix = "nnembed"


class Distance(Func):
    output_field = FloatField()
    template = "(%(expressions)s)"

    def __init__(self, column: str, vector: list[float]) -> None:
        super().__init__(column, Value(vector, ArrayField(FloatField())))


class L2Distance(Distance):
    arg_joiner = " <-> "


class CosineDistance(Distance):
    arg_joiner = " <=> "


class NegativeDot(Distance):
    arg_joiner = " <#> "
