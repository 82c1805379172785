"""One sandbox, on which seeded drains run one after another."""

import contextlib
import random
import signal
import subprocess
import sys
import threading
import time

from benchmarks.live.faulty_drains.evictors import EVICTORS
from benchmarks.live.faulty_drains.ledger import Ledger, app_of
from harness import builders as b
from harness.commands import EBB, environment
from harness.fast_clock import FAST_EBB
from harness.sandbox import live, move_faults
from harness.sandbox.moves import budgets_counted, is_detached, is_gated, is_ready
from harness.sandbox.proxy import Relay, Service

NODES, DRAINED = ["a1", "a2", "b1", "b2"], "a1"
OF_PODS = ("none", "pods fail", "pods hang", "surges refused", "rollout")
OF_EBB = ("none", "server frozen", "server restarted", "cut off", "killed", "stopped")
_STRATEGIES = (None, None, b.rolling(1, 0), b.rolling(2, 1), b.rolling(0, 1))
_POD_FAULT_SECONDS, _OUTAGE_SECONDS, _DRAIN_SECONDS, _SETTLE_SECONDS = 15, 30, 90, 60


def random_workloads(draw):
    """Three workloads to drain, and a twin of each to roll out."""
    parts = []
    for name in ("w0", "w1", "w2"):
        replicas = draw.choice([1, 2, 3, 3, 4, 6])
        places = [DRAINED, *draw.choices(NODES, [2, 1, 1, 1], k=replicas - 1)]
        settings = {
            "starts_in": draw.choice([1, 2, 4]),
            "min_ready": draw.choice([0, 0, 0, 5]),
            "strategy": draw.choice(_STRATEGIES),
        }
        parts.append(b.workload(name, places, labels={"role": "drained"}, **settings))
        parts.append(b.workload(f"{name}-twin", places, **settings))
        if draw.random() < 0.3:
            parts.append(b.budget(name, name, maxUnavailable=1))
    return parts


