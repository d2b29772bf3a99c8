"""Measures the figures of docs/performance.md. Start it with scripts/benchmark/run."""

import argparse
import tempfile
from pathlib import Path

import cluster
import growth
import jobs
import loads
import programs
import remote
import state

PARTS = {
    "loads": loads.usual,
    "shapes": loads.other_shapes,
    "iceberg": loads.iceberg,
    "expressions": jobs.expressions,
    "transformations": jobs.transformations,
    "changes": jobs.changes,
    "tpch": jobs.tpch,
    "pyspark": programs.pyspark,
    "start": loads.start,
    "scale": growth.scale,
    "ledger": growth.ledger,
    "commits": growth.commits,
    "stream": growth.stream,
    "state": state.state,
    "latency": remote.latency,
    "metadata": remote.metadata,
    "cluster": cluster.cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "inlet-benchmark"))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or PARTS:
        print(f"\n## {name}\n", flush=True)
        PARTS[name](arguments.folder.resolve())


if __name__ == "__main__":
    main()
