"""Where the cluster is and who we are, decided as kubectl decides it. Nothing is ever written."""

import base64
import binascii
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ebb.errors import InputError
from ebb.inputs.decoding.shapes import without_nulls
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.inputs.files.sources import read_file
from ebb.model.markers import SYSTEM_NAMESPACE

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class ExecPlugin(Struct, rename="camel"):
    """A kubeconfig's credential plugin."""

    command: str
    api_version: str = "client.authentication.k8s.io/v1beta1"
    args: list[str] = []
    env: list[dict[str, str]] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


@dataclass(frozen=True)
class Connection:
    """A cluster's address, and how to authenticate to it."""

    server: str
    namespace: str = "default"
    in_cluster: bool = False
    authority: bytes | None = None
    authority_file: Path | None = None
    """Read again from time to time, in place of `authority`."""
    insecure: bool = False
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    certificate: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    is_oidc: bool = False
    token_file: Path | None = None
    exec_plugin: ExecPlugin | None = field(default=None, repr=False)
    exec_cluster_config: Any = None
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    state_namespace: str = SYSTEM_NAMESPACE
    """Where the controller and every CLI find the same ConfigMap and Leases."""


class _Cluster(Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None
    extensions: list[dict[str, Any]] = []


class _User(Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    exec: ExecPlugin | None = None
    auth_provider: dict[str, Any] | None = None
    act_as: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []


class _Context(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(Struct):
    name: str = ""
    cluster: _Cluster = msgspec.field(default_factory=_Cluster)
    user: _User = msgspec.field(default_factory=_User)
    context: _Context = msgspec.field(default_factory=_Context)


class _File(Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


def find_connection(kubeconfig: Path | None = None, context: str | None = None) -> Connection:
    """--kubeconfig, else $KUBECONFIG, else ~/.kube/config, else the pod's service account."""
    listed = [Path(entry) for entry in os.environ.get("KUBECONFIG", "").split(os.pathsep) if entry]
    # Path.home() raises for a user with no home, as a container's may be.
    candidates = listed or [Path(os.path.expanduser("~/.kube/config"))]
    paths = [kubeconfig] if kubeconfig else [path for path in candidates if path.exists()]
    if paths:
        return _from_files({path: _read(path) for path in paths}, context)
    if not context and "KUBERNETES_SERVICE_HOST" in os.environ and SERVICE_ACCOUNT.is_dir():
        return _from_pod()
    tried = ", ".join(map(str, candidates))
    raise InputError(f"no kubeconfig at {tried}. Name one with --kubeconfig or $KUBECONFIG.")


def _from_pod() -> Connection:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return Connection(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        namespace=read_file(SERVICE_ACCOUNT / "namespace").decode().strip(),
        in_cluster=True,
        authority_file=SERVICE_ACCOUNT / "ca.crt",
        token_file=SERVICE_ACCOUNT / "token",
    )


def _read(path: Path) -> _File:
    documents = yaml_documents(read_file(path), f"{path} is not a kubeconfig")
    try:
        return msgspec.convert(without_nulls(next(filter(None, documents), {})), _File)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a kubeconfig: {error}") from error


def _from_files(files: dict[Path, _File], context_name: str | None) -> Connection:
    names = ", ".join(map(str, files))

    def first(section: str, name: str) -> tuple[_Entry, Path]:
        """As with every value, the first file that has it wins. Its paths are relative to it."""
        entries = [
            (entry, path) for path, file in files.items() for entry in getattr(file, section)
        ]
        for entry, path in entries:
            if entry.name == name:
                return entry, path.absolute().parent
        known = ", ".join(entry.name for entry, _ in entries) or "none"
        raise InputError(f"{names}: no {section[:-1]} is named {name!r} (there are: {known})")

    current = (file.current_context for file in files.values() if file.current_context)
    context_name = context_name or next(current, None)
    if not context_name:
        raise InputError(f"{names}: no current-context is set. Name one with --context.")
    context = first("contexts", context_name)[0].context
    cluster_entry, cluster_folder = first("clusters", context.cluster)
    user_entry, folder = first("users", context.user) if context.user else (_Entry(), Path())
    cluster, user = cluster_entry.cluster, user_entry.user
    if not cluster.server:
        raise InputError(f"{names}: cluster {context.cluster!r} has no server")
    plugin = user.exec
    if plugin and os.sep in plugin.command:
        plugin.command = str(folder / plugin.command)
    extensions = {
        extension.get("name"): extension.get("extension") for extension in cluster.extensions
    }
    return Connection(
        server=(cluster.server if "://" in cluster.server else f"https://{cluster.server}").rstrip(
            "/"
        ),
        namespace=context.namespace or "default",
        authority=_pem(
            cluster.certificate_authority_data, cluster.certificate_authority, cluster_folder
        ),
        insecure=cluster.insecure_skip_tls_verify,
        tls_server_name=cluster.tls_server_name,
        proxy=cluster.proxy_url,
        certificate=_pem(user.client_certificate_data, user.client_certificate, folder),
        key=_pem(user.client_key_data, user.client_key, folder),
        token=user.token or _provider_token(user),
        is_oidc=not user.token and user.auth_provider is not None,
        token_file=folder / user.token_file if user.token_file else None,
        exec_plugin=plugin,
        exec_cluster_config=extensions.get("client.authentication.k8s.io/exec"),
        headers=_headers(user),
    )


def _pem(data: str, path: str, folder: Path) -> bytes | None:
    try:
        return base64.b64decode(data) if data else read_file(folder / path) if path else None
    except binascii.Error as error:
        raise InputError(
            f"a certificate or key in the kubeconfig is not base64: {error}"
        ) from error


def _provider_token(user: _User) -> str | None:
    if user.auth_provider is None:
        return None
    if token := user.auth_provider.get("config", {}).get("id-token"):
        return str(token)
    name = user.auth_provider.get("name")
    if name == "oidc":
        raise InputError(
            "the kubeconfig's oidc auth-provider has no id-token. Get one with any kubectl "
            "command that calls the cluster, or use an exec plugin such as kubelogin."
        )
    raise InputError(
        f"the kubeconfig's auth-provider {name!r} is not supported. Use an exec plugin."
    )


def _headers(user: _User) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-User", user.act_as), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    if user.username:
        secret = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        headers.append(("Authorization", f"Basic {secret}"))
    return tuple((name, value) for name, value in headers if value)
