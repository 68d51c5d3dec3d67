"""A real Dask cluster on the loopback address."""

import contextlib
import os
import subprocess
import sys

import pytest
from support import free_address

DASK = [sys.executable, "-m", "dask"]
QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """Every process that it starts is killed when the test ends."""

    def __init__(self, stack, folder):
        self._stack, self._folder, self.address = stack, folder, free_address()

    def process(self, *line, **options):
        process = self._stack.enter_context(subprocess.Popen(line, cwd=self._folder, **options))
        self._stack.callback(process.kill)
        return process

    def start(self, workers, scheduler=None, worker=None):
        """Start the processes; `scheduler` and `worker` add to their environments."""
        from distributed import Client

        line = [*DASK, "scheduler", "--host", self.address, *QUIET]
        self.scheduler = self.process(*line, env=os.environ | (scheduler or {}))
        line = [*DASK, "worker", self.address, "--host", "127.0.0.1", "--no-nanny", *QUIET]
        self.workers = [
            self.process(*line, "--nthreads", "1", env=os.environ | (worker or {}))
            for _ in range(workers)
        ]
        self.client = Client(self.address, timeout=60, set_as_default=False)
        self._stack.callback(self.client.close, timeout=2)
        self.client.wait_for_workers(workers, timeout=60)


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path)
