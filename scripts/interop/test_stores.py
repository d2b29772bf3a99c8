"""One suite for every store."""

import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import pytest
from azure.storage.blob import ContentSettings


@dataclass
class Store:
    root: str
    # Takes a key, content, user metadata and tags.
    put: Callable
    has_tags: bool


def open_store(request, inlet, spelling):
    name = uuid.uuid4().hex
    if spelling.startswith("s3"):
        server = request.getfixturevalue("minio")
        server.client.create_bucket(Bucket=name)

        def put(key, content, metadata=None, tags=None):
            labels = {"Metadata": metadata or {}, "Tagging": urlencode(tags or {}, quote_via=quote)}
            server.client.put_object(Bucket=name, Key=key, Body=content, ContentType="text/csv", **labels)

    elif spelling.startswith("gs"):
        server = request.getfixturevalue("gcs")
        server.buckets[name] = {}

        def put(key, content, metadata=None, tags=None):
            headers = {f"x-goog-meta-{key}": value for key, value in (metadata or {}).items()}
            server.put(name, key, content, headers | {"content-type": "text/csv"})

    else:
        server = request.getfixturevalue("azurite")
        container = server.client.create_container(name)

        def put(key, content, metadata=None, tags=None):
            kind = ContentSettings(content_type="text/csv")
            container.upload_blob(key, content, overwrite=True, metadata=metadata, tags=tags, content_settings=kind)

    inlet.settings |= server.settings()
    return Store(spelling.format(name), put, spelling.startswith(("s3", "az", "https")))


STORES = ["s3://{}", "az://{}@account.blob.core.windows.net", "gs://{}"]
OTHER_SPELLINGS = [
    "s3a://{}",
    "s3n://{}",
    "https://account.blob.core.windows.net/{}",
    "az://{}@account.blob.core.chinacloudapi.cn",
    "abfs://{}@account.dfs.core.windows.net",
    "abfss://{}@account.dfs.core.chinacloudapi.cn",
    "wasb://{}@account.blob.core.windows.net",
    "wasbs://{}@account.blob.core.windows.net",
]


@pytest.fixture(params=STORES)
def store(request, inlet):
    return open_store(request, inlet, request.param)


@pytest.mark.parametrize("store", STORES + OTHER_SPELLINGS, indirect=True)
def test_object_metadata_is_read_and_stored(inlet, store):
    store.put("in/a.csv", b"1\n", {"batch": "7"}, {"env": "prod", "two words": "a+b = c"})
    store.put("in/b.csv", b"2\n")
    *_, labelled, bare = inlet.run(
        f"""CREATE TABLE t LOCATION '{store.root}/t';
        COPY INTO t FROM (SELECT *, _object_metadata FROM '{store.root}/in') FILEFORMAT = CSV
          COPY_OPTIONS ('mergeSchema' = 'true');
        SELECT _object_metadata.* FROM t ORDER BY _c0"""
    )
    assert (labelled["mime_type"], labelled["user_metadata"]) == ("text/csv", {"batch": "7"})
    assert labelled["tags"] == ({"env": "prod", "two words": "a+b = c"} if store.has_tags else {})
    assert labelled["etag"].strip('"') == labelled["system_metadata"]["ETag"].strip('"')
    assert (bare["user_metadata"], bare["tags"]) == ({}, {})


def test_system_metadata_is_the_same_however_it_is_fetched(inlet, store):
    store.put("a.csv", b"123456789\n" * 10)
    query = f"SELECT _object_metadata.system_metadata FROM csv.`{store.root}/a.csv`"
    [(whole,)] = inlet.rows(f"{query} LIMIT 1")
    assert whole["Content-Length"] == "100"
    assert inlet.rows(f"{query} WHERE _object_metadata.mime_type = 'text/csv' LIMIT 1") == [(whole,)]
    inlet.settings["inlet.read.blockSize"] = "16"
    assert inlet.rows(f"{query} LIMIT 1") == [(whole,)]


