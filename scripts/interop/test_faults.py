"""Real faults."""

import random
import re
import select
import shutil
import signal
import socket
import socketserver
import struct
import threading
import time
from pathlib import Path

import duckdb
import pytest
from deltalake import DeltaTable
from web import Reply

ROWS = 50
COPY = "COPY INTO delta.`t` BY POSITION FROM 'in' FILEFORMAT = CSV"


def deliver(inlet, files, rows=ROWS):
    (inlet.home / "in").mkdir(exist_ok=True)
    for n in files:
        (inlet.home / "arriving").write_text("".join(f"{n * rows + row}\n" for row in range(rows)))
        (inlet.home / "arriving").rename(inlet.home / f"in/{n}.csv")


def numbers(inlet):
    """The table's rows, as other engines read them."""
    files = DeltaTable(inlet.home / "t").file_uris()
    return [n for (n,) in duckdb.read_parquet(files).order("n").fetchall()] if files else []


def test_racing_loaders_that_get_killed_leave_every_row_once(inlet):
    chance, killed = random.Random(1), 0
    inlet.run("CREATE TABLE t (n BIGINT) LOCATION 't' TBLPROPERTIES (delta.logRetentionDuration = 'interval 0 days')")
    deliver(inlet, [0])
    started = time.monotonic()
    inlet.run(COPY)
    # Kills are spread over the time that four loaders take, however fast the machine is.
    span = 4 * (time.monotonic() - started)
    for turn in range(30):
        loaders = []
        for n in range(4):
            deliver(inlet, [1 + turn * 4 + n])
            loaders.append(inlet.start(COPY))
        for victim in chance.sample(loaders, 3):
            time.sleep(chance.uniform(0, span / 4))
            victim.kill()
        for loader in loaders:
            _, messages = loader.communicate()
            assert loader.returncode in (0, -signal.SIGKILL), messages
            killed += loader.returncode != 0
        if turn % 10 == 5:
            table = DeltaTable(inlet.home / "t")
            assert table.optimize.compact()["numFilesRemoved"] > 1
            assert table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
            table.create_checkpoint()
            table.cleanup_metadata()
    inlet.run(COPY)
    assert killed > 10 and not (inlet.home / f"t/_delta_log/{1:020}.json").exists()
    assert numbers(inlet) == list(range(121 * ROWS))


def test_a_restore_by_another_engine_stops_the_load(inlet):
    deliver(inlet, [0])
    inlet.run(f"CREATE TABLE t (n BIGINT) LOCATION 't'; {COPY}")
    DeltaTable(inlet.home / "t").restore(0)
    assert inlet.error(COPY).startswith("[COPY_INTO_RECORD_UNTRUSTED]")
    inlet.run(f"{COPY} COPY_OPTIONS ('force' = 'true'); {COPY}")
    assert numbers(inlet) == list(range(ROWS))


def test_a_commit_that_lands_and_reports_failure_is_recognised(inlet, proxy, bucket):
    def lose_the_reply(request):
        if request.method == "PUT" and request.target.endswith("1.json") and proxy.forward(request).status == 200:
            return Reply(500)

    deliver(inlet, [0])
    inlet.run(f"CREATE TABLE t (n BIGINT) LOCATION 's3://{bucket}/t'")
    proxy.intercept = lose_the_reply
    assert inlet.rows(f"{COPY.replace('delta.`t`', 't')}; SELECT count(*) FROM t") == [
        (ROWS, ROWS, 0, 1, 0, 0),
        (ROWS,),
    ]


def test_a_commit_whose_connection_is_reset_is_sent_again(inlet, minio, bucket):
    resets = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", minio.port)) as server:
                other = {server: self.request, self.request: server}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    if re.match(rb"PUT \S*1\.json ", data) and not resets:
                        resets.append(data)
                        self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                        return self.request.close()
                    other[ready].sendall(data)

    inlet.run(f"CREATE TABLE t (n BIGINT) LOCATION 's3://{bucket}/t'")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        inlet.settings["fs.s3a.endpoint"] = f"http://127.0.0.1:{relay.server_address[1]}"
        rows = inlet.rows("INSERT INTO t VALUES (1); SELECT count(*) FROM t")
        relay.shutdown()
    assert resets and rows[-1] == (1,)


def test_a_write_that_finds_no_room_changes_nothing(inlet):
    deliver(inlet, [0])
    inlet.run("CREATE TABLE t (n BIGINT) LOCATION 't'")
    before = [file for file in inlet.home.rglob("*") if file.is_file()]
    inlet.finish(inlet.start(COPY, "sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh"), code=1)
    assert inlet.messages[-1]["class"] == "STORAGE_FULL" and "/t/part-" in inlet.messages[-1]["file"]
    assert [file for file in inlet.home.rglob("*") if file.is_file()] == before
    inlet.run(COPY)
    assert numbers(inlet) == list(range(ROWS))


