"""What Iceberg REST catalogs ask of a client. A proxy before a real one stands in for Polaris, Glue and S3 Tables."""

import json
import re
import time
import uuid

import aws
import pyarrow as pa
import pytest
from conftest import running
from gcs import failure
from test_iceberg import Lake, scan
from web import Proxy, Reply, json_reply, once


@pytest.fixture
def lake(inlet, iceberg_rest):
    return Lake(inlet, iceberg_rest)


@pytest.fixture
def front(lake, iceberg_rest):
    """Stands between the shell and the catalog."""
    with running(Proxy(iceberg_rest.port)) as proxy:
        configure(lake, {"uri": proxy.endpoint})
        yield proxy


def configure(lake, settings):
    lake.inlet.settings |= {f"spark.sql.catalog.r.{key}": value for key, value in settings.items()}


def refusal(status, message):
    return json_reply({"error": {"message": message, "type": "Exception", "code": status}}, status)


def test_names_keep_their_case(inlet, lake, front):
    """The server takes only lower case, so each capital is spelt for it as `0` and its small letter."""

    def respell(request):
        def lowered(text):
            return re.sub(r"(?i)orders", lambda name: re.sub("[A-Z]", lambda it: f"0{it[0].lower()}", name[0]), text)

        request.target, request.body = lowered(request.target), lowered(request.body.decode()).encode()
        request.headers["content-length"] = str(len(request.body))
        reply = front.forward(request)
        return Reply(reply.status, reply.body.replace(b'"name":"0orders"', b'"name":"Orders"'))

    front.intercept = respell
    lake.rows(
        "CREATE TABLE Orders AS SELECT 1 AS n; INSERT INTO ORDERS VALUES (2); CREATE TABLE IF NOT EXISTS orders (n INT)"
    )
    assert lake.rows("SHOW TABLES") == [(lake.schema, "Orders", False)]
    assert inlet.rows(f"SELECT sum(orders.n) FROM r.{lake.schema.upper()}.orders") == [(3,)]
    assert inlet.error(lake.sql("DROP TABLE orders")).startswith("[AMBIGUOUS_NAME]")

    lake.rest.create_table((lake.schema, "orders"), lake.theirs("0orders").schema())
    assert lake.rows("SELECT count(*) FROM orders; SELECT count(*) FROM Orders") == [(0,), (2,)]
    assert inlet.error(lake.sql("SELECT * FROM ORDERS")).startswith("[AMBIGUOUS_NAME]")
    assert lake.rows("CREATE TEMP VIEW V AS SELECT 1; DROP VIEW v; DROP TABLE `Orders`; SHOW TABLES") == [
        (lake.schema, "orders", False)
    ]


def test_any_case_works_on_a_server_that_refuses_capitals(inlet, lake):
    schema = f"{lake.schema.upper()}2"
    script = f"CREATE SCHEMA {schema}; USE {schema}; CREATE TABLE Orders AS SELECT 1 AS n; SELECT * FROM ORDERS"
    assert inlet.rows(f"{script}; DROP TABLE Orders; SHOW TABLES; DROP SCHEMA {schema}")[-1] == (1,)


def test_polaris_settings_are_honoured(lake, front):
    tokens = []

    def polaris(request):
        assert request.headers["polaris-realm"] == "POLARIS"
        if request.target == "/v1/oauth/tokens":
            assert b"scope=PRINCIPAL_ROLE%3AALL" in request.body
            tokens.append(uuid.uuid4().hex)
            return json_reply({"access_token": tokens[-1], "expires_in": 3600})
        if len(tokens) == 1 or request.headers.pop("authorization") != f"Bearer {tokens[-1]}":
            return refusal(419, "The token has expired")

    front.intercept = polaris
    configure(lake, {"credential": "client:secret", "scope": "PRINCIPAL_ROLE:ALL", "token-refresh-enabled": "true"})
    configure(lake, {"header.Polaris-Realm": "POLARIS", "header.X-Iceberg-Access-Delegation": "vended-credentials"})
    configure(lake, {"rest.auth.type": "oauth2", "client.region": "us-east-1"})
    assert lake.rows("CREATE TABLE t AS SELECT 1 AS n; SELECT * FROM t")[-1] == (1,) and len(tokens) == 2


@pytest.mark.parametrize("service", ["s3tables", "glue"])
def test_aws_catalogs_get_signed_requests_and_no_staged_table(inlet, lake, front, service):
    def amazon(request):
        if aws.signed_scope(request) != ("eu-west-1", service):
            return refusal(403, "The signature does not match")
        del request.headers["authorization"]
        body = json.loads(request.body or "{}")
        if body.get("stage-create"):
            return refusal(400, "Stage create is not supported")
        if service == "glue" and "schema" in body and not body.get("location", "").startswith(f"{folder}/t-"):
            return refusal(400, "Cannot parse missing string: location")
        if service == "s3tables" and request.method == "DELETE" and "purgeRequested=true" not in request.target:
            return refusal(400, "DropTable operation failed: purge must be enabled")
        if request.method == "GET" and request.target.endswith(f"/namespaces/{lake.schema}"):
            return json_reply({"namespace": [lake.schema], "properties": {"location": folder}})

    folder, front.intercept = f"s3://warehouse/{lake.schema}", amazon
    configure(lake, {"rest.sigv4-enabled": "true", "rest.signing-name": service, "rest.signing-region": "eu-west-1"})
    inlet.environment = {"AWS_ACCESS_KEY_ID": aws.KEY, "AWS_SECRET_ACCESS_KEY": aws.SECRET}
    assert inlet.error(lake.sql("CREATE TABLE t AS SELECT 1 / id AS n FROM range(2)")).startswith("[DIVIDE_BY_ZERO]")
    assert lake.rows("SHOW TABLES") == []
    lake.rows(
        "CREATE TABLE T PARTITIONED BY (n) AS SELECT named_struct('a', 1) AS s, 2 AS n; INSERT INTO t (n) VALUES (3)"
    )
    assert scan(lake.theirs()) == [(None, 3), ({"a": 1}, 2)]
    assert lake.rows("DROP TABLE t; SHOW TABLES") == []


