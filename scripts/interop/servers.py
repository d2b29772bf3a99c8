"""Starts MinIO and Azurite on loopback."""

import base64
import json
import os
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

import boto3
from azure.storage.blob import BlobServiceClient


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Server:
    def __init__(self, folder: Path, command: str, environment: dict[str, str]) -> None:
        """`command` has `{port}` where the port goes."""
        self.port, self.folder, self.environment = free_port(), folder, os.environ | environment
        self.command = command.format(port=self.port).split()
        self.start()

    def start(self) -> None:
        log = self.folder / "server.log"
        with log.open("a") as out:
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=self.environment, stdout=out, stderr=out)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"{self.command[0]} did not start: {log.read_text()}")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Minio(Server):
    USER, SECRET = "inlet-admin", "inlet-admin-secret"
    KMS_KEY = "tables"

    def __init__(self, folder: Path, tls: bool = False, region: str = "") -> None:
        self.certificate = folder / "public.crt"
        if tls:
            request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt -subj /CN=minio"
            extensions = " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            subprocess.run((request + extensions).split(), cwd=folder, check=True, capture_output=True)
        environment = {
            "MINIO_ROOT_USER": self.USER,
            "MINIO_ROOT_PASSWORD": self.SECRET,
            "MINIO_SITE_REGION": region,
            "MINIO_KMS_SECRET_KEY": f"{self.KMS_KEY}:{base64.b64encode(bytes(32)).decode()}",
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        super().__init__(folder, "minio server --quiet --certs-dir . --address 127.0.0.1:{port} data", environment)
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.client: Any = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.USER,
            aws_secret_access_key=self.SECRET,
            region_name=region or "us-east-1",
            verify=str(self.certificate) if tls else None,
        )

    def settings(self) -> dict[str, str]:
        return {"fs.s3a.endpoint": self.endpoint, "fs.s3a.access.key": self.USER, "fs.s3a.secret.key": self.SECRET}

    def add_user(self, name: str, secret: str, bucket: str, actions: list[str]) -> None:
        """A user who may do only `actions`, and only in `bucket`."""
        resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
        statement = {"Effect": "Allow", "Action": actions, "Resource": resources}
        (self.folder / "policy.json").write_text(json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
        host = {"MC_HOST_it": f"http://{self.USER}:{self.SECRET}@127.0.0.1:{self.port}", "MC_UPDATE": "off"}
        steps = [f"user add it {name} {secret}", f"policy create it {name} policy.json"]
        for step in [*steps, f"policy attach it {name} --user {name}"]:
            command = ["mc", "--config-dir", "mc", "admin", *step.split()]
            subprocess.run(command, cwd=self.folder, env=os.environ | host, check=True, capture_output=True)


class Azurite(Server):
    ACCOUNT, KEY = "account", base64.b64encode(b"a key that guards nothing at all").decode()

    def __init__(self, folder: Path) -> None:
        flags = "--silent --inMemoryPersistence --skipApiVersionCheck --disableTelemetry"
        accounts = {"AZURITE_ACCOUNTS": f"{self.ACCOUNT}:{self.KEY}"}
        super().__init__(folder, f"azurite-blob {flags} --blobHost 127.0.0.1 --blobPort {{port}}", accounts)
        self.endpoint = f"http://127.0.0.1:{self.port}/{self.ACCOUNT}"
        self.client = BlobServiceClient(self.endpoint, {"account_name": self.ACCOUNT, "account_key": self.KEY})

    def settings(self) -> dict[str, str]:
        return {f"fs.azure.endpoint.{self.ACCOUNT}": self.endpoint, "fs.azure.account.key": self.KEY}
