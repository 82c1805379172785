"""`ebb status --since` beside an independent watch: a dry run, and then ebb turned on.

The watch reads none of ebb's marks, and takes the observed time from when this script saw the
controllers ready and stopped them. It takes about three minutes.
"""

import contextlib
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import builders as b
from harness.cases.swaps import TYPES, sized
from harness.commands import run_ebb
from harness.sandbox import live
from harness.sandbox.bookkeeper import Bookkeeper, report, reported
from harness.sandbox.launcher import Launcher, price_file
from harness.sandbox.live import Controller, eventually, path_of
from harness.sandbox.moves import evict, keep_evicting, settled

PRICES = {each.name: each.price for each in TYPES}
QUIET_SECONDS = 20
LOOPS = {"intervalSeconds": 1, "removableSeconds": 0, "coolDownSeconds": 0, "minPerZone": 0}
POOL = "karpenter.sh/nodepool"
OF_LOOP = {"karpenter.sh/capacity-type": "on-demand"}
OF_OTHERS = {"team": "others"}


def theirs(name, size="large"):
    return sized(name, size, labels=OF_OTHERS)


def load(api):
    """The loop may touch only its own nodes, so each disruption has one possible cause."""
    slow = {"starts_in": 3, "nodeSelector": OF_OTHERS}
    moved = {"starts_in": 2, "nodeSelector": {POOL: "general"}, "cpu": "250m"}
    api.load(
        [theirs(name) for name in ("b1", "b2", "b3", "b4")],
        sized("b5", "large", "fixed", labels=OF_OTHERS),
        [sized(name, "huge", "general", labels=OF_LOOP) for name in ("a1", "a2")],
        b.workload("web", "a1 a1 a2", **moved),
        b.workload("queue", "a1 a2", strategy=b.rolling(0, 1), **moved),
        b.workload("shop", "b1 b1 b2 b4 b5", cpu="1", **slow),
        b.workload("single", "b1", **slow),
        b.workload("cache", "b1 b2 b5", strategy=b.rolling(0, 1), **slow),
        b.workload("held", "b3", annotations=b.ENABLED, **slow),
    )


def on_node(api, node):
    return [pod["metadata"]["name"] for pod in api.pods() if pod["spec"].get("nodeName") == node]


def remove_node(api, name):
    eventually(lambda: not on_node(api, name))
    api.call("DELETE", path_of("Node", name))


def scale_down_like(api, books, cause, node, taint):
    """What that autoscaler does: it taints the node, evicts its pods and deletes it."""
    books.act_as(cause)
    api.patch("Node", node, {"spec": {"taints": [b.taint(taint)]}})
    time.sleep(1)
    for pod in on_node(api, node):
        assert evict(api, pod) == 201
    remove_node(api, node)
    settled(api)


def evict_one(api, books, app):
    books.act_as("other-eviction")
    assert evict(api, api.pods(app)[0]["metadata"]["name"]) == 201


def scale(api, books, app, replicas):
    books.wanted[app] = replicas
    api.scale(app, replicas)
    settled(api)


def dry_run(api, books, replicas):
    evict_one(api, books, "shop")
    # In the middle of a shortage.
    time.sleep(1)
    replicas[0].process.kill()
    settled(api)
    scale_down_like(api, books, "karpenter", "b5", "karpenter.sh/disrupted")
    api.load(theirs("b6", "small"))
    scale(api, books, "shop", 8)
    scale_down_like(api, books, "cluster-autoscaler", "b4", "ToBeDeletedByClusterAutoscaler")
    scale(api, books, "shop", 5)


def turned_on(api, books):
    """Returns the nodes that the loop's swaps and drains emptied, by its own Events."""
    books.act_as("ebb-loop")
    with Launcher(api):
        api.annotate("Namespace", "kube-system", {"kube-ebb.io/paused": None})
        eventually(lambda: len(api.events("Emptied")) >= 2, 120)
        settled(api)
    emptied = Counter(
        "replaced" if "is replaced by" in event["note"] else "emptied"
        for event in api.events("Emptied")
    )
    for name in ("a1", "a2"):
        remove_node(api, name)
    api.load(theirs("b7"))
    books.act_as("evacuation")
    [held] = api.pods("held")
    assert keep_evicting(api, held["metadata"]["name"])[0] == 429
    settled(api)
    books.act_as("ebb-command")
    # It waits for the loop's Lease.
    status, result = live.act(api, "drain", "b1")
    assert status == 0, result
    remove_node(api, "b1")
    settled(api)
    return emptied


