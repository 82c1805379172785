"""Which parts of a text that does not parse hold objects that ebb reads.

To skip one of those would make nodes look emptier than they are. So a part counts as unused only
if it names no kind that ebb reads, or if each of its objects plainly is of another kind.
"""

import re

from ebb.inputs.decoding.resources import BY_KIND, EVERYTHING, resource_of

_DOCUMENT_START = re.compile(rb"^(?=---(?:\s|$))", re.MULTILINE)
_ANY_KNOWN_KIND = re.compile(
    rf"""kind["']?\s*:\s*["']?({"|".join(BY_KIND)}|List|\{{\{{)""".encode(), re.IGNORECASE
)
_OBJECT_FIELD = re.compile(rb"""(apiVersion|metadata)["']?\s*:""")
# kubectl prints a List's apiVersion first, and its kind last.
_LIST_START = re.compile(rb"\W*apiVersion\W+v1\W+items")
# The field starts its line, or stands in the outermost braces of that line.
_FIELD = rb"""^([ -]*)(?:\{[^{}\n]*?)??["']?%b["']?: *["']?([\w./-]+)"""
_KIND = re.compile(_FIELD % b"kind", re.MULTILINE)
_API_VERSION = re.compile(_FIELD % b"apiVersion", re.MULTILINE)
_NAMES_READ = [resource.only_name.encode() for resource in EVERYTHING if resource.only_name]


def without_unused_documents(data: bytes) -> bytes:
    """The other documents stay on their lines, so that an error names the right one."""
    documents = _DOCUMENT_START.split(data)
    return b"".join(text if _is_used(text) else b"\n" * text.count(b"\n") for text in documents)


def names_a_config_map_that_is_read(data: bytes) -> bool:
    return any(name in data for name in _NAMES_READ)


def _is_used(text: bytes) -> bool:
    kinds, versions = _fields(_KIND, text), _fields(_API_VERSION, text)
    levels = sorted(kinds.keys() | versions.keys())
    has_list = bool(levels) and "List" in kinds.get(levels[0], ())
    if _LIST_START.match(text) and not (levels and levels[0] in kinds):
        return True
    if not (_ANY_KNOWN_KIND.search(text) and _OBJECT_FIELD.search(text)):
        return False
    # Deeper kinds are references, such as an owner or an HPA's target.
    own_levels = levels[:2] if has_list else levels[:1]
    if len(own_levels) < (2 if has_list else 1):
        return True
    for level in own_levels:
        if len(kinds.get(level, ())) != len(versions.get(level, ())):
            return True
        pairs = zip(kinds[level], versions[level], strict=True)
        if any(_is_read(kind.removesuffix("List"), version, text) for kind, version in pairs):
            return True
    return False


def _fields(pattern: re.Pattern[bytes], text: bytes) -> dict[int, list[str]]:
    """The field's values, by how far they are indented."""
    found: dict[int, list[str]] = {}
    for match in pattern.finditer(text):
        found.setdefault(len(match[1]), []).append(match[2].decode())
    return found


def _is_read(kind: str, version: str, text: bytes) -> bool:
    if kind == "ConfigMap":
        return names_a_config_map_that_is_read(text)
    spelt = next((known for known in BY_KIND if known.lower() == kind.lower()), kind)
    return resource_of(spelt, "" if version.startswith("extensions/") else version) is not None
