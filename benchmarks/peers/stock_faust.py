"""A stock Faust agent that does nothing, on uvloop. Prints the CPU seconds that its events took.

python stock_faust.py BROKER COUNT TOPIC...
"""

import asyncio
import os
import sys
import tempfile
import time
import uuid

import faust
import uvloop


async def main(broker, count, *topics):
    app = faust.App(
        f"stock-{uuid.uuid4().hex}",
        broker=f"kafka://{broker}",
        datadir=tempfile.gettempdir(),
        web_enabled=False,
        topic_disable_leader=True,
        loop=asyncio.get_running_loop(),
    )

    @app.agent(app.topic(*topics))
    async def idle(events):
        seen = 0
        async for _ in events:
            seen += 1
            if seen == 1:
                cpu = time.process_time()
            if seen == int(count):
                print(time.process_time() - cpu, flush=True)
                os._exit(0)

    await app.start()
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
