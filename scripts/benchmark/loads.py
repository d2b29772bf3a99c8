"""Loads from local files, beside the peers."""

import sys
from pathlib import Path

import duckdb
from deltalake import DeltaTable
from measure import RUNS, Cost, emptied, inlet, median, run
from peers import PEERS
from workloads import CSV, OTHER_SHAPES, USUAL, Workload


def load(folder: Path, work: Workload, loader: str = "inlet", table_format: str = "delta") -> Cost:
    """One load into a new table."""
    source, table = work.source(folder), emptied(folder / "table")
    inlet(folder, f"CREATE TABLE {table_format}.`{table}` ({work.declaration()})")
    if loader == "inlet":
        return inlet(folder, work.copy(source, f"{table_format}.`{table}`"))
    cost = run(sys.executable, Path(__file__).with_name("peers.py"), loader, work.format, source, table)
    return Cost(float(cost.output), cost.mebibytes)


def fingerprint(rows: str) -> object:
    return duckdb.sql(f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM ({rows})").fetchone()


def compare(folder: Path, workloads: list[Workload], runs: int) -> dict[str, dict[str, float]]:
    loaders, results = ["inlet", *PEERS], {}
    print(f"| Input | {' | '.join(loaders)} | Speed-up |\n{'|---' * (len(loaders) + 2)}|")
    for work in workloads:
        expected, written = fingerprint(work.query(0, work.files * work.rows_each)), {}
        costs: dict[str, list[Cost]] = {loader: [] for loader in loaders}
        for loader in loaders * runs:
            costs[loader].append(load(folder, work, loader))
            files = DeltaTable(folder / "table").file_uris()
            written[loader] = sum(Path(file).stat().st_size for file in files) // 10**6
            if len(costs[loader]) == 1 and fingerprint(f"FROM read_parquet({files})") != expected:
                raise RuntimeError(f"{loader} loaded other rows than {work.name} has")
        results[work.name] = seconds = {loader: median(costs[loader]).seconds for loader in loaders}
        size = sum(file.stat().st_size for file in work.source(folder).iterdir()) // 10**6
        cells = [f"{seconds[it]:.2f} s, {median(costs[it]).mebibytes} MiB, {written[it]} MB" for it in loaders]
        speed_up = min(seconds[peer] for peer in PEERS) / seconds["inlet"]
        print(f"| {work.name}, {size} MB | {' | '.join(cells)} | {speed_up:.1f} |", flush=True)
    return results


def chart(results: dict[str, dict[str, float]]) -> str:
    """Bars of seconds, as SVG."""
    longest, parts, y = max(max(seconds.values()) for seconds in results.values()), [], 46
    for name, seconds in results.items():
        parts.append(f'<text x="12" y="{y + 12}" font-weight="bold">{name}</text>')
        for loader, time in sorted(seconds.items(), key=lambda pair: pair[1]):
            width, colour = round(400 * time / longest), "#0b6bcb" if loader == "inlet" else "#b8bec6"
            parts.append(f'<text x="182" y="{y + 12}" text-anchor="end">{loader}</text>')
            parts.append(f'<rect x="190" y="{y}" width="{width}" height="14" fill="{colour}"/>')
            parts.append(f'<text x="{196 + width}" y="{y + 12}">{time:.2f} s</text>')
            y += 18
        y += 12
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{y}" font-family="sans-serif" font-size="13">'
    title = '<text x="12" y="24" font-size="15">Time to load files into a Delta table, on two cores</text>'
    return "\n".join([frame, '<rect width="100%" height="100%" fill="white"/>', title, *parts, "</svg>\n"])


def usual(folder: Path) -> None:
    (folder / "loads.svg").write_text(chart(compare(folder, USUAL, RUNS)))
    print(f"\nThe chart is in {folder / 'loads.svg'}.")


def other_shapes(folder: Path) -> None:
    compare(folder, OTHER_SHAPES, 3)


def iceberg(folder: Path) -> None:
    pairs = [[load(folder, CSV, table_format=name) for name in ("delta", "iceberg")] for _ in range(3 * RUNS)]
    delta, other = (median(list(costs)) for costs in zip(*pairs, strict=True))
    print(f"CSV into Delta: {delta}. Into Iceberg: {other}, {other.seconds / delta.seconds:.2f} times as long.")


def start(folder: Path) -> None:
    ours = median([inlet(folder, "SELECT 1") for _ in range(10 * RUNS)])
    # The package's `duckdb` on the PATH is a Python script that starts this binary.
    binary = next(file for file in Path(sys.prefix).glob("lib/*/site-packages/duckdb_cli/**/duckdb*") if file.is_file())
    print(f"SELECT 1: {ours}. DuckDB's shell: {median([run(binary, '-c', 'SELECT 1') for _ in range(10 * RUNS)])}.")
