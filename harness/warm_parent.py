"""Forks `ebb` from a process that has done its imports, which are most of what a start costs.

The child is a real process with its own arguments, variables, streams, signals and exit status.
Children share the parent's hash seed and its memory, so benchmarks never use this.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import typer

from harness import line_coverage

# These run on import, or are slow to load and seldom needed.
_NOT_PRELOADED = ("ebb.__main__", "ebb.cli.html")
_NUMBER_BYTES = 12


class Forked:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, channel):
        self._channel = channel
        self._lock = threading.Lock()
        self.pid, self.returncode = self._receive(), None

    def poll(self):
        with self._lock:
            if self.returncode is None and select.select([self._channel], [], [], 0)[0]:
                self.returncode = self._receive()
                self._channel.close()
        return self.returncode

    def wait(self, timeout=None):
        with self._lock:
            watched = self._channel.dup() if self.returncode is None else None
        if watched:
            with watched:
                select.select([watched], [], [], timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("ebb", timeout)
        return self.returncode

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            if self.poll() is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        return int(self._channel.recv(_NUMBER_BYTES, socket.MSG_WAITALL))


class WarmParent:
    """It starts at the first `fork`. Its children end with it, and it with its owner."""

    def __init__(self, env):
        self._env = env | {"OPENBLAS_NUM_THREADS": "1"}
        self._lock = threading.Lock()
        self._process = None

    def fork(self, arguments, env, cwd, streams):
        """`streams` are the descriptors for stdin, stdout and stderr."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if self._process is None:
                self._start()
            socket.send_fds(self._requests, [b"f"], [theirs.fileno(), *streams])
        ours.sendall(json.dumps([arguments, env, str(cwd or Path.cwd())]).encode())
        ours.shutdown(socket.SHUT_WR)
        return Forked(ours)

    def close(self):
        if self._process:
            self._requests.close()
            self._process.wait()

    def _start(self):
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=theirs,
                env=self._env,
                cwd=Path(__file__).parents[1],
            )


def _preload():
    line_coverage.start()
    import ebb

    for module in pkgutil.walk_packages(ebb.__path__, "ebb."):
        if not module.name.startswith(_NOT_PRELOADED):
            importlib.import_module(module.name)

    # Typer leaves half of its imports until it parses its first option.
    def command(count: int = 0): ...

    app = typer.Typer()
    app.command()(command)
    app(["--count=1"], standalone_mode=False)
    # Else each child's first collection would copy every page.
    gc.freeze()


def _serve():
    """Returns only in a child, with what that child is to run."""
    requests, channels = socket.socket(fileno=os.dup(0)), {}

    def report(channel, number):
        with contextlib.suppress(OSError):
            channel.sendall(f"{number:{_NUMBER_BYTES}}".encode())

    def reap(*_):
        while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with channels.pop(ended[0]) as channel:
                report(channel, os.waitstatus_to_exitcode(ended[1]))

    signal.signal(signal.SIGCHLD, reap)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        channel, streams = socket.socket(fileno=descriptors[0]), descriptors[1:]
        with channel.makefile() as text:
            request = json.load(text)
        # A child that ends at once must be in `channels` before it is reaped.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            for inherited in (requests, channel, *channels.values()):
                inherited.close()
            return *request, streams
        channels[pid] = channel
        report(channel, pid)
        for descriptor in streams:
            os.close(descriptor)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for pid in channels:
        os.kill(pid, signal.SIGKILL)
    sys.exit()


def _become_ebb(arguments, env, cwd, streams):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin, sys.stdout, sys.stderr = (
        open(number, mode, buffering, closefd=False)  # noqa: SIM115
        for number, mode, buffering in ((0, "r", -1), (1, "w", -1), (2, "w", 1))
    )
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv[1:] = arguments
    try:
        runpy.run_module("ebb", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        # Python's own way out, short of freeing each module, which would copy every page.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush(), sys.stderr.flush()
        os._exit(ending.code)


if __name__ == "__main__":
    _preload()
    _become_ebb(*_serve())