@pytest.mark.parametrize("expiry", ["expires-at-ms", None])
def test_vended_keys_that_expire_are_replaced(lake, front, iceberg_rest, expiry):
    """The keys stay the same, and each lease has a session token of its own, which the store takes for two requests."""
    uses = {}

    def vend(request):
        reply = front.forward(request)
        if b'"metadata"' not in reply.body:
            return reply
        config = {"s3.session-token": uuid.uuid4().hex} | ({expiry: str(int(time.time() * 1000))} if expiry else {})
        return json_reply(json.loads(reply.body) | {"config": config})

    def store(request):
        token = request.headers["x-amz-security-token"]
        uses[token] = uses.get(token, 0) + 1
        return failure(400, "ExpiredToken") if uses[token] > 2 else double.answer(request)

    with running(aws.AwsHosts("warehouse", "/warehouse", "us-east-1")) as double, running(Proxy(0)) as keeper:
        keeper.intercept = store
        front.intercept = vend
        configure(
            lake, {"s3.endpoint": keeper.endpoint, "s3.access-key-id": aws.KEY, "s3.secret-access-key": aws.SECRET}
        )
        lake.inlet.settings["inlet.read.concurrentFiles"] = "1"
        lake.rows("CREATE TABLE t PARTITIONED BY (p) AS SELECT id AS n, id AS p FROM range(2)")
        assert lake.rows("SELECT sum(n + 1) FROM t") == [(3,)]
    assert (max(uses.values()) > 2) == (expiry is None)


def test_a_change_whose_reply_is_lost_is_not_taken_for_a_conflict(lake, front):
    def lose_reply(request):
        if request.method != "GET" and request.target not in seen:
            seen.add(request.target)
            front.forward(request)
            return Reply(504)

    lake.rows("CREATE TABLE t AS SELECT 1 AS n")
    seen, front.intercept = set(), lose_reply
    assert lake.rows(f"CREATE SCHEMA {lake.schema}2; DROP TABLE t; SHOW TABLES") == [] and len(seen) == 2


def test_a_commit_that_a_proxy_sends_twice_lands_once(lake, front):
    def send_twice(request):
        if request.method == "POST" and not statuses:
            replies = [front.forward(request), front.forward(request)]
            statuses.extend(reply.status for reply in replies)
            return replies[1]

    lake.rows("CREATE TABLE t AS SELECT 1 AS n")
    statuses, front.intercept = [], send_twice
    lake.rows("INSERT INTO t VALUES (2)")
    assert statuses == [200, 409]
    assert scan(lake.theirs()) == [(1,), (2,)]


def test_a_commit_waits_as_it_is_told(lake, front):
    lake.rows("CREATE TABLE t (n INT)")
    front.intercept = once(lambda request: request.method == "POST", Reply(429, headers={"retry-after": "2"}))
    started = time.monotonic()
    assert lake.rows("INSERT INTO t VALUES (1); SELECT * FROM t")[-1] == (1,) and time.monotonic() - started > 2


def test_a_commit_that_is_not_heard_of_keeps_its_files_if_the_table_is_out_of_sight(inlet, lake, front):
    def lose_reply_and_table(request):
        if request.method == "POST":
            front.forward(request)
            front.intercept = lambda request: refusal(404, "No such table")
            return Reply(504)

    lake.rows("CREATE TABLE t (n INT)")
    front.intercept = lose_reply_and_table
    assert inlet.error(lake.sql("INSERT INTO t VALUES (1)")).startswith("[COMMIT_STATE_UNKNOWN]")
    assert scan(lake.theirs()) == [(1,)]


@pytest.mark.parametrize("is_ours", [True, False])
def test_only_our_own_unstaged_table_is_filled_after_a_lost_reply(inlet, lake, front, is_ours):
    def answer(request):
        body = json.loads(request.body or "{}")
        if body.get("stage-create"):
            return refusal(400, "Stage create is not supported")
        if "schema" not in body:
            return None
        if lake.rest.table_exists((lake.schema, "t")):
            return refusal(409, "The table exists")
        if is_ours:
            front.forward(request)
        else:
            lake.rest.create_table((lake.schema, "t"), pa.schema({"theirs": pa.string()}))
        return Reply(504)

    front.intercept = answer
    inlet.finish(inlet.start(lake.sql("CREATE TABLE t AS SELECT 1 AS n")), code=0 if is_ours else 1)
    assert lake.theirs().schema().column_names == ["n" if is_ours else "theirs"]
