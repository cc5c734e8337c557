"""A generated job board: a newcomer before any training, then trained scorers, and an alert for a new job.

shelfwise serve --config examples/jobs/shelfwise.toml --data data/jobs
python examples/jobs/tour.py http://127.0.0.1:8080    # needs the extra `train`
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from shelfwise.client.http import HttpClient
from shelfwise.offline.simulator.jobs import Jobs
from shelfwise.schemas.events import Item, User
from shelfwise.schemas.requests import PageRequest, SendRequest

URL = sys.argv[1]


def shelfwise(*arguments: object) -> None:
    command = [Path(sys.executable).with_name("shelfwise"), *arguments, "--url", URL]
    subprocess.run(list(map(str, command)), check=True)


async def show_page(client: HttpClient, heading: str) -> None:
    (shelf,) = await client.page(PageRequest(user="ann", fields=["title"]))
    titles = (" ".join(item.fields["title"]) for item in shelf.items[:5])
    print(f"\n{heading}: {', '.join(titles)}\n", flush=True)


async def main(folder: Path) -> None:
    tables = Jobs(seed=0, users=300, items=400, end=time.time()).write(folder)
    as_xing = "--format", "xing", "--template", "jobs_for_you"
    async with HttpClient(URL) as client:
        shelfwise("import", *tables[:2], *as_xing)
        await client.publish([msgspec.json.encode(User("ann", {"jobroles": "nurse", "country": "de"}))], wait=True)
        await show_page(client, "A nurse, before any click")

        config = Path(__file__).with_name("shelfwise.toml")
        shelfwise("train", *tables, *as_xing, "--config", config, "--model", "weighted_borda")
        await show_page(client, "With the trained vote")

        # Sent live, this job would get its audience by itself, on the audiences topic.
        job = Item("new", fields={"title": ["night", "nurse"], "country": "de", "discipline_id": "1"})
        await client.publish([msgspec.json.encode(job)], wait=True, imported=True)
        (audience,) = await client.send(SendRequest(["new"], size=10))
        print("A new nursing job goes to:", ", ".join(member.user for member in audience.users))


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(Path(scratch)))
