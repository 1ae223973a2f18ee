"""The proxy's requests a second beside its-hub and optillm, and its losses and memory under load.

    python benchmarks/serve.py [--peers FOLDER] [--requests 300] [--long 10000] [--samples 5]

The peers are installed with uv in two environments under FOLDER, by default a temporary one.

Every proxy votes on the same number of samples from one loopback mock, which spoils one sample in
five. The proxy, the mock and the clients each have a process, and share the
machine. A request is lost unless it gets status 200 and a reply that the mock wrote.
"""

import argparse
import asyncio
import multiprocessing
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web
from results import save
from tabulate import tabulate

LATENCIES = (0.1, 0)  # seconds
OPTILLM_NEEDS = "flask openai httpx cerebras_cloud_sdk numpy networkx z3-solver sympy pyyaml"
PEERS = {  # with its own requirements, optillm would bring torch
    "its-hub": [["its-hub[iaas]==1.2.0"]],
    "optillm": [
        ["--no-deps", "optillm==0.4.0"],
        [*OPTILLM_NEEDS.split(), "aiohttp", "math-verify"],
    ],
}


def install(folder):
    for name, steps in PEERS.items():
        if not (place := folder / name).exists():
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--python", sys.executable, place], check=True)
            for packages in steps:
                subprocess.run([*uv, "pip", "install", "--python", place, *packages], check=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def mock(port, samples, latency, failing):
    """Counts the `samples` that it makes, and answers a share `failing` of calls with a 500."""
    chance = random.Random(0)

    async def complete(request):
        body = await request.json()
        await asyncio.sleep(latency.value)
        if chance.random() < failing.value:
            return web.json_response({"error": {"message": "The server had an error"}}, status=500)
        a, b = map(int, re.findall(r"\d+", body["messages"][-1]["content"]))
        totals = [a + b + (chance.random() < 0.2) for _ in range(body.get("n") or 1)]
        samples.value += len(totals)
        texts = [f"She had {a} and got {b}, which makes {t}.\nThe answer is {t}." for t in totals]
        choices = [
            {"index": i, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            for i, text in enumerate(texts)
        ]
        used = 20 * len(texts)
        usage = {"prompt_tokens": 20, "completion_tokens": used, "total_tokens": 20 + used}
        head = {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}
        return web.json_response(head | {"choices": choices, "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, backlog=2048)


def contenders(peers, upstream, samples):
    """Each proxy's command, what is posted to its /configure, and the fields of its requests."""
    ours = [sys.executable, "-c", "from answer_calib.cli.main import main; main()", "serve"]
    ours += ["--model", "m", "--base-url", upstream, "--policy", f"vote:{samples}"]
    its = {"endpoint": upstream, "api_key": "none", "model": "m", "alg": "self-consistency"}
    its["regex_patterns"] = [r"answer is (\d+)"]
    return {
        "answer_calib": (ours, None, {"model": "m"}),
        "its-hub 1.2.0": (
            [peers / "its-hub" / "bin" / "its-iaas"],
            its,
            {"model": "m", "budget": samples},
        ),
        "optillm 0.4.0": (
            [peers / "optillm" / "bin" / "optillm", "--base-url", upstream],
            None,
            {"model": "majority_voting-m", "k": samples},
        ),
    }


@asynccontextmanager
async def started(command, configuration):
    """A session with a new proxy, and its process."""
    port, environment = free_port(), os.environ | {"OPENAI_API_KEY": "none"}
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as home:
        process = psutil.Popen(command, env=environment | {"HOME": home}, cwd=home, **quiet)
        try:
            unlimited = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=unlimited) as s:
                while process.poll() is None:
                    with suppress(aiohttp.ClientConnectorError):
                        (await s.get("/v1/models")).close()
                        break
                    await asyncio.sleep(0.1)
                if configuration:
                    (await s.post("/configure", json=configuration)).raise_for_status()
                yield s, process
        finally:
            process.kill()
            process.wait()


async def lost_of(session, fields, numbers, clients):
    """Ask a different question for each of the `numbers`, and count those that are lost."""
    waiting, answered = iter(numbers), 0

    async def client():
        nonlocal answered
        for number in waiting:
            asked = f"Ann has {number} figs and gets 5. How many has she now?"
            body = fields | {"messages": [{"role": "user", "content": asked}]}
            with suppress(aiohttp.ClientError, TimeoutError):
                async with session.post("/v1/chat/completions", json=body) as response:
                    text = await response.text()
                    answered += response.status == 200 and f"She had {number} and" in text

    await asyncio.gather(*(client() for _ in range(clients)))
    return len(numbers) - answered


async def speeds(name, contender, count, samples, latency):
    command, configuration, fields = contender
    rows, latency.value = [], 0
    async with started(command, configuration) as (session, process):
        await lost_of(session, fields, range(50), 50)
        for turn, latency.value in enumerate(LATENCIES, 1):
            start, cpu, made = time.perf_counter(), sum(process.cpu_times()[:2]), samples.value
            lost = await lost_of(session, fields, range(turn * count, (turn + 1) * count), 50)
            rate = (count - lost) / (time.perf_counter() - start)
            cpu, made = 1000 * (sum(process.cpu_times()[:2]) - cpu), samples.value - made
            figures = f"**{rate:.0f}**", f"{cpu / count:.1f}", f"{made / count:.1f}"
            rows.append([f"{latency.value:g} s", name, *figures, lost])
    return rows


async def endurance(contender, count):
    command, configuration, fields = contender
    rows, lost = [], 0
    async with started(command, configuration) as (session, process):
        for numbers in (
            range(count // 10),
            range(count // 10, count // 2),
            range(count // 2, count),
        ):
            lost += await lost_of(session, fields, numbers, 200)
            rows.append([f"{numbers.stop:,}", lost, f"{process.memory_info().rss / 1e6:.0f}"])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    scratch = tempfile.TemporaryDirectory()
    parser.add_argument("--peers", type=Path, default=Path(scratch.name))
    parser.add_argument("--requests", type=int, default=300)
    parser.add_argument("--long", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=5)
    args = parser.parse_args()
    install(args.peers)
    port, (samples, latency, failing) = free_port(), map(multiprocessing.Value, "idd")
    multiprocessing.Process(
        target=mock, args=(port, samples, latency, failing), daemon=True
    ).start()
    proxies = contenders(args.peers.resolve(), f"http://127.0.0.1:{port}/v1", args.samples)
    runs = [asyncio.run(speeds(*each, args.requests, samples, latency)) for each in proxies.items()]
    rows = [row for at_one_latency in zip(*runs, strict=True) for row in at_one_latency]
    latency.value, failing.value = 0, 0.1
    long = asyncio.run(endurance(proxies["answer_calib"], args.long))
    head = ["Mock's latency", "Proxy", "Requests a second", "CPU ms each", "Samples each", "Lost"]
    save(
        "serve",
        "The proxy under load",
        __doc__.split("\n\n")[-1],
        f"50 clients make {args.requests:,} requests, after 50 that warm the proxy up. Each has "
        "its default settings: its-hub makes one call a sample, and at most 32 at once.",
        tabulate(rows, head, "github", disable_numparse=True),
        "Then answer_calib alone has 200 clients, which never retry, and a tenth of the mock's "
        "calls fail with status 500. Every question is new, so memory rises while the reader's "
        "caches, of at most 4,096 entries each, fill and turn over. `--long` shows it level off.",
        tabulate(long, ["Requests", "Lost", "Resident MB"], "github", disable_numparse=True),
    )


if __name__ == "__main__":
    main()