def test_ctrl_c_leaves_the_table_as_it_was(inlet, proxy, minio, bucket):
    def interrupt(request):
        if request.target.endswith("1.csv"):
            loader.send_signal(signal.SIGINT)
            loader.wait()

    for n in range(2):
        minio.client.put_object(Bucket=bucket, Key=f"in/{n}.csv", Body=b"1\n")
    inlet.run("CREATE TABLE t (n BIGINT) LOCATION 't'")
    proxy.intercept = interrupt
    inlet.finish(loader := inlet.start(COPY.replace("'in'", f"'s3://{bucket}/in'")), code=130)
    assert [file.name for file in (inlet.home / "t").rglob("*")] == ["_delta_log", f"{0:020}.json"]


def test_thirty_two_loaders_all_finish(inlet):
    inlet.run("CREATE TABLE t (n BIGINT) LOCATION 't'")
    deliver(inlet, range(64))
    # Each has a file of its own, and one that others want too.
    loaders = [inlet.start(f"{COPY} FILES = ('{n}.csv', '{32 + n % 8}.csv')") for n in range(32)]
    assert sum(inlet.finish(loader)[0]["num_loaded_files"] for loader in loaders) == 40
    assert numbers(inlet) == list(range(40 * ROWS))


@pytest.mark.parametrize("moment", ["/in/3.csv", "/part-", "/segment-", "1.json"])
def test_a_store_that_restarts_during_a_load(inlet, proxy, minio, bucket, moment):
    restarts, first = [], threading.Lock()

    def restart(request):
        if moment in request.target and (request.method == "PUT" or "/in/" in moment) and first.acquire(blocking=False):
            # The request takes effect, and the server dies before it answers.
            proxy.forward(request)
            minio.stop()
            restarts.append(threading.Timer(0.5, minio.start))
            restarts[0].start()
            raise ConnectionError

    for n in range(8):
        minio.client.put_object(Bucket=bucket, Key=f"in/{n}.csv", Body=f"{n}\n".encode())
    inlet.run(f"CREATE TABLE t (n BIGINT) LOCATION 's3://{bucket}/t'")
    proxy.intercept = restart
    copy = f"COPY INTO t BY POSITION FROM 's3://{bucket}/in' FILEFORMAT = CSV"
    try:
        loaded = inlet.rows(copy)
    finally:
        restarts[0].join()
    assert loaded == [(8, 8, 0, 8, 0, 0)]
    assert inlet.rows(f"{copy}; SELECT count(*), sum(n) FROM t") == [(0, 0, 0, 0, 8, 0), (8, 28)]


@pytest.mark.parametrize("table_format", ["delta", "iceberg"])
def test_a_store_that_ignores_conditional_writes_is_refused(inlet, proxy, minio, bucket, table_format):
    def overwrite(request):
        if request.headers.get("if-none-match"):
            stored = minio.client.put_object(Bucket=bucket, Key=request.target.split("/", 2)[2], Body=request.body)
            return Reply(200, headers={"etag": stored["ETag"]})

    inlet.run(f"CREATE TABLE t (n BIGINT) USING {table_format} LOCATION 's3://{bucket}/t'")
    proxy.intercept = overwrite
    assert inlet.error("INSERT INTO t VALUES (1)").startswith("[CONDITIONAL_WRITES_IGNORED]")
    assert inlet.rows("SELECT count(*) FROM t") == [(0,)]


def finished_calls(trace):
    """The system calls that succeeded, in the order in which they returned."""
    unfinished = {}
    for thread, call in (line.split(maxsplit=1) for line in trace.splitlines()):
        if call.endswith("<unfinished ...>"):
            unfinished[thread] = call
        elif not re.search(r"= -1 ", call):
            yield unfinished.pop(thread) + call if call.startswith("<...") else call


@pytest.mark.parametrize("table_format,commit", [("delta", "1.json"), ("iceberg", "v2.metadata.json")])
def test_all_is_on_the_disk_before_it_is_named(inlet, table_format, commit):
    inlet.run(f"CREATE TABLE t (n BIGINT, part INT) USING {table_format} PARTITIONED BY (part) LOCATION 't'")
    (inlet.home / "in.csv").write_text("1,1\n2,2\n")
    calls = "trace=fsync,rename,renameat,renameat2,mkdir,mkdirat,write,pwrite64,writev,pwritev,pwritev2"
    strace = [shutil.which("strace"), "-f", "-y", "-qq", "-s", "0", "-e", calls, "-o", "trace"]
    inlet.finish(inlet.start("COPY INTO t BY POSITION FROM 'in.csv' FILEFORMAT = CSV", *strace))

    unsynced, named, is_committed = set(), [], False
    for call in finished_calls((inlet.home / "trace").read_text()):
        paths, opened = re.findall(r'"(/[^"]+)"', call), re.match(r"\w+\(\d+<([^>]*)>", call)
        if call.startswith("write(1<"):
            assert is_committed and not unsynced
            break
        elif call.startswith("fsync"):
            unsynced.discard(opened[1])
        elif opened and opened[1].startswith(f"{inlet.home}/t/"):
            unsynced.add(opened[1])
        elif call.startswith(("rename", "mkdir")):
            assert paths[0] not in unsynced
            if paths[-1].endswith(commit):
                assert not unsynced
                assert sum("/part-" in name for name in named) == 2 and any("/segment-" in name for name in named)
                is_committed = True
            named.append(paths[-1])
            unsynced.add(str(Path(paths[-1]).parent))
    else:
        pytest.fail("no result was printed")
