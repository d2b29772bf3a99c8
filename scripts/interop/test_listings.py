"""Listings that are broken, and keys that are no ordinary paths."""

import gzip
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import generate_container_sas
from conftest import running
from test_credentials import assert_absent
from web import Proxy, Reply, once

FIRST_PAGE = "<Contents><Key>in/1.csv</Key><Size>2</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"


@pytest.mark.parametrize(
    ("page", "passes"),
    [
        ("<Error><Code>InternalError</Code></Error>", True),
        ("", True),
        ("<html><body>Sign in to the network</body></html>", False),
        (f"<ListBucketResult><IsTruncated>true</IsTruncated>{FIRST_PAGE}</ListBucketResult>", False),
        (f"<ListBucketResult>{FIRST_PAGE}", False),
    ],
)
def test_a_broken_listing_is_asked_for_again_or_is_an_error(inlet, proxy, minio, bucket, page, passes):
    for n in (1, 2):
        minio.client.put_object(Bucket=bucket, Key=f"in/{n}.csv", Body=f"{n}\n".encode())
    proxy.intercept = once(lambda request: "list-type" in request.target, Reply(200, page.encode()))
    query = f"SELECT * FROM csv.`s3://{bucket}/in`"
    if passes:
        assert inlet.rows(query) == [("1",), ("2",)]
    else:
        assert inlet.error(query).startswith("[STORAGE_ERROR] Cannot list")


def test_a_listing_that_leads_back_to_itself_ends(inlet, proxy, bucket):
    page = f"<ListBucketResult><NextContinuationToken>t</NextContinuationToken>{FIRST_PAGE}</ListBucketResult>"
    proxy.intercept = lambda request: Reply(200, page.encode()) if "list-type" in request.target else None
    assert "same page" in inlet.error(f"SELECT * FROM csv.`s3://{bucket}/in`")


def test_odd_keys_are_loaded_once_under_their_own_names(inlet, gcs):
    names = {
        "/top.csv": "/top.csv",
        "in//a.csv": "in//a.csv",
        "in/b\tc.csv": "in/b%09c.csv",
        "in/d.csv ": "in/d.csv%20",
    }
    names["in/\ufdd0zz.csv"] = "in/%EF%B7%90zz.csv"
    gcs.buckets["b"] = {}
    for n, key in enumerate([*names, "in/./hidden.csv", "in/../hidden.csv"]):
        gcs.put("b", key, f"{n}\n".encode(), {})
    inlet.settings |= gcs.settings()
    copy = """COPY INTO t FROM (SELECT _c0, _metadata.file_path, _metadata.file_name FROM 'gs://b/') FILEFORMAT = CSV
              FORMAT_OPTIONS ('recursiveFileLookup' = 'true') COPY_OPTIONS ('mergeSchema' = 'true')"""
    assert inlet.rows(f"CREATE TABLE t; {copy}; {copy}") == [(5, 5, 0, 5, 0, 0), (0, 0, 0, 0, 5, 0)]
    expected = [(str(n), f"gs://b/{path}", key.split("/")[-1]) for n, (key, path) in enumerate(names.items())]
    assert inlet.rows("SELECT * FROM t ORDER BY 1") == expected
    assert {row["file_name"] for row in inlet.run("SELECT * FROM load_history(t)")} == {name for *_, name in expected}
    assert inlet.rows("SELECT * FROM csv.`gs://b/in/a*.csv`") == [("1",)]


def test_a_key_with_a_control_character_is_signed_rightly(inlet, minio, bucket):
    minio.client.put_object(Bucket=bucket, Key="in/a\r.csv", Body=b"1\n")
    assert inlet.rows(f"SELECT *, _metadata.file_name FROM csv.`s3://{bucket}/in`") == [("1", "a\r.csv")]


def test_an_object_that_is_stored_gzipped_is_read(inlet, gcs):
    gcs.buckets["b"] = {}
    gcs.put("b", "in/a.csv", gzip.compress(b"1\n"), {"content-encoding": "gzip"})
    inlet.settings |= gcs.settings()
    assert inlet.rows("SELECT * FROM csv.`gs://b/in`; SELECT * FROM csv.`gs://b/in/a.csv`") == [("1",)] * 2


def test_a_blob_that_stands_for_a_folder_is_no_file(inlet, azurite):
    container = azurite.client.create_container("folders")
    for name in ["in", "in/day=1", "empty"]:
        container.upload_blob(name, b"", metadata={"hdi_isfolder": "true"})
    container.upload_blob("in/day=1/a.csv", b"1\n", metadata={"Error": "none", "Code": "7", "IsTruncated": "true"})
    inlet.settings |= azurite.settings()
    files = (
        "SELECT day, length FROM read_files('wasbs://folders@account.blob.core.windows.net/{}', format => 'binaryFile')"
    )
    assert inlet.rows(files.format("in")) == [(1, 2)]
    assert inlet.error(files.format("empty")).startswith("[PATH_NOT_FOUND]")


def test_vacuum_stays_within_the_directory_of_its_signature(inlet, azurite):
    def within_directory(request):
        return (
            None if request.target.startswith("/account/scoped/t/") or "prefix=t%2F" in request.target else Reply(403)
        )

    container = azurite.client.create_container("scoped")
    expiry = datetime.now(UTC) + timedelta(hours=1)
    token = generate_container_sas("account", "scoped", account_key=azurite.KEY, permission="rcwdl", expiry=expiry)
    with running(Proxy(azurite.port)) as proxy:
        inlet.settings = {
            "fs.azure.endpoint.account": f"{proxy.endpoint}/account",
            "fs.azure.account.auth.type.account.dfs.core.windows.net": "SAS",
            "fs.azure.sas.fixed.token.account.dfs.core.windows.net": token,
            "fs.azure.account.key.other.dfs.core.windows.net": "of another account",
            "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        }
        inlet.run("CREATE TABLE t LOCATION 'abfss://scoped@account.dfs.core.windows.net/t' AS SELECT 1 AS n")
        proxy.intercept = lambda request: Reply(403) if request.method == "DELETE" else None
        assert inlet.error("TRUNCATE TABLE t; VACUUM t RETAIN 0 HOURS").startswith("[PERMISSION_DENIED]")
        assert_absent("sig=", inlet)
        proxy.intercept = within_directory
        inlet.run("VACUUM t RETAIN 0 HOURS")
    assert not [name for name in container.list_blob_names() if "part-" in name]
