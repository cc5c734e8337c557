"""A listener's first minutes with a generated catalogue.

shelfwise serve --config examples/music/shelfwise.toml --data data/music
python examples/music/tour.py http://127.0.0.1:8080
"""

import asyncio
import sys
import time

import msgspec
import numpy as np
from shelfwise.client.http import HttpClient
from shelfwise.offline.simulator.catalogue import Music
from shelfwise.schemas.answers import Shelf
from shelfwise.schemas.events import Impression, Interaction
from shelfwise.schemas.requests import PageRequest, RankRequest

encode = msgspec.json.encode


def show(heading: str, shelves: list[Shelf]) -> None:
    print(f"\n{heading}")
    for shelf in shelves:
        print(f"  {shelf.title}: {', '.join(str(item.title) for item in shelf.items)}")


async def main(url: str) -> None:
    async with HttpClient(url) as client:
        catalogue = Music(np.random.default_rng(0), items=2000, now=time.time())
        await client.publish([encode(event) for event in catalogue.events()], wait=True)

        home = PageRequest(user="ann", context={"device": "phone"})
        show("A newcomer's page", await client.page(home))

        for _ in range(3):
            answer = await client.rank(RankRequest("voice", user="ann", seed="rock", context={"device": "speaker"}))
            show('"Play rock"', [answer])
            played = Interaction("play", answer.items[0].item, "ann", answer.decision)
            await client.publish([encode(Impression(answer.decision, "ann")), encode(played)], wait=True)

        jazz = await client.rank(RankRequest("genre_for_you", user="ann", seed="jazz"))
        plays = [Interaction("play", item.item, "ann", jazz.decision) for item in jazz.items[:2]]
        await client.publish([encode(event) for event in (Impression(jazz.decision, "ann"), *plays)], wait=True)
        show("Her page after some rock and jazz", await client.page(home))


asyncio.run(main(sys.argv[1]))
