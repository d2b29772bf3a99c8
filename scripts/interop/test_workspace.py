"""What a Databricks workspace adds to Unity Catalog. A proxy before an independent server stands in for it."""

import json
import os
import time
import uuid
from email.utils import formatdate

import pytest
from conftest import running
from web import Proxy, Reply, json_reply, once

API = "/api/2.1/unity-catalog"


@pytest.fixture
def name():
    return f"c{uuid.uuid4().hex}"


@pytest.fixture
def workspace(inlet, unity, name):
    """The shell starts in the catalog `name`, which has the schema `s`."""
    with running(Proxy(unity.port)) as proxy:
        own = {"": "io.unitycatalog.spark.UCSingleCatalog", ".uri": proxy.endpoint, ".token": "unchecked"}
        inlet.settings |= {f"spark.sql.catalog.{name}{key}": value for key, value in own.items()}
        inlet.settings["spark.sql.defaultCatalog"] = name
        inlet.run(f"CREATE CATALOG {name}; CREATE SCHEMA s")
        proxy.requests.clear()
        yield proxy


def serve(workspace, objects):
    """Has the workspace answer a GET of each path that ends in a key."""

    def answer(request):
        path = request.target.split("?")[0]
        return next((json_reply(body) for end, body in objects.items() if path.endswith(end)), None)

    workspace.intercept = answer


def vended(minio, seconds):
    keys = {"access_key_id": minio.USER, "secret_access_key": minio.SECRET}
    return json_reply({"aws_temp_credentials": keys, "expiration_time": int((time.time() + seconds) * 1000)})


def test_a_path_gets_the_catalogs_credentials(inlet, workspace, minio, bucket):
    def grant(request):
        if request.target.endswith("/temporary-path-credentials"):
            asked.append(tuple(json.loads(request.body).values()))
            return refusal or vended(minio, 3600)

    asked, refusal, workspace.intercept = [], None, grant
    table, own = f"s3://{bucket}/t", dict(inlet.settings)
    inlet.settings["fs.s3a.secret.key"] = "wrong"
    inlet.run(f"CREATE TABLE delta.`{table}` AS SELECT 1 AS n")
    assert inlet.rows(f"SELECT * FROM delta.`{table}`") == [(1,)]
    assert (asked[0], asked[-1]) == ((table, "PATH_READ_WRITE"), (table, "PATH_READ"))

    inlet.settings = own
    for status, notices in (400, []), (403, ["PATH_CREDENTIALS_REFUSED"]):
        refusal = json_reply({"message": "no"}, status)
        assert inlet.rows(f"SELECT * FROM delta.`{table}`") == [(1,)]
        assert [message["class"] for message in inlet.messages] == notices
    assert "EXTERNAL USE LOCATION" in inlet.messages[0]["message"]


def test_keys_that_still_hold_outlast_a_failed_renewal(inlet, workspace, minio, proxy, bucket):
    def grant(request):
        if "temporary" in request.target:
            asked.append(request)
            return vended(minio, 16) if len(asked) == 1 else Reply(403)

    for n in range(10):
        minio.client.put_object(Bucket=bucket, Key=f"in/{n}.csv", Body=f"{n}\n".encode())
    asked, workspace.intercept = [], grant
    proxy.intercept = lambda request: time.sleep(1) if request.target.endswith(".csv") else None
    inlet.settings |= {"inlet.read.concurrentFiles": "1", "datafusion.execution.target_partitions": "1"}
    assert inlet.rows(
        f"SELECT sum(n) FROM read_files('s3://{bucket}/in', format => 'csv', header => false, schema => 'n INT')"
    ) == [(45,)]
    assert len(asked) > 1


def test_a_busy_workspace_is_waited_for(inlet, workspace):
    refusals = iter([Reply(429, headers={"retry-after": "0"})] * 8)
    workspace.intercept = lambda request: next(refusals, None)
    assert inlet.rows("SHOW SCHEMAS") == [("s",)]
    until = int(time.time()) + 3
    workspace.intercept = once(bool, Reply(503, headers={"retry-after": formatdate(until, usegmt=True)}))
    assert inlet.rows("SHOW SCHEMAS") == [("s",)] and time.time() >= until


def test_a_table_whose_reply_is_lost_is_ours(inlet, unity, workspace):
    def lose_reply(request):
        if request.method == "POST" and request.target == f"{API}/tables" and workspace.forward(request).status < 300:
            return Reply(504)

    workspace.intercept = lose_reply
    create = f"CREATE TABLE s.e LOCATION '{unity.external}/{uuid.uuid4().hex}' AS SELECT 1 AS n"
    assert inlet.rows(f"{create}; SELECT * FROM s.e")[-1] == (1,)
    assert sum(request.method == "POST" and request.target == f"{API}/tables" for request in workspace.requests) == 2