def test_odd_keys_load_once(inlet, store):
    names = sorted(["a+b.csv", "100%.csv", "%41.csv", "no#1.csv", "two words.csv", "é?&=.csv", "[x]{y}.csv"])
    for name in names:
        store.put(f"in put/{name}", b"1\n", tags={"k": "v"})
    inlet.run(f"CREATE TABLE t (name STRING, k STRING) PARTITIONED BY (name) LOCATION '{store.root}/t+ 1'")
    copy = f"""COPY INTO t FROM (SELECT _metadata.file_name AS name, _object_metadata.tags:k::STRING
               FROM '{store.root}/in put') FILEFORMAT = CSV"""
    assert [row["num_loaded_files"] for row in inlet.run(f"{copy}; {copy}")] == [len(names), 0]
    assert inlet.rows("SELECT * FROM t ORDER BY 1") == [(name, "v" if store.has_tags else None) for name in names]


def test_a_listing_runs_past_its_first_page(inlet, store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: store.put(f"in/{n:04}.csv", b"%d\n" % n), range(1005)))
    query = f"SELECT count(*), min(_c0) FROM csv.`{store.root}/in` WHERE _metadata.file_name >= '0995'"
    assert inlet.rows(query) == [(10, "1000")]


def test_a_large_file_is_uploaded_in_parts(inlet, store):
    rows = "SELECT id, repeat(sha2(string(id), 512), 1) || sha2(string(-id), 512) AS s FROM range(150000)"
    summary = "SELECT count(*), sum(crc32(s)) FROM ({})"
    inlet.settings["datafusion.execution.target_partitions"] = "1"
    inlet.run(f"CREATE TABLE t LOCATION '{store.root}/t' AS {rows}")
    assert inlet.rows("SELECT DISTINCT _metadata.file_size > 16 * 1024 * 1024 FROM t") == [(True,)]
    assert inlet.rows(summary.format("SELECT * FROM t")) == inlet.rows(summary.format(rows))


def test_racing_loaders_load_each_file_once(inlet, store):
    for n in range(4):
        store.put(f"in/{n}.csv", b"%d\n" % n)
    inlet.run(f"CREATE TABLE t (n INT) LOCATION '{store.root}/t'")
    copy = f"COPY INTO t BY POSITION FROM '{store.root}/in' FILEFORMAT = CSV"
    for loader in [inlet.start(f"{copy} FILES = ('{n}.csv'); {copy}") for n in range(4)]:
        inlet.finish(loader)
    assert inlet.rows("SELECT * FROM t ORDER BY n") == [(0,), (1,), (2,), (3,)]


def test_a_rewritten_file_is_a_change_only_if_its_content_is(inlet, store):
    store.put("in/a.csv", b"1\n")
    copy = f"COPY INTO t BY POSITION FROM '{store.root}/in' FILEFORMAT = CSV"
    inlet.run(f"CREATE TABLE t (n INT); {copy}")
    store.put("in/a.csv", b"1\n")
    assert inlet.rows(copy) == [(0, 0, 0, 0, 1, 0)]
    store.put("in/a.csv", b"2\n")
    assert inlet.error(copy).startswith("[COPY_INTO_SOURCE_FILE_CHANGED]")


def test_missing_things_are_named(inlet, store):
    assert inlet.error(f"SELECT * FROM csv.`{store.root}/no`").startswith("[PATH_NOT_FOUND]")
    no_bucket = store.root.replace("://", "://x")
    error = inlet.error(f"SELECT * FROM csv.`{no_bucket}/no`")
    assert error.startswith("[PATH_NOT_FOUND]") and no_bucket in error


@pytest.mark.parametrize(
    "store, first, second",
    [("s3://{}", "s3", "s3a"), ("wasbs://{}@account.blob.core.windows.net", "wasbs", "az")],
    indirect=["store"],
)
def test_two_spellings_of_a_bucket_are_one_source(inlet, store, first, second):
    store.put("in/a.csv", b"1\n")
    copy = f"COPY INTO t BY POSITION FROM '{store.root}/in' FILEFORMAT = CSV"
    loads = inlet.run(f"CREATE TABLE t (n INT); {copy}; {copy.replace(first + '://', second + '://')}")
    assert [load["num_loaded_files"] for load in loads] == [1, 0]


@pytest.mark.parametrize("spelling", STORES)
def test_two_buckets_in_one_query_stay_apart(request, inlet, spelling):
    one, two = open_store(request, inlet, spelling), open_store(request, inlet, spelling)
    one.put("a.csv", b"1\n")
    two.put("a.csv", b"2\n")
    assert inlet.rows(f"SELECT a._c0 || b._c0 FROM csv.`{one.root}/a.csv` a, csv.`{two.root}/a.csv` b") == [("12",)]
