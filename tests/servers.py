"""The servers that tests start for themselves, all on loopback."""

import socket
import subprocess
import sys
import time
from pathlib import Path

from fiftyone_fixy.dataset.mongod import find_mongod, install_hint

LOOPBACK = "127.0.0.1"
START_TIMEOUT_S = 180


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


class Server:
    """A child process that listens on `port`. It can be stopped and started again."""

    def __init__(self, command, port, log, env=None):
        self.command, self.port, self.log, self.env = command, port, Path(log), env
        self.process = None

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=subprocess.STDOUT, env=self.env, cwd=self.log.parent
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, self.port)) == 0:
                    return self
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"{self.command} did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self):
        """Ends it at once, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()


class Mongod(Server):
    def __init__(self, folder, port=None):
        self.folder, self.port = Path(folder), port or free_port()
        self.uri = f"mongodb://{LOOPBACK}:{self.port}"
        super().__init__([], self.port, self.folder / "mongod.log")

    def start(self):
        if not (executable := find_mongod()):
            raise RuntimeError(install_hint())
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [executable, "--dbpath", self.folder, "--bind_ip", LOOPBACK, "--port", str(self.port)]
        self.command += ["--nounixsocket", "--wiredTigerCacheSizeGB", "1", "--quiet"]
        return super().start()


class AppServer(Server):
    def __init__(self, folder, env=None):
        port = free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        command = [sys.executable, "-m", "fiftyone.server.main", "--port", str(port), "--address", LOOPBACK]
        super().__init__(command, port, Path(folder) / "app.log", env)
