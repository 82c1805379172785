"""What a fix's YAML or commands do to a list of manifests, with the rollout that follows."""

import json
import shlex

import yaml

from harness import builders as b


def after_yaml(manifests, text):
    manifests = b.copied(b.flat(manifests))
    for change in yaml.safe_load_all(text):
        [target] = (each for each in manifests if _identity(each) == _identity(change))
        if change.get("$patch") == "delete":
            manifests.remove(target)
            continue
        _merge(target, change)
        if template := change.get("spec", {}).get("template"):
            _roll_out(manifests, target, template)
    return manifests


def _identity(manifest):
    metadata = manifest["metadata"]
    return manifest["apiVersion"], manifest["kind"], metadata["name"], metadata.get("namespace")


def after_commands(manifests, commands):
    manifests = b.copied(b.flat(manifests))
    for command in commands:
        words = shlex.split(command)[1:]
        ns = words[1] if words[0] == "-n" else None
        verb, kind, name, *rest = words[2:] if ns else words
        [target] = (
            each
            for each in manifests
            if each["kind"].lower() == {"pdb": "poddisruptionbudget"}.get(kind, kind)
            and (each["metadata"]["name"], each["metadata"].get("namespace")) == (name, ns)
        )
        if verb == "delete":
            manifests.remove(target)
        elif verb == "annotate":
            pairs = (word.partition("=") for word in rest if word != "--overwrite")
            changes = {key.removesuffix("-"): value or None for key, _, value in pairs}
            _merge(target, {"metadata": {"annotations": changes}})
        elif rest[:2] == ["--type", "json"]:
            for operation in json.loads(rest[-1]):
                assert operation["op"] == "add"
                _add(target, operation["path"].split("/")[1:], operation["value"])
        else:
            _merge(target, body := json.loads(rest[-1]))
            if template := body["spec"].get("template"):
                _roll_out(manifests, target, template)
    return manifests


def _roll_out(manifests, deployment, change):
    """Each new pod takes its old pod's node."""
    for each in manifests:
        if each["metadata"]["name"].startswith(deployment["metadata"]["name"] + "-r1"):
            node = each["spec"].get("nodeName")
            _merge(each if each["kind"] == "Pod" else each["spec"]["template"], change)
            each["spec"] |= {"nodeName": node} if node else {}


def _add(target, path, value):
    key = int(path[0]) if isinstance(target, list) else path[0]
    if path[1:]:
        _add(target[key], path[1:], value)
    else:
        assert target.get(key) != value
        target[key] = value


def _merge(target, change):
    for key, value in change.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        elif key == "topologySpreadConstraints":
            by_key = {rule["topologyKey"]: rule for rule in target[key]}
            for rule in value:
                _merge(by_key[rule["topologyKey"]], rule)
        else:
            target[key] = value
