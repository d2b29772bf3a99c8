"""Real faults."""

import random
import signal
import time

import duckdb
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


def test_a_write_that_finds_no_room_changes_nothing(inlet):
    deliver(inlet, [0], rows=50_000)
    inlet.run("CREATE TABLE t (n BIGINT) LOCATION 't'")
    before = [file for file in inlet.home.rglob("*") if file.is_file()]
    inlet.finish(inlet.start(COPY, "sh", "-c", 'trap "" XFSZ; ulimit -f 128; exec "$@"', "sh"), code=1)
    assert inlet.messages[-1]["class"] == "STORAGE_FULL" and "/t/part-" in inlet.messages[-1]["file"]
    assert [file for file in inlet.home.rglob("*") if file.is_file()] == before
    inlet.run(COPY)
    assert numbers(inlet) == list(range(50_000))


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