def test_a_view_is_run_here_over_its_own_servers_tables(inlet, workspace, name):
    def view(sql, columns, **properties):
        columns = [{"name": column, "position": at} for at, column in enumerate(columns)]
        return {"table_type": "VIEW", "view_definition": sql, "columns": columns, "properties": properties}

    inlet.run("CREATE TABLE s.t AS SELECT 1 AS a, 2 AS b; CREATE TABLE main.default.t AS SELECT 3 AS a")
    spark = {"view.query.out.col.0": "b", "view.catalogAndNamespace.part.1": "s"}
    views = {
        f"{name}.other.named": view("SELECT * FROM t", ["second"], **spark),
        f"{name}.s.swapped": view(f"SELECT a, b FROM {name}.s.t -- a comment", ["b", "a"]),
        f"{name}.s.astray": view("SELECT a FROM main.default.t", ["a"]),
        f"{API}/tables": {"tables": [{"name": "t", "table_type": "MANAGED"}, {"name": "v", "table_type": "VIEW"}]},
    }
    views[f"{name}.other.named"]["columns"][0]["type_text"] = "string"
    serve(workspace, views)
    assert inlet.run("SELECT * FROM other.named; SELECT * FROM s.swapped") == [{"second": "2"}, {"b": 1, "a": 2}]
    assert "spark.sql.catalog.main" in inlet.error("SELECT * FROM s.astray")
    assert inlet.rows("SHOW VIEWS IN s") == [("s", "v", False)]


@pytest.mark.parametrize("kind", ["STREAMING_TABLE", "MATERIALIZED_VIEW"])
def test_a_pipelines_dataset_is_read_where_it_is_granted(inlet, workspace, name, kind):
    inlet.run("CREATE TABLE s.t AS SELECT 1 AS n")
    dataset = {"table_type": kind, "view_definition": "SELECT 2 AS n"}
    serve(workspace, {f"{name}.s.t": dataset, f"{name}.s.closed": dataset})
    assert inlet.rows("SELECT * FROM s.t") == [(1,)]
    assert "only its pipeline" in inlet.error("INSERT INTO s.t VALUES (3)")
    assert "Enable external access" in inlet.error("SELECT * FROM s.closed")
    serve(workspace, {f"{name}.s.t": dataset | {"row_filter": {"function_name": "f"}}})
    assert "row filter" in inlet.error("SELECT * FROM s.t")


def test_an_address_from_a_browser_signs_in(inlet, workspace, name):
    own = {"uri": f"{workspace.endpoint}/explore/data?o=123#top", "auth.oauth.clientId": "client"}
    own |= {"auth.oauth.clientSecret": "secret", "auth.oauth.scope": "unity-catalog"}
    del inlet.settings[f"spark.sql.catalog.{name}.token"]
    inlet.settings |= {f"spark.sql.catalog.{name}.{key}": value for key, value in own.items()}
    serve(workspace, {"/oidc/v1/token": {"access_token": "granted"}})
    assert inlet.rows("SHOW SCHEMAS") == [("s",)]
    sign_in, listing = workspace.requests
    assert (sign_in.target, sign_in.body) == ("/oidc/v1/token", b"grant_type=client_credentials&scope=unity-catalog")
    assert (listing.headers["authorization"], listing.headers["x-databricks-workspace-id"]) == ("Bearer granted", "123")


@pytest.mark.parametrize(
    ("profiles", "token"),
    [
        ("[work]\nhost = {}\ntoken = personal\n[other]\nhost = https://other.invalid\ntoken = no\n", "personal"),
        (
            "[__settings__]\ndefault_profile = b\n[a]\nhost = {0}\ntoken = no\n[b]\nhost = {0}\ntoken = chosen\n",
            "chosen",
        ),
        ("[DEFAULT]\nhost = {}\nauth_type = databricks-cli\n", "auth-token---profile=DEFAULT"),
        ("[DEFAULT]\nhost = {}\nazure_tenant_id = t\nazure_client_id = c\nazure_client_secret = s\n", "of-entra"),
    ],
)
def test_a_profile_signs_in(inlet, workspace, name, profiles, token):
    (inlet.home / ".databrickscfg").write_text(profiles.format(workspace.endpoint))
    program = inlet.home / "databricks"
    program.write_text('#!/bin/sh\necho "{\\"access_token\\": \\"$1-$2-$3\\"}"\n')
    program.chmod(0o700)
    inlet.environment["PATH"] = f"{inlet.home}:{os.defpath}"
    del inlet.settings[f"spark.sql.catalog.{name}.token"]
    inlet.settings[f"spark.sql.catalog.{name}.auth.oauth.uri"] = f"{workspace.endpoint}/entra"
    serve(workspace, {"/entra": {"access_token": "of-entra"}})
    assert inlet.rows("SHOW SCHEMAS") == [("s",)]
    assert workspace.requests[-1].headers["authorization"] == f"Bearer {token}"
