import math

from django.core.management.base import BaseCommand

from shop.models import Item
from shop.nnembed import CosineDistance


def embed(item: int) -> list[float]:
    """Stand in for an embedding model."""
    return [math.sin(item * i) for i in range(1, 65)]


class Command(BaseCommand):
    help = "Loads and searches vectors. Run migrate first."

    def handle(self, **_options: object) -> None:
        if not Item.objects.exists():
            items = (Item(id=i, shelf=i % 4, embedding=embed(i)) for i in range(1, 5001))
            Item.objects.bulk_create(items, batch_size=500)

        # Reading a vector back costs more than finding it, so defer() leaves it out.
        shelf = Item.objects.filter(shelf=3).defer("embedding")
        for item in shelf.annotate(distance=CosineDistance("embedding", embed(7))).order_by("distance")[:5]:
            self.stdout.write(f"{item.id} {item.distance}")
