"""The capacity of one real process: a very large request, and very many streams."""

import asyncio
import json
import resource

from stress.site import MB, serving
from stress.translate import in_each_protocol, request_for
from tests.harness import samples as s
from tests.simulators import Reply

STREAMS, QUICK_STREAMS = 2000, 100
LARGE, QUICK_LARGE = 50 * MB, MB
_OPENED_A_SECOND = 200


def large_request(options):
    """An agent's history: calls, each with a result of 8 KB. More calls would pass the limit on JSON values."""
    result = "A line of a file that a tool has read.\n" * 210
    ids = [f"call_{number}" for number in range((QUICK_LARGE if options.quick else LARGE) // 8600)]
    body = {"input": [s.said("user", "Hi"), *(item for each in ids for item in (s.call(each), s.output(each, result)))]}
    bodies = in_each_protocol(body | {"store": False})
    with serving(window=10**9) as site:
        for route in site.sims:
            for protocol, each in bodies.items():
                path, content = request_for(protocol, route, each)
                site.ask(model=route)
                site.probe()
                reply = site.http.post(site.origin + path, content=content, timeout=120)
                stall = site.probe()["stall"] * 1000
                print(f"{len(content) / MB:.0f} MB of {protocol:9} on {route:16} stalls the others for {stall:4.0f} ms")
                site.forget_traffic()
                if reply.status_code != 200:
                    yield f"a large {protocol} request on {route}: {reply.text}"


def many_streams(options):
    count = QUICK_STREAMS if options.quick else STREAMS
    seconds = 3 if options.quick else 40
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * STREAMS), most))
    with serving() as site:
        sim = site.sims["openai-chat"]
        site.stream(model="openai-chat", store=False)
        sim.brain = lambda seen: Reply(["word "] * seconds, pace=1)
        before = site.probe()
        during, completed = asyncio.run(_open_streams(site, count))
        each = (during["memory"] - before["memory"]) / count
        print(f"{sim.peak_in_flight} streams at once, {each / 1024:.0f} KB each, {during['memory'] / MB:.0f} MB in all")
        if completed < count or not (options.quick or sim.peak_in_flight == count):
            yield f"of {count} streams {sim.peak_in_flight} were open at once, and {completed} completed"


async def _open_streams(site, count):
    body = json.dumps({"model": "openai-chat", "input": "Hi", "stream": True, "store": False}).encode()
    begun = asyncio.Semaphore(0)

    async def read(number):
        await asyncio.sleep(number / _OPENED_A_SECOND)
        reader, writer = await asyncio.open_connection("127.0.0.1", site.port)
        writer.write(site.head("/responses", len(body), "connection: close") + body)
        stream = await reader.read(1)
        begun.release()
        stream += await reader.read()
        writer.close()
        return stream.count(b"event: response.completed") == 1

    async with asyncio.timeout(180):
        streams = asyncio.gather(*map(read, range(count)))
        for _ in range(count):
            await begun.acquire()
        await asyncio.sleep(2)
        return await asyncio.to_thread(site.probe), sum(await streams)
