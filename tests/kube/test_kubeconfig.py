import json
import os

import pytest

from ebb.controller.runtime.options import parse_webhook
from ebb.errors import InputError
from ebb.kube import kubeconfig
from ebb.kube.kubeconfig import find_connection


def write(path, name, current=None, user=()):
    path.parent.mkdir(exist_ok=True)
    document = {
        "current-context": current,
        "clusters": [{"name": name, "cluster": {"server": f"https://{path.stem}.invalid"}}],
        "users": [{"name": name, "user": dict(user)}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
    }
    path.write_text(json.dumps(document))
    return path


def test_the_first_file_wins_as_in_kubectl(tmp_path, monkeypatch):
    files = [
        tmp_path / "absent",
        write(tmp_path / "first", "staging", current="staging"),
        write(tmp_path / "second", "production", current="production"),
        write(tmp_path / "third", "staging"),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert find_connection().server == "https://first.invalid"
    assert find_connection(context="production").namespace == "production"
    assert find_connection(files[2]).server == "https://second.invalid"
    with pytest.raises(InputError, match="no context is named 'qa'"):
        find_connection(context="qa")


def test_paths_are_relative_to_their_file(tmp_path):
    path = write(tmp_path / "kube" / "config", "a", "a", {"tokenFile": "token"})
    assert find_connection(path).token_file == tmp_path / "kube" / "token"


def test_broken_yaml_is_reported_without_its_secrets(tmp_path):
    (tmp_path / "config").write_text("users:\n- token: 'hunter2\n")
    with pytest.raises(InputError, match="is not a kubeconfig") as caught:
        find_connection(tmp_path / "config")
    assert "hunter2" not in str(caught.value)


def test_a_pods_own_account_is_the_last_resort_and_needs_no_home(tmp_path, monkeypatch):
    for name, text in (("namespace", "ebb-system\n"), ("ca.crt", "authority")):
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(os, "getuid", lambda: 65532)
    for name in ("KUBECONFIG", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    found = find_connection()
    assert (found.server, found.namespace) == ("https://[::1]:6443", "ebb-system")
    assert (found.token_file, found.in_cluster) == (tmp_path / "token", True)


def test_a_service_is_called_by_its_cluster_name():
    webhook = parse_webhook(None, None, "ebb-system/ebb", None)
    assert (webhook.address.host, webhook.listen) == ("ebb.ebb-system.svc", (None, 8443))


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (("admission", None, None, None), "needs --webhook-url"),
        ((None, "http://127.0.0.1:1", None, None), "takes https://HOST:PORT"),
        ((None, "https://127.0.0.1:x", None, None), "takes https://HOST:PORT"),
        ((None, None, "ebb", None), "takes NAMESPACE/NAME"),
        ((None, "https://127.0.0.1:1", "a/b", None), "not both"),
        ((None, "https://127.0.0.1:1", None, "8443"), "takes HOST:PORT"),
    ],
)
def test_bad_webhook_flags(flags, says):
    with pytest.raises(InputError, match=says):
        parse_webhook(*flags)
