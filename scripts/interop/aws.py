"""Checks AWS's signatures with botocore, and stands in for S3's own hosts."""

import hashlib
import re
from urllib.parse import urlsplit

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from gcs import Blob, Gcs, failure
from web import Reply, Request

KEY, SECRET = "an-aws-key", "an-aws-secret"


def signed_scope(request: Request) -> tuple[str, str] | None:
    """The region and service that a request is signed for, if it is rightly signed with our secret."""
    form = r"AWS4-HMAC-SHA256 Credential=[^/]+/\d+/([^/]+)/([^/]+)/aws4_request, SignedHeaders=(\S+), Signature=(\w+)"
    if not (parts := re.fullmatch(form, request.headers.get("authorization", ""))):
        return None
    region, service, names, signature = parts.groups()
    url = request.target if "://" in request.target else f"http://{request.headers['host']}{request.target}"
    signed = AWSRequest(request.method, url, {name: request.headers[name] for name in names.split(";")}, request.body)
    signed.context["timestamp"] = request.headers["x-amz-date"]
    signer = (S3SigV4Auth if service in ("s3", "s3express") else SigV4Auth)(Credentials(KEY, SECRET), service, region)
    expected = signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
    covers_body = request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
    return (region, service) if signature == expected and covers_body else None


class AwsHosts(Gcs):
    """An HTTP proxy that answers for one bucket, at the URL and in the region that AWS would have it."""

    def __init__(self, bucket: str, url: str, region: str) -> None:
        super().__init__()
        self.bucket, self.url, self.region = bucket, url, region
        self.buckets[bucket] = {}
        self.is_directory = bucket.endswith("--x-s3")

    def answer(self, request: Request) -> Reply:
        if not request.target.startswith(self.url):
            return Reply(301, failure(301, "PermanentRedirect").body, {"x-amz-bucket-region": self.region})
        if signed_scope(request) != (self.region, "s3express" if self.is_directory else "s3"):
            return failure(403, "SignatureDoesNotMatch")
        if self.is_directory and "start-after" in urlsplit(request.target).query:
            return failure(400, "InvalidRequest")
        headers = request.headers | {"authorization": f"Bearer {self.TOKEN}"}
        if "if-none-match" in headers:
            headers["x-goog-if-generation-match"] = "0"
        target = f"/{self.bucket}{request.target.removeprefix(self.url)}"
        return super().answer(Request(request.method, target, headers, request.body))

    def list(self, blobs: dict[str, Blob], query: dict[str, str]) -> Reply:
        """A directory bucket lists in no order."""
        entries = re.findall(
            rb"<Contents>.*?</Contents>|<CommonPrefixes>.*?</CommonPrefixes>", super().list(blobs, query).body
        )
        return Reply(
            200, b"<ListBucketResult>%s</ListBucketResult>" % b"".join(entries[:: -1 if self.is_directory else 1])
        )
