"""Starts `inlet serve`, connects PySpark's own client to it, and can cut the connection between them."""

import contextlib
import socket
import sys
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession
from shell import Shell


class Connect:
    """A server with the shell's settings and warehouse."""

    def __init__(self, shell: Shell, *arguments: str) -> None:
        self.process = shell.launch("serve", "--port=0", f"--python={sys.executable}", *arguments)
        self.url = next(iter(self.process.stdout or ()), "").strip()
        if not self.url:
            raise RuntimeError(f"inlet did not start: {self.process.communicate()[1]}")
        self.port = urlsplit(self.url).port or 0

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()


@contextlib.contextmanager
def session(url: str) -> Iterator[SparkSession]:
    """A new session, which uses no proxy, and gives up a lost server in seconds rather than in ten minutes."""
    channel = DefaultChannelBuilder(url, [("grpc.enable_http_proxy", 0)])
    spark = SparkSession.builder.channelBuilder(channel).create()
    spark.client.set_retry_policies([DefaultPolicy(max_retries=8, max_backoff=1000)])
    try:
        yield spark
    finally:
        spark.stop()


class Relay:
    """Passes TCP connections on to a server."""

    def __init__(self, server: Connect) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = server.url.replace(f":{server.port}/", f":{self.listener.getsockname()[1]}/")
        self.connections: list[tuple[socket.socket, socket.socket]] = []
        # The first reply that holds these bytes is lost, and its connection with it.
        self.cut_at: bytes | None = None
        threading.Thread(target=self.accept, args=[server.port], daemon=True).start()

    def accept(self, port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.connections.append((client, server))
                for direction in [(client, server, False), (server, client, True)]:
                    threading.Thread(target=self.carry, args=direction, daemon=True).start()

    def carry(self, source: socket.socket, sink: socket.socket, is_reply: bool) -> None:
        with contextlib.suppress(OSError), source:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if is_reply and self.cut_at and self.cut_at in data:
                    self.cut_at = None
                    break
                sink.sendall(data)
        hang_up(sink)

    def cut(self) -> None:
        for client, _ in self.connections:
            hang_up(client)

    def stop(self) -> None:
        hang_up(self.listener)
        self.listener.close()
        self.cut()


def hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
