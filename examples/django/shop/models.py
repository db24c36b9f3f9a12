from django.contrib.postgres.fields import ArrayField
from django.db import models

from .nnembed import NnembedIndex, RealField


class Item(models.Model):
    shelf = models.IntegerField()
    embedding = ArrayField(RealField())

    class Meta:
        db_table = "items"
        indexes = (
            NnembedIndex(name="items_nearest", fields=["embedding"], opclasses=["nnembed_cosine_ops"]),
        )
