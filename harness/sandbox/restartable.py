"""A sandbox that restarts its API server for each line on stdin, with that line's flags."""

import os
import signal
import sys
from pathlib import Path

from ebb.cli.signals import run_until_stopped
from ebb.kube.worker_threads import in_worker
from ebb.sandbox.binaries import find_binaries
from ebb.sandbox.control_plane import sandbox


def restart(processes, program, *further):
    """As after a crash."""
    process = processes.running[program]
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    processes.start(program, [*process.args[1:], *further])


async def main(grace_seconds):
    named = os.environ.get("EBB_BINARIES")
    async with sandbox(await find_binaries(named and Path(named)), grace_seconds) as running:
        [etcd] = [
            arg for arg in running.processes.running["etcd"].args[1:] if "advertise-client" in arg
        ]
        print(running.kubeconfig, etcd.partition("=")[2], sep="\n", flush=True)
        while line := await in_worker(lambda: os.read(0, 1024)):
            restart(running.processes, "kube-apiserver", *line.decode().split())
            print("restarted", flush=True)


if __name__ == "__main__":
    run_until_stopped(main(float(sys.argv[1])))
