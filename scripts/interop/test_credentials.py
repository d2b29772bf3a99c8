import base64
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import generate_container_sas
from web import Reply


def assert_absent(secret, inlet, *texts):
    assert secret not in str([texts, inlet.messages])
    assert not [file for file in inlet.home.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


@pytest.fixture
def file(minio, bucket):
    minio.client.put_object(Bucket=bucket, Key="a.csv", Body=b"1\n")
    return f"s3://{bucket}/a.csv"


def test_keys_come_from_the_environment(inlet, minio, file):
    inlet.settings.clear()
    inlet.environment = {"AWS_ACCESS_KEY_ID": minio.USER, "AWS_SECRET_ACCESS_KEY": minio.SECRET}
    inlet.environment["AWS_ENDPOINT_URL"] = minio.endpoint
    assert inlet.rows(f"SELECT * FROM csv.`{file}`") == [("1",)]


def test_keys_come_from_a_profile(inlet, minio, file):
    (inlet.home / ".aws").mkdir()
    profile = f"[work]\naws_access_key_id = {minio.USER}\naws_secret_access_key = {minio.SECRET}\n"
    (inlet.home / ".aws/credentials").write_text(profile)
    inlet.settings, inlet.environment = {"fs.s3a.endpoint": minio.endpoint}, {"AWS_PROFILE": "work"}
    assert inlet.rows(f"SELECT * FROM csv.`{file}`") == [("1",)]


def test_inline_keys_serve_only_their_source_and_are_not_kept(inlet, minio, bucket, file):
    minio.add_user(f"r{bucket}", "reader-secret", bucket, ["s3:ListBucket", "s3:GetObject"])
    keys = f"CREDENTIAL (AWS_ACCESS_KEY = 'r{bucket}', AWS_SECRET_KEY = 'reader-secret')"
    copy = f"COPY INTO {{}} BY POSITION FROM '{file}' WITH ({keys}) FILEFORMAT = CSV"
    inlet.run(f"CREATE TABLE far (n INT) LOCATION 's3://{bucket}/t'; CREATE TABLE near (n INT)")
    shown = inlet.run(
        f"EXPLAIN {copy.format('far')}; {copy.format('far')}; {copy.format('near')}; DESCRIBE HISTORY far; SET"
    )
    assert inlet.rows("SELECT * FROM far") == [(1,)]
    assert_absent("reader-secret", inlet, shown)
    assert_absent(minio.SECRET, inlet, shown)

    error = inlet.error(copy.format("near").replace("reader-secret", "wrong-secret"))
    assert error.startswith("[PERMISSION_DENIED]") and file in error
    assert_absent("wrong-secret", inlet)
    assert inlet.error(copy.format("near") + " oops").startswith("[PARSE_SYNTAX_ERROR]")
    assert_absent("reader-secret", inlet)


def test_a_denied_write_changes_nothing(inlet, proxy, minio, bucket, file):
    inlet.run(f"CREATE TABLE t (n INT) LOCATION 's3://{bucket}/t'")
    copy = f"COPY INTO t BY POSITION FROM '{file}' FILEFORMAT = CSV"
    for denied in ["part-", "segment-", "1.json"]:
        proxy.intercept = lambda it, denied=denied: Reply(403) if it.method == "PUT" and denied in it.target else None
        error = inlet.error(copy)
        assert error.startswith("[PERMISSION_DENIED]") and denied in error
    proxy.intercept = lambda request: None
    assert inlet.rows(f"SELECT count(*) FROM t; {copy}") == [(0,), (1, 1, 0, 1, 0, 0)]


def test_a_sas_token_works_and_is_not_shown(inlet, azurite):
    azurite.client.create_container("shared").upload_blob("a.csv", b"1\n")
    expiry = datetime.now(UTC) + timedelta(hours=1)
    token = generate_container_sas(azurite.ACCOUNT, "shared", account_key=azurite.KEY, permission="rl", expiry=expiry)
    inlet.settings = {"fs.azure.endpoint.account": azurite.endpoint}
    copy = f"""COPY INTO t BY POSITION FROM 'abfss://shared@account.dfs.core.windows.net/'
               WITH (CREDENTIAL (AZURE_SAS_TOKEN = '{token}')) FILEFORMAT = CSV"""
    assert inlet.rows(f"CREATE TABLE t (n INT); {copy}") == [(1, 1, 0, 1, 0, 0)]
    assert inlet.error(copy.replace("sig=", "sig=WRONGSIGNATURE")).startswith("[PERMISSION_DENIED]")
    assert_absent("WRONGSIGNATURE", inlet)


def test_an_azure_connection_string_is_enough(inlet, azurite):
    azurite.client.create_container("connected").upload_blob("a.csv", b"1\n")
    connection = f"AccountName={azurite.ACCOUNT};AccountKey={azurite.KEY};BlobEndpoint={azurite.endpoint}"
    inlet.environment = {"AZURE_STORAGE_CONNECTION_STRING": connection}
    assert inlet.rows("SELECT * FROM csv.`az://connected/a.csv`") == [("1",)]


def test_objects_encrypted_with_a_customers_key_load(inlet, minio_with_tls):
    server, key = minio_with_tls, b"0123456789abcdef0123456789abcdef"
    server.client.create_bucket(Bucket="sealed")
    sealed = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": key, "Tagging": "k=v"}
    server.client.put_object(Bucket="sealed", Key="in/a.csv", Body=b"1\n", **sealed)
    inlet.settings, inlet.environment = server.settings(), {"SSL_CERT_FILE": str(server.certificate)}
    inlet.run("CREATE TABLE t")
    copy = """COPY INTO t FROM (SELECT *, _object_metadata AS m FROM 's3://sealed/in' {}) FILEFORMAT = CSV
              COPY_OPTIONS ('mergeSchema' = 'true')"""
    assert "a.csv" in inlet.error(copy.format(""))
    text = base64.b64encode(key).decode()
    inlet.run(copy.format(f"WITH (ENCRYPTION (TYPE = 'AWS_SSE_C', MASTER_KEY = '{text}'))"))
    assert_absent(text, inlet)
    assert inlet.rows("SELECT _c0, m.tags FROM t") == [("1", {"k": "v"})]
