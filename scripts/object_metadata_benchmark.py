#!/usr/bin/env python3
"""Times a read of 2,000 small objects from MinIO, 20 ms away, with and without _object_metadata.

source scripts/tools.sh; INLET=target/release/inlet scripts/object_metadata_benchmark.py
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "interop"))
from servers import Minio
from shell import Shell

OBJECTS, LATENCY, FILES_AT_ONCE, RUNS = 2000, 0.020, 16, 5
FIELDS = {
    "no column": [],
    "all but tags": ["mime_type", "etag", "user_metadata", "system_metadata"],
    "all fields": ["mime_type", "etag", "user_metadata", "system_metadata", "tags"],
}


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    """A request without a body comes as one piece, so it is delayed once."""
    while piece := await reader.read(1 << 16):
        await asyncio.sleep(delay)
        writer.write(piece)
    writer.close()


async def measure(minio: Minio, shell: Shell) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", minio.port)
        await asyncio.gather(relay(reader, requests, LATENCY), relay(replies, writer, 0), return_exceptions=True)

    far = await asyncio.start_server(connect, "127.0.0.1", 0)
    shell.settings["fs.s3a.endpoint"] = f"http://127.0.0.1:{far.sockets[0].getsockname()[1]}"
    times: dict[str, list[float]] = {name: [] for name in FIELDS}
    for name, fields in list(FIELDS.items()) * RUNS:
        columns = ", ".join(["n", *(f"_object_metadata.{field}" for field in fields)])
        query = f"SELECT {columns} FROM read_files('s3://bench/in/', format => 'csv', schema => 'n INT')"
        started = time.perf_counter()
        rows = await asyncio.to_thread(shell.rows, query)
        times[name].append(time.perf_counter() - started)
        assert len(rows) == OBJECTS and not any(None in row for row in rows)
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:<13}{median:6.2f} s {median / statistics.median(times['no column']):6.2f} times")


def main() -> None:
    os.environ["INLET"] = os.path.abspath(os.environ["INLET"])
    with tempfile.TemporaryDirectory() as folder:
        minio = Minio(Path(folder))
        try:
            minio.client.create_bucket(Bucket="bench")
            content = {"Bucket": "bench", "Body": b"1\n", "Metadata": {"batch": "7"}, "Tagging": "env=prod"}
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda n: minio.client.put_object(Key=f"in/{n}.csv", **content), range(OBJECTS)))
            settings = minio.settings() | {"inlet.read.concurrentFiles": str(FILES_AT_ONCE)}
            asyncio.run(measure(minio, Shell(Path(folder), settings)))
        finally:
            minio.stop()


if __name__ == "__main__":
    main()
