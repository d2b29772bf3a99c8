import base64
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import generate_container_sas
from conftest import running
from web import Proxy, Reply, json_reply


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


def test_an_azure_service_principal_signs_in_as_databricks_has_it(inlet, azurite):
    def answer(request):
        if request.target == "/tenant/oauth2/v2.0/token":
            assert b"client_secret=principal-secret" in request.body
            return json_reply({"access_token": "entra-token", "expires_in": 3600})
        return (
            Reply(200, b"<EnumerationResults><Blobs/></EnumerationResults>")
            if "comp=list" in request.target
            else Reply(404)
        )

    with running(Proxy(azurite.port)) as double:
        double.intercept = answer
        own = {"auth.type": "OAuth", "oauth2.client.id": "app", "oauth2.client.secret": "principal-secret"}
        own["oauth.provider.type"] = "org.apache.hadoop.fs.azurebfs.oauth2.ClientCredsTokenProvider"
        own["oauth2.client.endpoint"] = f"{double.endpoint}/tenant/oauth2/token"
        inlet.settings = {f"fs.azure.account.{key}.account.dfs.core.windows.net": value for key, value in own.items()}
        inlet.settings |= {"fs.azure.endpoint.account": double.endpoint, "fs.azure.account.key": azurite.KEY}
        query = "SELECT * FROM csv.`abfss://c@account.dfs.core.windows.net/in`"
        assert inlet.error(query).startswith("[PATH_NOT_FOUND]")
        assert {request.headers["authorization"] for request in double.requests[1:]} == {"Bearer entra-token"}
        inlet.settings["fs.azure.encryption.encoded.client-provided-key"] = "a-key"
        assert "fs.azure.encryption" in inlet.error(query)


def test_a_google_service_account_may_be_given_in_settings(inlet, gcs):
    key = subprocess.run(["openssl", "genpkey", "-algorithm", "RSA"], check=True, capture_output=True, text=True).stdout
    own = {"email": "loader@example.invalid", "private.key": key.replace("\n", "\\n"), "private.key.id": "1"}
    inlet.settings = {f"spark.hadoop.fs.gs.auth.service.account.{name}": value for name, value in own.items()}
    inlet.settings |= {"fs.gs.storage.root.url": gcs.endpoint, "spark.hadoop.fs.gs.project.id": "project"}
    assert inlet.error("SELECT * FROM csv.`gs://b/in`").startswith("[PERMISSION_DENIED]")
    claims = gcs.requests[0].headers["authorization"].split(".")[1]
    assert json.loads(base64.urlsafe_b64decode(claims + "=="))["iss"] == own["email"]
    assert_absent(key.splitlines()[1], inlet, inlet.run("SET"))
    inlet.settings["fs.gs.encryption.key"] = "a-key"
    assert "fs.gs.encryption.key" in inlet.error("SELECT * FROM csv.`gs://b/in`")
