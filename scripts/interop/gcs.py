"""A double for the parts of Google Cloud Storage's XML API that inlet uses.

It follows https://cloud.google.com/storage/docs/xml-api/reference-methods.
"""

import gzip
import hashlib
import itertools
import re
import threading
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from web import Reply, Request, WebServer

PAGE_SIZE = 1000


@dataclass
class Blob:
    content: bytes
    generation: int
    headers: dict[str, str]

    @property
    def etag(self) -> str:
        return f'"{hashlib.md5(self.content).hexdigest()}"'


def element(name: str, *children: str) -> str:
    return f"<{name}>{''.join(children)}</{name}>"


def failure(status: int, code: str) -> Reply:
    return Reply(status, element("Error", element("Code", code), element("Message", code)).encode())


class Gcs(WebServer):
    TOKEN = "a-google-token"

    def __init__(self) -> None:
        self.buckets: dict[str, dict[str, Blob]] = {}
        self.uploads: dict[str, dict[int, bytes]] = {}
        self.numbers, self.lock = itertools.count(1), threading.RLock()
        super().__init__()

    def settings(self) -> dict[str, str]:
        return {"fs.gs.storage.root.url": self.endpoint, "fs.gs.auth.access.token": self.TOKEN}

    def put(self, bucket: str, key: str, content: bytes, headers: dict[str, str]) -> Reply:
        stored = ("content-type", "content-encoding", "x-goog-meta-")
        kept = {name: value for name, value in headers.items() if name.startswith(stored)}
        with self.lock:
            blob = self.buckets[bucket][key] = Blob(content, next(self.numbers), kept)
        return Reply(200, headers={"etag": blob.etag, "x-goog-generation": str(blob.generation)})

    def answer(self, request: Request) -> Reply:
        url = urlsplit(request.target)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        bucket, _, key = unquote(url.path[1:]).partition("/")
        if request.headers.get("authorization") != f"Bearer {self.TOKEN}":
            return failure(401, "AuthenticationRequired")
        if bucket not in self.buckets:
            return failure(404, "NoSuchBucket")
        with self.lock:
            blob = self.buckets[bucket].get(key)
            generation = str(blob.generation if blob else 0)
            if not key:
                return self.list(self.buckets[bucket], query)
            if "uploads" in query or "uploadId" in query:
                return self.upload(request, bucket, key, query)
            if request.headers.get("x-goog-if-generation-match", generation) != generation:
                return failure(412, "PreconditionFailed")
            if request.method == "PUT":
                return self.put(bucket, key, request.body, request.headers)
            if blob is None:
                return failure(404, "NoSuchKey")
            if request.method == "DELETE":
                del self.buckets[bucket][key]
                return Reply(204)
            return self.get(request, blob)

    def get(self, request: Request, blob: Blob) -> Reply:
        if request.headers.get("if-match", blob.etag) != blob.etag:
            return failure(412, "PreconditionFailed")
        size = len(blob.content)
        headers = blob.headers | {
            "etag": blob.etag,
            "last-modified": "Thu, 01 Jan 2026 00:00:00 GMT",
            "x-goog-generation": str(blob.generation),
            "x-goog-storage-class": "STANDARD",
            "x-goog-stored-content-length": str(size),
            "x-guploader-uploadid": str(next(self.numbers)),
        }
        if "content-encoding" in headers and "gzip" not in request.headers.get("accept-encoding", ""):
            del headers["content-encoding"]
            return Reply(200, gzip.decompress(blob.content), headers)
        if not (wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", ""))):
            return Reply(200, blob.content, headers)
        first = int(wanted[1]) if wanted[1] else max(0, size - int(wanted[2]))
        last = min(size - 1, int(wanted[2]) if wanted[1] and wanted[2] else size)
        return Reply(206, blob.content[first : last + 1], headers | {"content-range": f"bytes {first}-{last}/{size}"})

    def list(self, blobs: dict[str, Blob], query: dict[str, str]) -> Reply:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        after = query.get("continuation-token", query.get("start-after", ""))
        entries = {}
        for key in sorted(key for key in blobs if key.startswith(prefix)):
            if delimiter and (end := key.find(delimiter, len(prefix))) >= 0:
                entries[key[: end + 1]] = element("CommonPrefixes", element("Prefix", escape(key[: end + 1])))
            else:
                facts = {"Key": escape(key), "Size": str(len(blobs[key].content)), "ETag": blobs[key].etag}
                facts["LastModified"] = "2026-01-01T00:00:00.000Z"
                entries[key] = element("Contents", *(element(name, value) for name, value in facts.items()))
        names = [name for name in entries if name > after]
        more = [element("NextContinuationToken", escape(names[PAGE_SIZE - 1]))] if len(names) > PAGE_SIZE else []
        return Reply(200, element("ListBucketResult", *more, *(entries[name] for name in names[:PAGE_SIZE])).encode())

    def upload(self, request: Request, bucket: str, key: str, query: dict[str, str]) -> Reply:
        if "uploads" in query:
            self.uploads[name := str(next(self.numbers))] = {}
            return Reply(200, element("InitiateMultipartUploadResult", element("UploadId", name)).encode())
        if request.method == "PUT":
            self.uploads[query["uploadId"]][int(query["partNumber"])] = request.body
            return Reply(200, headers={"etag": f'"{hashlib.md5(request.body).hexdigest()}"'})
        parts = [part for _, part in sorted(self.uploads.pop(query["uploadId"]).items())]
        if request.method == "DELETE":
            return Reply(204)
        if any(len(part) < 5 << 20 for part in parts[:-1]):
            return failure(400, "EntityTooSmall")
        stored = self.put(bucket, key, b"".join(parts), {})
        result = element("CompleteMultipartUploadResult", element("ETag", stored.headers["etag"]))
        return Reply(200, result.encode(), stored.headers)
