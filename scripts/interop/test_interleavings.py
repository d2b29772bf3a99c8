"""Something happens at one exact request of a statement."""

import signal
import time
from dataclasses import replace

import pytest

FORMATS = {"delta": "00001.json", "iceberg": "v2.metadata.json"}


def once_before(proxy, part, action):
    """Runs `action` when the first PUT whose target holds `part` arrives, and before it takes effect."""
    pending = [action]

    def intercept(request):
        if request.method == "PUT" and part in request.target and pending:
            pending.pop()()

    proxy.intercept = intercept


def keys(minio, bucket):
    return [file["Key"] for file in minio.client.list_objects_v2(Bucket=bucket).get("Contents", [])]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("moment", ["rows", "commit"])
@pytest.mark.parametrize("has_successor", [False, True])
def test_an_insert_does_not_outlive_its_table(inlet, proxy, minio, bucket, kind, moment, has_successor):
    table = f"{kind}.`s3://{bucket}/t`"

    def drop():
        for key in keys(minio, bucket):
            minio.client.delete_object(Bucket=bucket, Key=key)
        if has_successor:
            replace(inlet).run(f"CREATE TABLE {table} (n INT)")

    inlet.run(f"CREATE TABLE {table} (n INT)")
    once_before(proxy, "/part-" if moment == "rows" else FORMATS[kind], drop)
    assert "TABLE_DROPPED" in inlet.error(f"INSERT INTO {table} VALUES (1)")
    assert [key for key in keys(minio, bucket) if "/part-" in key or key.endswith(FORMATS[kind])] == []
    if has_successor:
        assert inlet.rows(f"INSERT INTO {table} VALUES (2); SELECT n FROM {table}") == [(1, 1), (2,)]


@pytest.mark.parametrize("kind", FORMATS)
def test_an_insert_does_not_land_in_a_table_that_is_kept_for_undrop(inlet, proxy, minio, bucket, kind):
    inlet.run(f"CREATE TABLE t (n INT) USING {kind} LOCATION 's3://{bucket}/t'")
    once_before(proxy, "/part-", lambda: replace(inlet).run("DROP TABLE t"))
    assert "TABLE_DROPPED" in inlet.error("INSERT INTO t VALUES (1)")
    assert [key for key in keys(minio, bucket) if "/part-" in key] == []
    assert inlet.rows("UNDROP TABLE t; INSERT INTO t VALUES (2); SELECT n FROM t") == [(1, 1), (2,)]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(("partition", "rows", "attempts"), [(2, [(1, 11), (2, 2)], 1), (1, [(1, 11), (1, 12)], 2)])
def test_an_update_runs_again_only_for_an_append_that_it_would_change(
    inlet, proxy, bucket, kind, partition, rows, attempts
):
    table = f"{kind}.`s3://{bucket}/t`"
    inlet.run(f"CREATE TABLE {table} PARTITIONED BY (p) AS SELECT 1 AS p, 1 AS n")
    once_before(proxy, "/part-", lambda: replace(inlet).run(f"INSERT INTO {table} VALUES ({partition}, 2)"))
    inlet.run(f"UPDATE {table} SET n = n + 10 WHERE p = 1")
    discarded = [request for request in proxy.requests if request.method == "DELETE" and "/part-" in request.target]
    discarded += [request for request in proxy.requests if request.method == "POST" and b"/part-" in request.body]
    assert 1 + len(discarded) == attempts
    assert inlet.rows(f"SELECT p, n FROM {table} ORDER BY p, n") == rows


@pytest.mark.parametrize(("rest", "code"), [("", 0), ("; INSERT INTO t VALUES (2)", 130)])
def test_ctrl_c_lets_a_commit_end(inlet, proxy, bucket, rest, code):
    def interrupt():
        writer.send_signal(signal.SIGINT)
        time.sleep(0.5)

    inlet.run(f"CREATE TABLE t (n INT) LOCATION 's3://{bucket}/t'")
    once_before(proxy, FORMATS["delta"], interrupt)
    inlet.finish(writer := inlet.start(f"INSERT INTO t VALUES (1){rest}"), code)
    assert [message["retryable"] for message in inlet.messages] == [False] * (code > 0)
    assert inlet.rows("SELECT n FROM t") == [(1,)]


def test_ctrl_c_stops_a_join_that_finds_nothing(inlet):
    process = inlet.start("SELECT 1; SELECT count(*) FROM range(3000000) a JOIN range(3000000) b ON a.id * b.id = -1")
    process.stdout.readline()
    time.sleep(2)
    process.send_signal(signal.SIGINT)
    inlet.finish(process, code=130)
    assert [(message["class"], message["retryable"]) for message in inlet.messages] == [("STATEMENT_CANCELLED", True)]
