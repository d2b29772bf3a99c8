"""What S3 asks of a client besides reading and writing."""

import json
import signal
import threading
import time

import aws
import pytest
from conftest import running
from gcs import failure
from servers import Minio, free_port
from web import Reply, once

BIG = "SELECT sha2(string(id), 256) AS hash, {} AS ratio FROM range(700000)"


@pytest.fixture
def read(minio, bucket):
    minio.client.put_object(Bucket=bucket, Key="in/a.csv", Body=b"1\n")
    return f"SELECT * FROM csv.`s3://{bucket}/in`"


@pytest.mark.parametrize(
    ("name", "url", "region", "settings"),
    [
        ("plain", "http://plain.s3.eu-west-1.amazonaws.com", "eu-west-1", {}),
        ("plain", "http://plain.s3.eu-west-1.amazonaws.com", "eu-west-1", {"endpoint": "s3.amazonaws.com"}),
        ("plain", "http://s3.eu-west-1.amazonaws.com/plain", "eu-west-1", {"path.style.access": "true"}),
        ("a.b.c", "http://s3.ap-south-1.amazonaws.com/a.b.c", "ap-south-1", {"endpoint.region": "us-west-2"}),
        ("cn", "http://cn.s3.cn-northwest-1.amazonaws.com.cn", "cn-northwest-1", {"endpoint.region": "cn-north-1"}),
        (
            "d--apne1-az4--x-s3",
            "http://d--apne1-az4--x-s3.s3express-apne1-az4.ap-northeast-1.amazonaws.com",
            "ap-northeast-1",
            {},
        ),
        ("own", "http://own.store.invalid", "us-east-1", {"endpoint": "store.invalid", "path.style.access": "false"}),
    ],
)
def test_a_bucket_is_found_at_its_own_host(inlet, name, url, region, settings):
    """Every request goes to a proxy on loopback, so none reaches those hosts."""
    with running(aws.AwsHosts(name, url, region)) as hosts:
        inlet.environment = {"AWS_PROXY_URL": hosts.endpoint, "HTTP_PROXY": hosts.endpoint}
        own = {"access.key": aws.KEY, "secret.key": aws.SECRET, "connection.ssl.enabled": "false"} | settings
        inlet.settings = {f"fs.s3a.{key}": value for key, value in own.items()}
        inserts = "".join(f"INSERT INTO t VALUES ({n}, 'a b+{n}');" for n in range(1, 4))
        inlet.run(f"""CREATE TABLE t (n INT, p STRING) PARTITIONED BY (p) LOCATION 's3://{name}/t'
                      TBLPROPERTIES (delta.checkpointInterval = 2); {inserts}""")
        assert inlet.rows("SELECT sum(n), max(p) FROM t") == [(6, "a b+3")]
        assert sum(not request.target.startswith(url) for request in hosts.requests) <= 2


