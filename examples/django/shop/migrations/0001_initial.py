from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models

from shop.nnembed import NnembedIndex, RealField


class Migration(migrations.Migration):
    initial = True

    operations = (
        CreateExtension("nnembed"),  # the one step that makemigrations does not write
        migrations.CreateModel(
            name="Item",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("shelf", models.IntegerField()),
                ("embedding", ArrayField(RealField())),
            ],
            options={
                "db_table": "items",
                "indexes": [
                    NnembedIndex(name="items_nearest", fields=["embedding"], opclasses=["nnembed_cosine_ops"])
                ],
            },
        ),
    )