class Lane:
    """With `evacuates`, two replicas behind a Service. Otherwise `ebb drain`, and no controller."""

    def __init__(self, evacuates, has_fast_clock, folder):
        self._evacuates, self._folder = evacuates, folder
        self._command = FAST_EBB if has_fast_clock else EBB
        self._stack = contextlib.ExitStack()
        self._replicas, self._process = [], None

    def __enter__(self):
        enter = self._stack.enter_context
        command = [sys.executable, "-m", "harness.sandbox.restartable"]
        self.api = api = enter(live.sandbox("0.4", command=command))
        api.process.stdout.readline()
        api.create(b.nodes(" ".join(NODES)))
        self._relay = enter(Relay(api.address.port))
        self._kubeconfig = api.kubeconfig_with(self._folder / "kubeconfig", server=self._relay.url)
        if self._evacuates:
            self._service = enter(Service())
            self._stack.callback(lambda: [replica.__exit__() for replica in self._replicas])
            for _ in range(2):
                self._start_replica()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, seed):
        api, draw = self.api, random.Random(seed)
        self._said = ""
        api.load(random_workloads(draw))
        budgets_counted(api)
        live.eventually(self._is_settled, _SETTLE_SECONDS, 0.5)
        of_pods, of_ebb, evictor = draw.choice(OF_PODS), draw.choice(OF_EBB), draw.choice(EVICTORS)
        ledger = Ledger(api, DRAINED)
        ledger.start()
        failed_before = self._failed_open()
        with contextlib.ExitStack() as pod_fault:
            self._begin(of_pods, pod_fault)
            api.patch("Node", DRAINED, {"spec": {"unschedulable": True}})
            drain = threading.Thread(target=self._drain, args=[evictor])
            drain.start()
            for name in ("w0", "w1", "w2"):
                move_faults.roll_out(api, f"{name}-twin")
            self._until_a_move_is_under_way(drain)
            ends = time.monotonic() + _POD_FAULT_SECONDS
            time.sleep(draw.uniform(0, 4))
            for name in ("w0", "w0-twin") if of_pods == "rollout" else ():
                move_faults.roll_out(api, name)
            self._strike(of_ebb)
            if of_pods not in ("none", "rollout"):
                time.sleep(max(ends - time.monotonic(), 0))
        drain.join()
        if of_ebb in ("killed", "stopped") and not self._evacuates:
            self._drain(evictor)
        with contextlib.suppress(AssertionError):
            live.eventually(self._is_settled, _SETTLE_SECONDS, 0.5)
            live.eventually(self._have_rollouts_ended, _SETTLE_SECONDS, 0.5)
        ledger.is_wanted = False
        result = self._judge(ledger, rolled_out=["w0"] if of_pods == "rollout" else [])
        # A restarted API server counts from 0.
        failed_before *= of_ebb != "server restarted"
        result["evictions that failed open"] = self._failed_open() - failed_before
        self._clear()
        how = {"evictor": evictor.__name__} if self._evacuates else {"said": self._said}
        return {"faults": [of_pods, of_ebb], **result, **how}

    def _until_a_move_is_under_way(self, drain):
        at_first = live.names(self._drained_pods())

        def has_begun():
            return not drain.is_alive() or live.names(self._drained_pods()) != at_first

        # With surges refused, nothing may move at all.
        with contextlib.suppress(AssertionError):
            live.eventually(has_begun, 15, 0.2)

    def _drained_pods(self):
        return [pod for pod in self.api.pods() if not app_of(pod).endswith("-twin")]

    def _judge(self, ledger, rolled_out):
        pods, fewest = self._drained_pods(), ledger.fewest_ready
        apps = ("w0", "w1", "w2")
        left = [
            pod
            for pod in pods
            if is_detached(pod) or is_gated(pod) or "nodeName" not in pod["spec"]
        ]
        return {
            "fewest": {app: (fewest[app], fewest[f"{app}-twin"]) for app in apps},
            "fewer Ready than a rollout": any(fewest[app] < fewest[f"{app}-twin"] for app in apps),
            # A rollout deletes Ready pods by itself.
            "Ready replacements deleted": sum(
                ledger.wasted(app) for app in apps if app not in rolled_out
            ),
            "pods detached, gated or Pending": len(left),
            "nodes tainted": len(self.api.taints()),
            "tracebacks": self._said.count("Traceback"),
            "emptied": not self._pods_to_go(),
        }

    def _begin(self, fault, stack):
        faults = {
            "pods fail": move_faults.new_pods_fail,
            "pods hang": move_faults.new_pods_hang,
            "surges refused": move_faults.surges_refused,
        }
        if fault in faults:
            stack.enter_context(faults[fault](self.api))

    def _strike(self, fault):
        api = self.api
        if fault == "server frozen":
            api.freeze("kube-apiserver", _OUTAGE_SECONDS)
            time.sleep(_OUTAGE_SECONDS)
        elif fault == "server restarted":
            print(file=api.process.stdin, flush=True)
            api.process.stdout.readline()
            live.eventually(self._is_up, 120, 0.2)
        elif fault == "cut off":
            with move_faults.cut_off(self._relay):
                time.sleep(_OUTAGE_SECONDS)
        elif fault in ("killed", "stopped"):
            self._end_ebb(signal.SIGKILL if fault == "killed" else signal.SIGTERM)

    def _end_ebb(self, number):
        if not self._evacuates:
            self._process.send_signal(number)
            return
        leader = live.leader_of(self._replicas)
        self._service.remove(leader)
        leader.process.send_signal(number)
        self._replicas.remove(leader)
        leader.process.wait()
        leader.__exit__()
        self._start_replica()

    def _start_replica(self):
        flags = "--evacuate", "--all-workloads", "--land"
        replica = live.Controller(self._kubeconfig, self._service, *flags, command=self._command)
        self._replicas.append(replica.__enter__())
        self._service.add(replica)

    def _drain(self, evictor):
        if self._evacuates:
            evictor(self.api, self._pods_to_go(), time.monotonic() + _DRAIN_SECONDS)
            return
        flags = ["--yes", "--pod-selector=role=drained", f"--timeout={_DRAIN_SECONDS}s"]
        self._process = subprocess.Popen(
            [*self._command, "drain", DRAINED, *flags],
            env=environment(KUBECONFIG=self._kubeconfig),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._said += self._process.communicate()[1]

    def _pods_to_go(self):
        here = (pod for pod in self._drained_pods() if pod["spec"].get("nodeName") == DRAINED)
        return sorted(live.names(here))

    def _failed_open(self):
        counter = "apiserver_admission_webhook_fail_open_count"
        return self.api.server_metric(counter, 'name="evacuation.kube-ebb.io"')

    def _is_up(self):
        with contextlib.suppress(*move_faults.AWAY):
            return self.api.raw("GET", "/readyz")

    def _is_settled(self):
        pods, tops = self._drained_pods(), self.api.items("Deployment")
        wanted = sum(top["spec"]["replicas"] for top in tops) // 2
        is_whole = len(pods) == wanted and all(map(is_ready, pods))
        return is_whole and not any(map(is_detached, pods)) and self._are_caches_current()

    def _have_rollouts_ended(self):
        return all(
            top["status"].get("observedGeneration") == top["metadata"]["generation"]
            and top["status"].get("updatedReplicas") == top["status"].get("replicas")
            for top in self.api.items("Deployment")
        )

    def _are_caches_current(self):
        return all(replica.probe("/readyz") == 200 for replica in self._replicas)

    def _clear(self):
        api, now = self.api, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}

        def is_empty():
            for kind in ("PodDisruptionBudget", "Deployment", "ReplicaSet", "Pod"):
                api.call("DELETE", live.path_of(kind), now)
            return not api.items("Pod") and not api.items("ReplicaSet")

        live.eventually(is_empty, 120, 0.3)
        api.patch("Node", DRAINED, {"spec": {"unschedulable": None}})