def test_a_server_in_another_region_is_signed_for(inlet, tmp_path_factory):
    with running(Minio(tmp_path_factory.mktemp("minio"), region="eu-west-1")) as server:
        server.client.create_bucket(Bucket="far", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
        inlet.settings = server.settings() | {"fs.s3a.endpoint.region": "us-west-2"}
        assert inlet.rows("CREATE TABLE t LOCATION 's3://far/t' AS SELECT 1 AS n; SELECT * FROM t")[-1] == (1,)


@pytest.mark.parametrize("profile", ["endpoint_url = {}", "services = own\n[services own]\ns3 =\n  endpoint_url = {}"])
def test_a_profile_gives_the_endpoint(inlet, minio, read, profile):
    (inlet.home / ".aws").mkdir()
    (inlet.home / ".aws/config").write_text(f"[profile work]\n{profile.format(minio.endpoint)}\n")
    del inlet.settings["fs.s3a.endpoint"]
    inlet.environment = {"AWS_PROFILE": "work"}
    assert inlet.rows(read) == [("1",)]


def test_a_buckets_own_settings_beat_the_others(inlet, minio, bucket, read):
    own = {key.replace("s3a.", f"s3a.bucket.{bucket}."): value for key, value in minio.settings().items()}
    others = {"endpoint": "http://127.0.0.1:1", "access.key": "a", "secret.key": "b", "session.token": "c"}
    others |= {"bucket.other.proxy.host": "d", f"bucket.{bucket}.longer.endpoint": "http://127.0.0.1:1"}
    inlet.settings = {f"spark.hadoop.fs.s3a.{key}": value for key, value in others.items()} | own
    assert inlet.rows(read) == [("1",)]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("fs.s3a.encryption.algorithm", "CSE-KMS"),
        ("fs.s3a.encryption.key", "a-key-without-an-algorithm"),
        ("fs.s3a.endpiont", "http://127.0.0.1:1"),
        ("fs.s3.enableserversideencryption", "true"),
        ("fs.s3a.proxy.host", "127.0.0.1"),
        ("fs.s3a.aws.credentials.provider", "com.example.OwnProvider"),
        ("fs.s3a.create.storage.class", "glacier"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(inlet, proxy, read, key, value):
    inlet.settings[key] = value
    assert key in inlet.error(read) and not proxy.requests
    assert inlet.rows("SELECT 1") == [(1,)]


def test_a_setting_that_only_tunes_hadoop_gets_a_notice(inlet, read):
    assert inlet.rows(f"SET fs.s3a.connection.maximum = 200; {read}")[-1] == ("1",)
    assert [message["class"] for message in inlet.messages] == ["SETTING_HAS_NO_EFFECT"]


def test_new_objects_get_their_key_grants_and_class(inlet, proxy, minio, bucket):
    own = {"server-side-encryption-algorithm": "SSE-KMS", "encryption.key": minio.KMS_KEY}
    own |= {"acl.default": "BucketOwnerFullControl", "create.storage.class": "reduced_redundancy"}
    inlet.settings |= {f"fs.s3a.{key}": value for key, value in own.items()}
    inlet.run(f"CREATE TABLE t LOCATION 's3://{bucket}/t' AS {BIG.format(1)}")
    assert inlet.rows("SELECT count(DISTINCT hash) FROM t") == [(700000,)]
    keys = [item["Key"] for item in minio.client.list_objects_v2(Bucket=bucket)["Contents"]]
    stored = [minio.client.head_object(Bucket=bucket, Key=key) for key in keys]
    assert {(it["SSEKMSKeyId"], it["StorageClass"]) for it in stored} == {("arn:aws:kms:tables", "REDUCED_REDUNDANCY")}
    granted = [it.target for it in proxy.requests if it.headers.get("x-amz-acl") == "bucket-owner-full-control"]
    assert len(granted) >= len(keys) and any("?uploads" in target for target in granted)


def test_a_role_is_assumed(inlet, proxy, minio, bucket, read):
    minio.add_user(f"u{bucket}", "user-secret", bucket, ["s3:ListBucket", "s3:GetObject"])
    own = {"access.key": f"u{bucket}", "secret.key": "user-secret", "assumed.role.sts.endpoint": minio.endpoint}
    own["assumed.role.arn"] = "arn:aws:iam::000000000000:role/reader"
    inlet.settings |= {f"fs.s3a.{key}": value for key, value in own.items()}
    assert inlet.rows(read) == [("1",)]
    assert all("x-amz-security-token" in request.headers for request in proxy.requests)


def test_a_public_bucket_needs_no_credentials(inlet, minio, bucket, read):
    inlet.settings = {"fs.s3a.endpoint": minio.endpoint}
    assert "no AWS credentials" in inlet.error(read)
    grant = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    grant["Resource"] = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    minio.client.put_bucket_policy(Bucket=bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [grant]}))
    assert inlet.rows(read) == [("1",)]
    inlet.environment = {"AWS_ACCESS_KEY_ID": "of-another-account", "AWS_SECRET_ACCESS_KEY": "and-wrong"}
    inlet.settings["fs.s3a.aws.credentials.provider"] = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"
    assert inlet.rows(read) == [("1",)]


def test_the_requester_pays_only_when_told_to(inlet, proxy, read):
    proxy.intercept = lambda request: None if "x-amz-request-payer" in request.headers else failure(403, "AccessDenied")
    assert inlet.error(read).startswith("[PERMISSION_DENIED]")
    inlet.settings["fs.s3a.requester.pays.enabled"] = "true"
    assert inlet.rows(read.replace("*", "*, _object_metadata.tags")) == [("1", {})]


def test_keys_that_were_read_from_a_file_work(inlet, minio, read):
    inlet.settings = {"fs.s3a.endpoint": minio.endpoint}
    inlet.environment = {"AWS_ACCESS_KEY_ID": f"{minio.USER}\n", "AWS_SECRET_ACCESS_KEY": f"{minio.SECRET}\n"}
    assert inlet.rows(read) == [("1",)]
    inlet.environment["AWS_SESSION_TOKEN"] = "two\nlines"
    assert inlet.error(read).startswith("[INVALID_CREDENTIAL]")


