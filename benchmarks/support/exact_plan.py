"""The most nodes that can go, by CP-SAT, for the clusters of harness.cases.random_plan.

It judges only the final state, and not whether the moves can be put in an order, so it never
frees fewer nodes than a sound plan could.
"""

import itertools
from collections import Counter

from ortools.sat.python import cp_model

from harness.builders import ZONE
from harness.reference import matching as m
from harness.reference.slow_fit import amount, host_ports, request


class Model:
    def __init__(self, manifests):
        self.model = model = cp_model.CpModel()
        self.nodes = {
            manifest["metadata"]["name"]: manifest
            for manifest in manifests
            if manifest["kind"] == "Node"
        }
        pods = [manifest for manifest in manifests if manifest["kind"] == "Pod"]
        self.example = {m.labels_of(pod)["app"]: pod for pod in pods}
        self.before = Counter((m.labels_of(pod)["app"], pod["spec"]["nodeName"]) for pod in pods)
        self.gone = {name: model.new_bool_var(name) for name in self.nodes}
        self.arrived, self.count = {}, {}
        for app, pod in self.example.items():
            for name, node in self.nodes.items():
                arrived = self.arrived[app, name] = model.new_int_var(
                    0, 8 * m.wants_node(pod, node), ""
                )
                model.add(arrived == 0).only_enforce_if(self.gone[name])
                self.count[app, name] = arrived + self.before[app, name] * (1 - self.gone[name])
            total = sum(self.before[app, name] for name in self.nodes)
            model.add(sum(self.count[app, name] for name in self.nodes) == total)
        self.add_room()
        for app, pod in self.example.items():
            self.add_affinities(app, pod)
            for rule in m.spread_rules(pod):
                self.add_spread(app, rule)
                if rule["topologyKey"] == ZONE:
                    self.keep_zones(app)
        for budget in (
            manifest for manifest in manifests if manifest["kind"] == "PodDisruptionBudget"
        ):
            self.add_budget(budget["metadata"]["name"], budget["status"]["disruptionsAllowed"])
        model.maximize(sum(self.gone.values()))

    def flag(self, count):
        is_any = self.model.new_bool_var("")
        self.model.add(count >= 1).only_enforce_if(is_any)
        self.model.add(count == 0).only_enforce_if(~is_any)
        return is_any

    def domains(self, key):
        found = {}
        for name, node in self.nodes.items():
            found.setdefault(m.labels_of(node)[key], []).append(name)
        return found.values()

    def within(self, app, names):
        return sum(self.count.get((app, name), 0) for name in names)

    def add_room(self):
        for name, node in self.nodes.items():
            for resource, unit in (("cpu", 1), ("memory", 1000 * 2**20)):
                used = (
                    request(pod, resource) // unit * self.count[app, name]
                    for app, pod in self.example.items()
                )
                room = amount(node["status"]["allocatable"][resource]) // unit
                self.model.add(sum(used) <= room * (1 - self.gone[name]))
            users = [app for app, pod in self.example.items() if list(host_ports(pod))]
            self.model.add(sum(self.count[app, name] for app in users) <= 1)

    def add_affinities(self, app, pod):
        for kind in ("podAffinity", "podAntiAffinity"):
            for term in m.required_terms(pod, kind):
                other = term["labelSelector"]["matchLabels"]["app"]
                for names in self.domains(term["topologyKey"]):
                    theirs, is_here = self.within(other, names), self.flag(self.within(app, names))
                    rule = theirs >= 1 if kind == "podAffinity" else theirs <= int(other == app)
                    self.model.add(rule).only_enforce_if(is_here)

    def add_spread(self, app, rule):
        """These clusters start within maxSkew, so they must end so."""
        least = self.model.new_int_var(0, 8, "")
        for names in self.domains(rule["topologyKey"]):
            count = self.within(app, names)
            self.model.add(count <= least + rule["maxSkew"])
            lower = self.model.add(count >= least)
            if rule.get("nodeTaintsPolicy") == "Honor":
                lower.only_enforce_if(self.flag(sum(1 - self.gone[name] for name in names)))

    def keep_zones(self, app):
        """A workload with a zone spread stays in as many zones, as ebb promises."""
        zones = self.domains(ZONE)
        before = sum(any(self.before[app, name] for name in names) for names in zones)
        self.model.add(sum(self.flag(self.within(app, names)) for names in zones) >= before)

    def add_budget(self, app, allowed):
        hosts = {name: self.before[app, name] for name in self.nodes if self.before[app, name]}
        evicted = sum(count * self.gone[name] for name, count in hosts.items())
        if not allowed:
            self.model.add(evicted == 0)
        for pair in itertools.combinations(hosts, 2):
            self.model.add(evicted <= allowed).only_enforce_if([self.gone[name] for name in pair])


def max_nodes(manifests, seconds=30):
    """The best found, and the proven upper bound."""
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.parameters.num_workers = 8
    solver.solve(Model(manifests).model)
    return round(solver.objective_value), int(solver.best_objective_bound + 1e-6)
