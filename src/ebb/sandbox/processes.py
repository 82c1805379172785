"""Child processes that never outlive ebb."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ebb.errors import ClusterError
from ebb.inputs.files.sources import as_text

LOOPBACK = "127.0.0.1"

_PR_SET_PDEATHSIG = 1
_GO_TUNING = ("GOGC", "GOMAXPROCS")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in sockets:
            listener.bind((LOOPBACK, 0))
        return [listener.getsockname()[1] for listener in sockets]


class Processes:
    """The control plane's programs, each with a log file."""

    def __init__(
        self, binaries: Path, logs: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        self._variables = variables or {}
        self._binaries = binaries
        self._logs = logs
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, program: str, arguments: Sequence[str]) -> None:
        # etcd takes flags from ETCD_* too, and the others would follow a proxy's variables.
        environment = {"PATH": os.defpath, "HOME": str(self._logs), **self._variables}
        environment |= {name: os.environ[name] for name in _GO_TUNING if name in os.environ}
        if os.uname().machine in ("aarch64", "arm64"):
            environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        with (self._logs / f"{program}.log").open("ab") as log:
            try:
                self.running[program] = subprocess.Popen(
                    [self._binaries / program, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=environment,
                    cwd=self._logs,
                    # Ctrl-C then reaches only ebb, which stops them itself.
                    start_new_session=True,
                    preexec_fn=_dying_with_parent(),
                )
            except OSError as error:
                raise ClusterError(
                    f"the sandbox cannot start {program}: {error.strerror}"
                ) from error

    def check(self) -> None:
        for program, process in self.running.items():
            if process.poll() is not None:
                lines = as_text((self._logs / f"{program}.log").read_bytes()).splitlines()
                raise ClusterError(
                    f"the sandbox's {program} ended with status {process.returncode}. "
                    f"Its last words: {' '.join(lines[-2:])[-400:] or 'none'}"
                )

    def stop(self) -> None:
        """Their state is thrown away, so there is nothing to wait for."""
        for process in self.running.values():
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        for process in self.running.values():
            process.wait()
        self.running.clear()


def _dying_with_parent() -> Callable[[], object] | None:
    """So that even a kill -9 of ebb leaves nothing running."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