def test_throttling_outlasts_any_count_of_retries(inlet, proxy, read):
    refusals = iter([failure(503, "SlowDown")] * 12)
    proxy.intercept = lambda request: next(refusals, None) if request.target.endswith(".csv") else None
    assert inlet.rows(read) == [("1",)] and next(refusals, None) is None


def test_a_page_that_echoes_the_request_is_not_shown(inlet, proxy, read):
    inlet.settings["fs.s3a.session.token"] = "a-session-token"
    for page in "<html>{}</html>", "<Error><Code>Denied</Code><Message>{}</Message></Error>":
        proxy.intercept = lambda request, page=page: Reply(403, page.format(request.headers).encode())
        error = inlet.error(read)
        assert error.startswith("[PERMISSION_DENIED]") and "a-session-token" not in error


def test_a_store_that_never_answers_is_named(inlet, read):
    inlet.settings["fs.s3a.endpoint"] = f"http://{(host := f'127.0.0.1:{free_port()}')}"
    assert f"no answer from {host}" in inlet.error(read)


@pytest.mark.parametrize(("table_format", "commit"), [("delta", "1.json"), ("iceberg", "v2.metadata.json")])
def test_a_commit_finds_out_what_became_of_it(inlet, proxy, bucket, table_format, commit):
    def is_commit(request):
        return request.method == "PUT" and request.target.endswith(commit)

    def insert(name, intercept):
        inlet.run(f"CREATE TABLE {name} (n INT) USING {table_format} LOCATION 's3://{bucket}/{name}'")
        proxy.intercept = intercept
        return inlet.start(f"INSERT INTO {name} VALUES (1)")

    inlet.finish(insert("conflicted", once(is_commit, failure(409, "ConditionalRequestConflict"))))

    def land_then_deny(request):
        if is_commit(request):
            return Reply(500 if proxy.forward(request).status == 200 else 403)

    inlet.finish(insert("denied", land_then_deny))

    held = []

    def hold(request):
        """The first write is not answered. With `is_away`, nothing after it is either."""
        if is_commit(request) and not held:
            held.append(request)
            time.sleep(3)
            return Reply(500)
        return Reply(403) if held and is_away else None

    inlet.environment["AWS_TIMEOUT"], is_away = "2s", False
    inlet.finish(insert("repeated", hold))
    assert proxy.forward(held.pop()).status == 412

    is_away = True
    inlet.finish(insert("unknown", hold), code=1)
    assert (inlet.messages[-1]["class"], inlet.messages[-1]["retryable"]) == ("COMMIT_STATE_UNKNOWN", False)
    proxy.intercept = lambda request: None
    assert proxy.forward(held.pop()).status == 200
    assert (
        inlet.rows("".join(f"SELECT * FROM {name};" for name in ["conflicted", "denied", "repeated", "unknown"]))
        == [(1,)] * 4
    )


@pytest.mark.parametrize("ending", ["error", "denied part", "interrupt", "interrupt with a stuck part"])
def test_no_upload_is_left_open(inlet, proxy, minio, bucket, ending):
    interrupted = threading.Lock()
    parts_on_their_way, early_aborts = [], []

    def spoil(request):
        if request.method == "DELETE" and parts_on_their_way:
            early_aborts.append(request)
        if "partNumber" not in request.target or ending == "error":
            return None
        if ending == "denied part":
            return failure(403, "AccessDenied")
        if not interrupted.acquire(blocking=False):
            return None
        writer.send_signal(signal.SIGINT)
        if ending == "interrupt":
            parts_on_their_way.append(request)
            time.sleep(1)
            return proxy.forward(parts_on_their_way.pop())
        writer.wait()
        return Reply(500)

    proxy.intercept = spoil
    inlet.settings["datafusion.execution.target_partitions"] = "1"
    inlet.arguments = ["--memory-limit=256m"]
    query = BIG.format("1 / (699999 - id)" if ending == "error" else 1)
    writer = inlet.start(f"CREATE TABLE t LOCATION 's3://{bucket}/t' AS {query}")
    inlet.finish(writer, code=130 if ending.startswith("interrupt") else 1)
    begun = [request.target.split("?")[0] for request in proxy.requests if "?uploads" in request.target]
    assert begun
    assert not early_aborts
    for key in (target.split("/", 2)[2] for target in begun):
        assert "Uploads" not in minio.client.list_multipart_uploads(Bucket=bucket, Prefix=key)
