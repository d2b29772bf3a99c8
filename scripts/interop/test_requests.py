"""What _object_metadata costs, counted between the shell and MinIO."""

import re
from collections import Counter

import pytest
from web import Reply

FILES = 6


@pytest.fixture
def source(minio, bucket):
    for n in range(FILES):
        labels = {"Metadata": {"n": str(n)}, "Tagging": f"n={n}"}
        minio.client.put_object(Bucket=bucket, Key=f"in/{n}.csv", Body=b"123456789\n" * 4, **labels)
    return f"read_files('s3://{bucket}/in/', format => 'csv', schema => 'n INT')"


def counted(proxy):
    """The requests for files, by kind."""
    of_files = [request for request in proxy.requests if ".csv" in request.target]
    return Counter("tags" if "?tagging" in request.target else request.method for request in of_files)


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize(
    "columns, tags",
    [
        ("_metadata", 0),
        ("_object_metadata.etag", 0),
        ("_object_metadata.mime_type, _object_metadata.user_metadata:n, _object_metadata.system_metadata", 0),
        ("_object_metadata.tags", FILES),
        ("_object_metadata", FILES),
    ],
)
def test_only_tags_cost_a_request_when_data_is_read(inlet, proxy, source, columns, tags, blocks):
    inlet.settings["inlet.read.blockSize"] = str(48 // blocks)
    assert len(inlet.run(f"SELECT n AS value, {columns} FROM {source}")) == 4 * FILES
    assert counted(proxy) == Counter(GET=FILES * blocks, tags=tags)


@pytest.mark.parametrize(
    "condition, expected",
    [
        ("_metadata.file_name = '2.csv'", Counter(GET=1)),
        ("_object_metadata.user_metadata:n::INT = 2", Counter(HEAD=FILES, GET=1)),
        ("_object_metadata.tags:n::INT = 2", Counter(tags=FILES, GET=1)),
        ("_object_metadata.tags:n::INT = 2 AND _metadata.file_name < '3'", Counter(tags=3, GET=1)),
    ],
)
def test_a_filter_drops_files_before_their_data_is_read(inlet, proxy, source, condition, expected):
    query = f"SELECT DISTINCT _object_metadata.user_metadata:n::INT FROM {source} WHERE {condition}"
    assert inlet.rows(query) == [(2,)]
    assert counted(proxy) == expected
    metrics = dict(re.findall(r"(\w+)=(\d+)", inlet.run(f"EXPLAIN ANALYZE {query}")[0]["plan"]))
    shown = [int(metrics[name]) for name in ["files_pruned", "data_requests", "metadata_requests", "tag_requests"]]
    assert shown == [FILES - 1, expected["GET"], expected["HEAD"], expected["tags"]]


def test_a_limit_stops_the_requests(inlet, proxy, minio, bucket, source):
    for n in range(FILES, 100):
        minio.client.put_object(Bucket=bucket, Key=f"in/{n}.csv", Body=b"1\n")
    assert len(inlet.run(f"SELECT *, _object_metadata FROM {source} LIMIT 1")) == 1
    assert max(counted(proxy).values()) <= FILES


def test_a_load_asks_nothing_about_files_that_it_has(inlet, proxy, bucket, source):
    copy = f"""COPY INTO t FROM (SELECT _c0, _object_metadata AS m FROM 's3://{bucket}/in/') FILEFORMAT = CSV
               COPY_OPTIONS ('mergeSchema' = 'true')"""
    inlet.run(f"CREATE TABLE t; {copy}")
    assert counted(proxy)["tags"] == FILES and counted(proxy)["HEAD"] == 0
    proxy.requests.clear()
    assert inlet.rows(copy) == [(0, 0, 0, 0, FILES, 0)]
    assert counted(proxy) == Counter()


def test_denied_tags_are_null_and_counted(inlet, minio, bucket, source):
    minio.add_user(bucket, "no-tags-secret", bucket, ["s3:ListBucket", "s3:GetObject"])
    inlet.settings |= {"fs.s3a.access.key": bucket, "fs.s3a.secret.key": "no-tags-secret"}
    assert inlet.rows(f"SELECT count(*), count(_object_metadata.tags) FROM {source}") == [(4 * FILES, 0)]
    [notice] = inlet.messages
    assert notice["class"] == "TAGS_NOT_READ" and f": {FILES}." in notice["message"]


def test_a_load_that_filters_on_tags_comes_back_to_a_file_whose_tags_were_denied(inlet, proxy, bucket, source):
    inlet.run("CREATE TABLE t (_c0 INT)")
    copy = f"""COPY INTO t FROM (SELECT * FROM 's3://{bucket}/in' WHERE nvl(_object_metadata.tags:n::INT, 0) < 3)
               FILEFORMAT = CSV"""
    proxy.intercept = lambda request: Reply(403) if request.target.endswith("1.csv?tagging") else None
    assert inlet.run(copy)[0]["num_loaded_files"] == 2
    proxy.intercept = lambda request: None
    assert inlet.run(copy)[0]["num_loaded_files"] == 1


def test_a_throttled_tag_request_is_retried(inlet, proxy, source):
    throttles = [Reply(503), Reply(429)]
    proxy.intercept = lambda request: (
        throttles.pop() if request.target.endswith("0.csv?tagging") and throttles else None
    )
    assert inlet.rows(f"SELECT count(_object_metadata.tags) FROM {source}") == [(4 * FILES,)]
    assert counted(proxy)["tags"] == FILES + 2


@pytest.mark.parametrize("moment", ["bytes=32-", "?tagging"])
def test_an_object_replaced_during_a_read_fails_it(inlet, proxy, minio, bucket, source, moment):
    def replace(request):
        if "3.csv" in request.target and moment in request.target + request.headers.get("range", ""):
            minio.client.put_object(Bucket=bucket, Key="in/3.csv", Body=b"987654321\n" * 4, Tagging="n=new")

    proxy.intercept, inlet.settings["inlet.read.blockSize"] = replace, "16"
    assert inlet.error(f"SELECT *, _object_metadata.tags FROM {source}").startswith("[FILE_CHANGED_DURING_READ]")


def test_metadata_that_is_not_ascii_is_kept(inlet, proxy, source):
    def label(request):
        reply = proxy.forward(request)
        reply.headers["x-amz-meta-city"] = "Zürich 東京".encode().decode("latin-1")
        return reply

    proxy.intercept = label
    assert inlet.rows(f"SELECT DISTINCT _object_metadata.user_metadata:city::STRING FROM {source}") == [
        ("Zürich 東京",)
    ]
