"""Reads from MinIO with 20 ms added to each request."""

import asyncio
import json
import os
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from measure import RUNS, emptied, inlet, median, run
from servers import Minio
from shell import Shell
from workloads import SMALL

LATENCY = 0.020
FIELDS = {
    "No column": [],
    "All fields but tags": ["mime_type", "etag", "user_metadata", "system_metadata"],
    "All fields": ["mime_type", "etag", "user_metadata", "system_metadata", "tags"],
}


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    """A request without a body comes as one piece, so it is delayed once."""
    while piece := await reader.read(1 << 16):
        if delay:
            await asyncio.sleep(delay)
        writer.write(piece)
    writer.close()


@contextmanager
def far_bucket(folder: Path, objects: dict[str, bytes]) -> Iterator[None]:
    """Puts the objects in `s3://bench/in`, and sets the AWS variables to reach it the slow way."""
    minio, loop = Minio(emptied(folder / "minio")), asyncio.new_event_loop()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", minio.port)
        await asyncio.gather(relay(reader, requests, LATENCY), relay(replies, writer, 0), return_exceptions=True)

    try:
        minio.client.create_bucket(Bucket="bench")
        labels = {"Bucket": "bench", "Metadata": {"batch": "7"}, "Tagging": "env=prod"}
        with ThreadPoolExecutor(8) as pool:
            list(
                pool.map(lambda name: minio.client.put_object(Key=f"in/{name}", Body=objects[name], **labels), objects)
            )
        far = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0, backlog=1024))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        os.environ.update(
            AWS_ENDPOINT=f"http://127.0.0.1:{far.sockets[0].getsockname()[1]}",
            AWS_ALLOW_HTTP="true",
            AWS_REGION="us-east-1",
            AWS_ACCESS_KEY_ID=minio.USER,
            AWS_SECRET_ACCESS_KEY=minio.SECRET,
        )
        yield
    finally:
        minio.stop()


def latency(folder: Path) -> None:
    fetch = Path(os.environ["INLET"]).parent / "examples/fetch"
    with far_bucket(folder, {file.name: file.read_bytes() for file in SMALL.source(folder).iterdir()}):
        fetches: dict[int, list[list[float]]] = {64: [], 128: [], 256: []}
        loads = []
        for _ in range(RUNS):
            for at_once, times in fetches.items():
                times.append([float(part) for part in run(fetch, "bench", "in", str(at_once)).output.split()])
            table = f"delta.`{emptied(folder / 'table')}`"
            inlet(folder, f"CREATE TABLE {table} ({SMALL.declaration()})")
            loads.append(inlet(folder, SMALL.copy("s3://bench/in", table)))
            assert json.loads(loads[-1].output)["num_loaded_files"] == SMALL.files
    best = min(fetches, key=lambda at_once: statistics.median(map(sum, fetches[at_once])))
    listing, fetching = map(statistics.median, zip(*fetches[best], strict=True))
    print(f"object_store, best at {best} at once: {listing:.2f} s to list and {fetching:.2f} s to fetch.")
    print(f"A load: {median(loads)}, {median(loads).seconds / (listing + fetching):.2f} times as long as both.")


def metadata(folder: Path) -> None:
    times: dict[str, list[float]] = {name: [] for name in FIELDS}
    with far_bucket(folder, {f"{n}.csv": b"1\n" for n in range(2000)}):
        variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        shell = Shell(folder, {"inlet.read.concurrentFiles": "16"}, variables)
        for name, fields in list(FIELDS.items()) * RUNS:
            columns = ", ".join(["n", *(f"_object_metadata.{field}" for field in fields)])
            started = time.perf_counter()
            rows = shell.rows(f"SELECT {columns} FROM read_files('s3://bench/in/', format => 'csv', schema => 'n INT')")
            times[name].append(time.perf_counter() - started)
            assert len(rows) == 2000 and not any(None in row for row in rows)
    for name, seconds in times.items():
        middle = statistics.median(seconds)
        print(f"{name}: {middle:.2f} s, {middle / statistics.median(times['No column']):.2f} times.")
