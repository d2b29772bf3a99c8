"""Spark Connect with wrong tokens, lost connections, and programs that fail."""

import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import grpc
import pytest
from conftest import running
from connect import Connect, Relay, session
from pyspark import errors
from pyspark.sql import functions as F
from pyspark.sql.connect import proto
from pyspark.sql.connect.proto.base_pb2_grpc import SparkConnectServiceStub
from test_connect_writes import location, read


@pytest.fixture
def server(inlet):
    with running(Connect(inlet)) as server:
        yield server


@pytest.mark.parametrize("token", ["", "/;token=not-the-token-of-this-server"], ids=["none", "wrong"])
def test_a_client_without_the_token_runs_nothing(server, token):
    with session(f"sc://localhost:{server.port}{token}") as stranger:
        with pytest.raises(errors.PySparkException, match="UNAUTHENTICATED"):
            stranger.sql("CREATE TABLE t (id INT)")
    with session(server.url) as spark:
        assert spark.catalog.listTables() == []


def test_the_server_refuses_to_listen_beyond_loopback_without_tls(inlet):
    # The port is taken, so a server that tried to listen first would fail with another class.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process = inlet.launch("serve", "--host=0.0.0.0", f"--port={taken.getsockname()[1]}")
        assert inlet.finish(process, code=1) == []
    assert inlet.messages[-1]["class"] == "SERVER_UNPROTECTED"


def test_a_server_with_a_certificate_speaks_only_tls(inlet, tmp_path):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    extensions = " -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    subprocess.run((request + extensions).split(), cwd=tmp_path, check=True, capture_output=True)
    with running(Connect(inlet, "--tls-cert=cert.pem", "--tls-key=key.pem")) as server:
        # gRPC reads its authorities once in a process.
        program = "from pyspark.sql import SparkSession as S; print(S.builder.getOrCreate().range(7).count())"
        (tmp_path / "count.py").write_text(program)
        environment = {"SPARK_REMOTE": server.url, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(tmp_path / "cert.pem")}
        assert subprocess.check_output([sys.executable, tmp_path / "count.py"], env=environment, timeout=60) == b"7\n"
        with grpc.insecure_channel(f"127.0.0.1:{server.port}", [("grpc.enable_http_proxy", 0)]) as plain:
            with pytest.raises(grpc.RpcError) as failure:
                SparkConnectServiceStub(plain).Config(proto.ConfigRequest(), timeout=10)
        assert failure.value.code() == grpc.StatusCode.UNAVAILABLE


def test_an_append_whose_reply_is_lost_commits_once(server):
    with running(Relay(server)) as relay, session(relay.url) as spark:
        spark.range(1).write.saveAsTable("t")
        relay.cut_at = spark.session_id.encode()
        spark.range(1, 3).write.insertInto("t")
        assert len(relay.connections) == 2
        assert read("delta", location(spark)) == ([(0,), (1,), (2,)], 2)


def test_an_append_that_loses_its_connection_midway_commits_once(minio, bucket, proxy, server):
    def cut_at_the_first_upload(request):
        if request.method == "PUT" and not was_cut.is_set():
            was_cut.set()
            relay.cut()

    was_cut = threading.Event()
    with running(Relay(server)) as relay, session(relay.url) as spark:
        spark.range(1).write.save(f"s3://{bucket}/t", "delta")
        proxy.requests.clear()
        proxy.intercept = cut_at_the_first_upload
        spark.range(1, 3).write.save(f"s3://{bucket}/t", "delta", "append")
        assert len(relay.connections) == 2
        assert spark.read.load(f"s3://{bucket}/t", "delta").count() == 3
    uploads = [request.target.rpartition(".")[2] for request in proxy.requests if request.method == "PUT"]
    assert uploads == ["parquet", "json"]
    log = minio.client.list_objects_v2(Bucket=bucket, Prefix="t/_delta_log/0")["Contents"]
    assert [item["Key"] for item in log] == [f"t/_delta_log/{version:020}.json" for version in range(2)]