@contextlib.contextmanager
def running(stretches, *controllers):
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(controllers[0]())]
        start = time.time()
        replicas += [stack.enter_context(make()) for make in controllers[1:]]
        time.sleep(QUIET_SECONDS)
        yield replicas
        time.sleep(QUIET_SECONDS)
        stretches.append((start, time.time()))
        for replica in replicas:
            if replica.process.poll() is None:
                replica.process.terminate()


def play(api, books, prices):
    def dry():
        return Controller(api.kubeconfig, "standing", "--dry-run", *prices)

    def real():
        flags = "--consolidate", "--evacuate", "--all-workloads", *prices
        config = {"loops": LOOPS | {"nodeSelector": f"{POOL}=general"}}
        return Controller(api.kubeconfig, "admission", *flags, config=config)

    before, after = [], []
    with running(before, dry, dry) as replicas:
        dry_run(api, books, replicas)
    api.annotate("Namespace", "kube-system", {"kube-ebb.io/paused": "true"})
    with running(after, real):
        emptied = turned_on(api, books)
    # No controller runs, so this time is in neither's figures.
    time.sleep(10)
    with running(after, lambda: Controller(api.kubeconfig, "standing", *prices)):
        evict_one(api, books, "single")
        settled(api)
    books.act_as(None)
    return before, after, emptied


def compare(found, books, before, after, emptied, done):
    def row(name, ours, theirs):
        ratio = f"{ours / theirs:.4f}" if theirs else ""
        print(f"{name:<44}{ours:>12.6g}{theirs:>12.6g}{ratio:>9}")

    print(f"{'':<44}{'report':>12}{'watch':>12}{'ratio':>9}")
    pods, short = reported(found, "pods"), reported(found, "secondsShort")
    for key in sorted({*pods, *books.pods}):
        row(f"pods: {' '.join(key)}", pods.get(key, 0), books.pods[key])
    for key in sorted({*short, *books.short}):
        row(f"seconds short: {' '.join(key)}", short.get(key, 0), round(books.short[key], 3))
    row("pods, in all", found["disruptions"]["pods"], books.pods.total())
    row("seconds short, in all", found["disruptions"]["secondsShort"], sum(books.short.values()))
    by_loop = sum(count for (_, cause), count in books.pods.items() if cause == "ebb-loop")
    row("the loops' evictions, in `Done`", done["evictions"], by_loop)
    for change in ("added", "removed", "replaced", "emptied"):
        row(f"nodes {change}", found["nodes"][change], (books.nodes + emptied)[change])
    both = [*before, *after]
    row("seconds observed", found["observedSeconds"], sum(end - start for start, end in both))
    row("cost", found["cost"][0]["amount"], books.cost(both))
    for side, stretches in (("before", before), ("after", after)):
        ours = found["unitCost"][side]["monthlyUnitCost"]["amount"]
        theirs = 730 * books.cost(stretches) / books.unit_hours(stretches)
        row(f"cost for each unit, {side}", ours, theirs)
    return pods == books.pods


def main(page=None):
    with live.sandbox("--grace", "0.5") as api, tempfile.TemporaryDirectory() as folder:
        load(api)
        prices = "--node-types", str(price_file(Path(folder)))
        with Bookkeeper(api, PRICES) as books:
            before, after, emptied = play(api, books, prices)
        html = ["--html", page] if page else []
        shown = run_ebb("status", "--since=7d", *html, KUBECONFIG=api.kubeconfig)
        print(shown.stdout, shown.stderr, sep="", file=sys.stderr)
        status = json.loads(run_ebb("status", "-ojson", KUBECONFIG=api.kubeconfig).stdout)
        if not compare(report(api), books, before, after, emptied, status["done"]):
            sys.exit("The counts differ.")


if __name__ == "__main__":
    main(*sys.argv[1:])
