"""A real `hive-nb serve` or `hive-nb mcp --http` on loopback, and a client for its sockets."""

import itertools
import json
import os
import subprocess
import sys
import tempfile

import httpx
from websockets.sync.client import connect

TOKEN = "dummy-token-for-tests"
HIVE_NB = [sys.executable, "-m", "hive_nb"]


class Served:
    def __init__(self, *arguments, token=TOKEN, **options):
        environment = options.pop("env", os.environ) | ({"HIVE_TOKEN": token} if token else {})
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed on exit)
        self.process = subprocess.Popen(
            [*HIVE_NB, *arguments, "--port", "0"],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            **options,
        )
        line = self.process.stdout.readline()
        assert line.startswith("Listening on "), self.log
        self.url, self.token = line.split()[-1], token
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.use_token(token)

    def use_token(self, token):
        self.token = token
        self.http.headers["authorization"] = f"Bearer {token}"

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def address(self, path="chat"):
        return f"ws{self.url.removeprefix('http')}/ws/{path}?token={self.token}"

    def socket(self, path="chat", **options):
        return Socket(connect(self.address(path), proxy=None, max_size=None, **options))

    def chat(self, message, session=None):
        return self.http.post("/api/chat", json={"message": message, "sessionId": session})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdout.close()
            self._log.close()


class Socket:
    def __init__(self, connection):
        self.connection, self._ids, self._events = connection.__enter__(), itertools.count(1), []

    def request(self, method, **params):
        id = str(next(self._ids))
        self.connection.send(json.dumps({"id": id, "type": "req", "timestamp": 0, "method": method, "params": params}))
        while (frame := self._receive())["type"] != "res":
            self._events.append(frame)
        assert frame["id"] == id
        return frame

    def result(self, method, **params):
        response = self.request(method, **params)
        assert response["success"], response
        return response["result"]

    def until(self, name="agent.complete"):
        """(name, data) of each event, up to the first of this name."""
        seen = []
        while not seen or seen[-1][0] != name:
            frame = self._events.pop(0) if self._events else self._receive()
            seen.append((frame["event"], frame["data"]))
        return seen

    def _receive(self):
        frame = json.loads(self.connection.recv(60))
        assert {"id", "type", "timestamp"} <= frame.keys()
        return frame

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()


def request_frame(method, **params):
    return json.dumps({"id": "1", "type": "req", "timestamp": 0, "method": method, "params": params})
