"""A shopper's visit: the home page, a product page, a search with a sponsored item, and a second screen.

shelfwise serve --config examples/shop/shelfwise.toml --data data/shop
python examples/shop/tour.py http://127.0.0.1:8080
"""

import asyncio
import sys
from collections.abc import Iterator
from itertools import product

import msgspec
from shelfwise.client.http import HttpClient
from shelfwise.schemas.events import Event, Impression, Interaction, Item, User, Value
from shelfwise.schemas.requests import PageRequest, Pin, RankRequest

DEPARTMENTS = {"Outdoors": ["Tent", "Stove", "Lantern"], "Kitchen": ["Kettle", "Pan", "Knife"]}
BRANDS = ["Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel"]


def catalogue() -> Iterator[Event]:
    for department, categories in DEPARTMENTS.items():
        for category in categories:
            yield Value("category", category, parent=department)
            for number, (brand, model) in enumerate(product(BRANDS, ("Mini", "Classic", "Pro"))):
                fields = {
                    "category": category,
                    "brand": brand,
                    "price": 15 + 40 * (number % 3) + number,
                    "stock": 0 if brand == "Fir" else 12,
                    "ships_to": ["us"] if brand == "Hazel" else ["us", "de"],
                }
                yield Item(f"{brand}-{category}-{model}".lower(), title=f"{brand} {category} {model}", fields=fields)


async def main(url: str) -> None:
    async with HttpClient(url) as client:

        async def publish(*events: Event) -> None:
            await client.publish([msgspec.json.encode(event) for event in events], wait=True)

        await publish(*catalogue(), User("ann", {"country": "de"}))
        shelves = await client.page(PageRequest(user="ann", fields=["price"]))

        first = shelves[0]
        bought = first.items[0].item
        await publish(Impression(first.decision, "ann"), Interaction("purchase", bought, "ann", first.decision))
        shelves.append(await client.rank(RankRequest("similar_products", user="ann", seed=bought)))

        hits = [f"{brand}-pan-pro".lower() for brand in BRANDS]
        search = RankRequest("search", hits, user="ann", size=3, pins=[Pin("elm-pan-pro", position=1)])
        shelves.append(await client.rank(search))
        shelves.append(await client.rank(RankRequest("search", hits, user="ann", after=shelves[-1].decision)))

        for shelf in shelves:
            print(f"{shelf.title}: {', '.join(str(item.title) for item in shelf.items)}")


asyncio.run(main(sys.argv[1]))
