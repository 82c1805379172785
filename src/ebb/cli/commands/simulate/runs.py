"""Runs each policy on each seed, in as many processes as are asked for."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, MutableSequence, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from types import MappingProxyType
from typing import cast

from ebb.errors import EbbError
from ebb.model.progress import Progress, no_progress
from ebb.simulation.run import RunResult, Simulation
from ebb.simulation.setup import Subject, Trial

_STEPS = 1000
_SECONDS_BETWEEN_REPORTS = 0.1
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Runner:
    def __init__(self, subject: Subject, trials: Sequence[Trial]) -> None:
        self._trials = trials
        self._case = lru_cache(1)(partial(subject.case, trials[0].setup))

    def run(self, trial: int, seed: int, progress: Callable[[float], None]) -> RunResult:
        # Old layouts have reference cycles, so the garbage collector must run, but not often.
        gc.enable()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        return Simulation(self._case(seed), *self._trials[trial]).run(progress)


_worker: tuple[_Runner, MutableSequence[float]]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_trials(
    subject: Subject,
    trials: Sequence[Trial],
    seeds: Sequence[int],
    jobs: int,
    progress: Progress = no_progress,
) -> list[list[RunResult]]:
    """All trials get the first one's demand. They run in reverse, since ebb's take the longest."""
    runs = [(trial, seed) for seed in seeds for trial in reversed(range(len(trials)))]

    def report(done: float) -> None:
        progress("Simulating", int(done * _STEPS), len(runs) * _STEPS)

    if min(jobs, len(runs)) > 1:
        outcomes = _in_parallel(subject, trials, runs, min(jobs, len(runs)), report)
    else:
        runner = _Runner(subject, trials)
        outcomes = []
        for trial, seed in runs:
            outcomes.append(runner.run(trial, seed, lambda share: report(len(outcomes) + share)))
    return [outcomes[index :: len(trials)] for index in reversed(range(len(trials)))]


def _in_parallel(
    subject: Subject,
    trials: Sequence[Trial],
    runs: list[tuple[int, int]],
    jobs: int,
    report: Callable[[float], None],
) -> list[RunResult]:
    # Objects share read-only empty mappings, which cannot be pickled as they are.
    ForkingPickler.register(MappingProxyType, lambda mapping: (dict, (dict(mapping),)))
    # Forking is not safe here, since the progress bar has a thread.
    context = multiprocessing.get_context("spawn")
    shares = cast(MutableSequence[float], context.RawArray("d", len(runs)))
    theirs, ours = context.Pipe(duplex=False)
    with (
        closing(ours),
        ProcessPoolExecutor(jobs, context, _start, (subject, trials, shares, theirs)) as pool,
    ):
        try:
            futures = [pool.submit(_run, index, *run) for index, run in enumerate(runs)]
            while wait(futures, _SECONDS_BETWEEN_REPORTS).not_done:
                report(sum(shares))
            return [future.result() for future in futures]
        except BrokenProcessPool as error:
            message = "a simulation was killed, perhaps for lack of memory. Try fewer --jobs"
            raise EbbError(message) from error
        except BaseException:
            ours.close()
            raise


def _start(
    subject: Subject, trials: Sequence[Trial], shares: MutableSequence[float], lifeline: Connection
) -> None:
    """A worker ends as soon as the command closes `lifeline` or is killed."""
    global _worker
    _worker = _Runner(subject, trials), shares
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _run(index: int, trial: int, seed: int) -> RunResult:
    runner, shares = _worker
    outcome = runner.run(trial, seed, partial(shares.__setitem__, index))
    shares[index] = 1
    return outcome
