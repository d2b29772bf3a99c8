"""Input past a limit is refused in bounded memory, and --memory-limit holds."""

import io
import os
import time
import zlib

import duckdb
import fastavro
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from pyarrow import orc

MIB = 1 << 20


def peak_memory(inlet, process, code=0):
    """Waits for a process that prints little, and gives its rows and its most memory in MiB."""
    peak = 0
    while process.poll() is None:
        with open(f"/proc/{process.pid}/status") as status:
            peak = max([peak, *(int(line.split()[1]) >> 10 for line in status if line.startswith("VmHWM"))])
        time.sleep(0.005)
    return inlet.finish(process, code), peak


def gzip_of(block, times):
    packer = zlib.compressobj(wbits=31)
    return (packer.compress(block) + packer.flush()) * times


@pytest.mark.parametrize(
    "name,content,setting",
    [
        ("deep.json", lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "maxNestingDepth"),
        ("deep.xml", lambda: b"<r>" + b"<a>" * 100_000 + b"</a>" * 100_000 + b"</r>", "maxNestingDepth"),
        ("field.csv.gz", lambda: gzip_of(b"x" * 16 * MIB, 128), "inlet.read.maxRecordSize"),
        ("wide.csv", lambda: b"a," * 30_000 + b"\n", "maxColumns"),
        ("keys.json", lambda: b"".join(b'{"user%d": 1}\n' % n for n in range(100_000)), "maxColumns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit(inlet, name, content, setting):
    (inlet.home / name).write_bytes(content())
    row_tag = ", rowTag => 'r'" if name.endswith("xml") else ""
    _, memory = peak_memory(inlet, inlet.start(f"SELECT * FROM read_files('{name}'{row_tag})"), code=1)
    assert "past the limit of" in inlet.messages[-1]["message"] and setting in inlet.messages[-1]["message"]
    assert memory < 1024


def test_a_file_that_unpacks_past_the_limit(inlet):
    (inlet.home / "lines.txt.zst").write_bytes(pa.compress((b"x" * MIB + b"\n") * 16, "zstd", asbytes=True) * 70)
    count = "SELECT count(*) FROM text.`lines.txt.zst`"
    assert "limit of 1000 times its size, which the setting inlet.read.maxExpansion" in inlet.error(count)
    assert inlet.rows(f"SET inlet.read.maxExpansion = 1000000; {count}")[-1] == (16 * 70,)


@pytest.mark.parametrize("name", ["bzip2.avro", "xz.avro", "zstd.orc"])
def test_blocks_that_unpack_past_the_limit(inlet, name):
    codec, kind = name.split(".")
    if kind == "orc":
        orc.write_table(pa.table({"text": ["x" * 16 * MIB] * 70}), inlet.home / name, compression=codec, batch_size=1)
    else:
        schema = {"type": "record", "name": "r", "fields": [{"name": "text", "type": "string"}]}
        fastavro.writer(file := io.BytesIO(), schema, [{"text": "x" * 16 * MIB}], codec, sync_marker=b"#" * 16)
        header, block, _ = file.getvalue().split(b"#" * 16)
        (inlet.home / name).write_bytes((b"#" * 16).join([header, *[block] * 70, b""]))
    assert "limit of 1000 times its size" in inlet.error(f"SELECT max(length(text)) FROM {kind}.`{name}`")


STATEMENTS = {
    "brackets": "(" * 50_000 + "1" + ")" * 50_000,
    "chain": "1" + " + 1" * 50_000,
    "shorter chain": "1" + " + 1" * 4000,
    "subqueries": "(SELECT " * 100 + "1" + ")" * 100,
}


def test_a_mistake_deep_within_brackets_is_found(inlet):
    assert "Expected: an expression" in inlet.error("SELECT " + "CAST(" * 40 + "1 +")


@pytest.mark.parametrize("sql", STATEMENTS.values(), ids=list(STATEMENTS))
def test_a_statement_past_the_limit(inlet, sql):
    (inlet.home / "deep.sql").write_text(f"SELECT {sql}")
    _, memory = peak_memory(inlet, inlet.launch("-f", "deep.sql"), code=1)
    assert "limit of 256 levels, which the setting inlet.sql.maxDepth" in inlet.messages[-1]["message"]
    assert memory < 1024


def within(inlet, sql, limit=320):
    inlet.arguments = [f"--memory-limit={limit}m"]
    rows, memory = peak_memory(inlet, inlet.start(sql))
    assert memory <= limit
    return [tuple(row.values()) for row in rows]


def deliver(inlet, files, rows, width):
    """Files that are all one file on disk, with rows of about `width` bytes that do not compress."""
    (inlet.home / "in").mkdir()
    (inlet.home / "in/0.csv").write_text("".join(f"{n},{os.urandom(width // 2).hex()}\n" for n in range(rows)))
    for n in range(1, files):
        os.link(inlet.home / "in/0.csv", inlet.home / f"in/{n}.csv")


COPY = "COPY INTO t BY POSITION FROM 'in' FILEFORMAT = CSV"


def test_a_slow_store_holds_the_load_back(inlet, proxy, bucket):
    deliver(inlet, 16, 8000, 4000)
    inlet.run(f"CREATE TABLE t (n INT, text STRING) LOCATION 's3://{bucket}/t'")
    proxy.intercept = lambda request: proxy.requests.clear() or time.sleep(1 if "partNumber" in request.target else 0)
    assert within(inlet, COPY)[0][0] == 16 * 8000


def test_many_partitions_get_few_files_each(inlet):
    deliver(inlet, 100, 2000, 2000)
    inlet.run("CREATE TABLE t (n INT, text STRING) PARTITIONED BY (n) LOCATION 't'")
    assert within(inlet, COPY)[0][0] == 200_000
    files = DeltaTable(inlet.home / "t").file_uris()
    assert len(files) <= 2 * 2000
    counts = "SELECT count(*) AS c, count(DISTINCT text) AS d FROM read_parquet(?, hive_partitioning = 1) GROUP BY n"
    assert duckdb.execute(f"SELECT c, d, count(*) FROM ({counts}) GROUP BY ALL", [files]).fetchall() == [(100, 1, 2000)]


def test_sorts_and_joins_spill(inlet):
    deliver(inlet, 40, 20_000, 500)
    files = "read_files('in', schema => 'n INT, text STRING', header => false)"
    rows = f"(SELECT concat_ws(' ', n, _metadata.file_name) AS id, text FROM {files})"
    ranked = (
        f"SELECT max(rank), max(length(text)) FROM (SELECT text, row_number() OVER (ORDER BY text) AS rank FROM {rows})"
    )
    joined = f"SELECT count(*) FROM {rows} a JOIN {rows} b ON a.id = b.id AND a.text >= b.text"
    assert within(inlet, ranked, 512) == [(800_000, 500)]
    assert within(inlet, joined, 512) == [(800_000,)]


def test_a_long_chain_of_windows_ends(inlet):
    step = "c{1} AS (SELECT * FROM c{0} QUALIFY row_number() OVER (PARTITION BY id ORDER BY id) = 1)"
    steps = ", ".join(step.format(n, n + 1) for n in range(135))
    assert inlet.rows(f"WITH c0 AS (SELECT id FROM range(5)), {steps} SELECT count(*) FROM c135") == [(5,)]