def test_an_interrupted_write_commits_nothing_and_the_session_goes_on(spark):
    spark.range(1).write.saveAsTable("t")
    endless = spark.range(10**15).where("hash(id) = 0 AND id % 7 = 1")
    writing = ThreadPoolExecutor(1).submit(endless.write.insertInto, "t")
    assert not wait([writing], timeout=0.5).done
    deadline = time.monotonic() + 30
    while not (interrupted := spark.interruptAll()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(interrupted) == 1
    with pytest.raises(errors.PySparkException, match="CANCEL"):
        writing.result(30)
    assert read("delta", location(spark)) == ([(0,)], 1)


def test_sessions_share_tables_and_nothing_else(server):
    with session(server.url) as one, session(server.url) as other:
        one.sql("CREATE SCHEMA s")
        one.sql("USE s")
        one.conf.set("job.day", "monday")
        one.range(2).createTempView("v")
        one.table("v").write.saveAsTable("t")
        assert [spark.conf.get("job.day", None) for spark in (one, other)] == ["monday", None]
        assert [spark.catalog.currentDatabase() for spark in (one, other)] == ["s", "default"]
        assert [spark.catalog.tableExists("v") for spark in (one, other)] == [True, False]
        assert other.table("s.t").count() == 2


@pytest.fixture
def deep_recursion():
    """The client walks a plan by recursion."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(limit)


def test_a_long_chain_of_steps_runs_and_one_over_the_limit_is_refused(spark, deep_recursion):
    frame = spark.range(2)
    for _ in range(500):
        frame = frame.withColumn("id", F.col("id") + 1)
    assert sorted(row.id for row in frame.collect()) == [500, 501]
    for _ in range(1501):
        frame = frame.limit(2)
    with pytest.raises(errors.AnalysisException, match="EXCEED_LIMIT_LENGTH.*2000 steps"):
        frame.collect()
    assert spark.range(2).count() == 2


@pytest.mark.parametrize(
    ("sql", "exception", "condition", "state"),
    [
        ("SELECT 1 +* 2 FROM", errors.ParseException, "PARSE_SYNTAX_ERROR", "42601"),
        ("SELECT * FROM absent", errors.AnalysisException, "TABLE_OR_VIEW_NOT_FOUND", "42P01"),
        ("SELECT di FROM range(1)", errors.AnalysisException, "UNRESOLVED_COLUMN.WITH_SUGGESTION", "42703"),
        ("SELECT 1 / id FROM range(1)", errors.ArithmeticException, "DIVIDE_BY_ZERO", "22012"),
        ("SELECT int('x' || id) FROM range(1)", errors.NumberFormatException, "CAST_INVALID_INPUT", "22018"),
        ("SELECT array(1)[5]", errors.ArrayIndexOutOfBoundsException, "INVALID_ARRAY_INDEX", "22003"),
        ("SELECT raise_error(repeat('é', 9000))", errors.SparkRuntimeException, "USER_RAISED_EXCEPTION", "P0001"),
    ],
)
def test_an_error_is_sparks_exception_with_the_class_that_the_shell_gives(
    spark, inlet, sql, exception, condition, state
):
    with pytest.raises(exception) as failure:
        spark.sql(sql).collect()
    assert (failure.value.getCondition(), failure.value.getSqlState()) == (condition, state)
    assert inlet.error(sql).startswith(f"[{condition}]")


class OneRow:
    def eval(self):
        yield (1,)


UNSUPPORTED = {
    "TableFunction": lambda frame: F.udtf(OneRow, returnType="id LONG")().collect(),
    "bucketBy": lambda frame: frame.write.bucketBy(2, "id").saveAsTable("t"),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_a_missing_feature_is_refused_by_name(spark, name):
    with pytest.raises(errors.PySparkException, match=name) as failure:
        UNSUPPORTED[name](spark.range(1))
    assert failure.value.getCondition().startswith("UNSUPPORTED_FEATURE")
    assert spark.catalog.listTables() == []
