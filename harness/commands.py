"""Running `ebb` as a process."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading

from harness import builders as b
from harness.warm_parent import WarmParent

EBB = [sys.executable, "-m", "ebb"]
# aiohttp loads the system's authorities on import, which is slow. The sandbox has its own.
OFFLINE = {"SSL_CERT_FILE": os.devnull}

_warm_parent = None


def environment(**extra):
    """No command in a test can find a cluster other than the one that it is given."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("KUBE", "EBB_"))}
    # Compiling ebb anew would double each of the suite's hundreds of starts.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    if binaries := os.environ.get("EBB_BINARIES"):
        kept["EBB_BINARIES"] = binaries
    return {**kept, "KUBECONFIG": os.devnull, **{key: str(value) for key, value in extra.items()}}


@contextlib.contextmanager
def warm_starts():
    """Within this block `start_ebb` forks where it can."""
    global _warm_parent
    with contextlib.closing(WarmParent(environment(**OFFLINE))) as _warm_parent:
        try:
            yield
        finally:
            _warm_parent = None


def start_ebb(arguments, streams, command=EBB, cwd=None, **extra):
    """Another `command`, or any PYTHON* variable, gets a fresh interpreter."""
    arguments = list(map(str, arguments))
    env = environment(**(OFFLINE | extra if "KUBECONFIG" in extra else extra))
    streams = [stream if isinstance(stream, int) else stream.fileno() for stream in streams]
    if _warm_parent and command == EBB and not any(name.startswith("PYTHON") for name in extra):
        return _warm_parent.fork(arguments, env, cwd, streams)
    stdin, stdout, stderr = streams
    return subprocess.Popen(
        [*command, *arguments], stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd=cwd
    )


@contextlib.contextmanager
def running_ebb(*arguments, stdin=b"", **options):
    """The process, and a function that waits for its result. `stdin` is bytes or a descriptor."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with _readable(stdin) as descriptor:
            process = start_ebb(arguments, (descriptor, out, err), **options)

        def result():
            status = process.wait(240)
            out.seek(0), err.seek(0)
            return subprocess.CompletedProcess(
                arguments, status, out.read().decode(), err.read().decode()
            )

        try:
            yield process, result
        finally:
            process.kill()
            process.wait()


def run_ebb(*arguments, **options):
    """Options in capitals are environment variables."""
    with running_ebb(*arguments, **options) as (_, result):
        return result()


def answer_for(parts, *arguments):
    """The status and the JSON of a command that reads these manifests with `-f`."""
    done = run_ebb(*arguments, "-f", "-", "-ojson", stdin=json.dumps(b.as_list(parts)).encode())
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def codes_in(reasons):
    """Of reasons as the JSON shows them."""
    return [reason["code"] for reason in reasons]


@contextlib.contextmanager
def _readable(stdin):
    """Bytes come through a pipe, as they do from kubectl."""
    if isinstance(stdin, int):
        yield stdin
        return
    theirs, ours = os.pipe()

    def feed():
        with contextlib.suppress(BrokenPipeError), open(ours, "wb") as pipe:
            pipe.write(stdin)

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield theirs
    finally:
        os.close(theirs)
