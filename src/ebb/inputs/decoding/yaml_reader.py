"""PyYAML's safe loader, with bounds on nesting and aliases, and text where Kubernetes has text."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer

from ebb.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000

# An unquoted 1.10, no or True stays as it was typed in these fields, and in what those hold.
_IS_TEXT = {"name", "namespace", "nodeName", "uid", "key", "value", "status"}
_HOLDS_TEXT = {"labels", "annotations", "matchLabels", "nodeSelector", "values", "namespaces"}
# YAML 1.1 would read 010 as 8, 12:30 as 750, and 1e3 as text.
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_TOO_DEEP = f"nested too deeply: more than {MAX_DEPTH} levels"
_TAG = "tag:yaml.org,2002:"


class _Loader(Composer, yaml.CSafeLoader):
    """It composes in Python, as the composer in C has no bound on its recursion."""

    def __init__(self, data: bytes) -> None:
        yaml.CSafeLoader.__init__(self, data)
        Composer.__init__(self)
        self._path: list[Any] = []
        self._anchored: dict[str, tuple[yaml.Node, int, int]] = {}
        self._size = self._aliased = self._deepest = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            return self._alias(self.get_event())
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        self._reach(event, levels=0 if isinstance(event, yaml.ScalarEvent) else 1)
        self._path.append(str(index.value) if isinstance(index, yaml.ScalarNode) else None)
        self.anchors.clear()  # Else PyYAML refuses an anchor's second use, which YAML allows.
        node: Any = super().compose_node(parent, index)
        self._size += 1 + len(getattr(event, "value", "")) // 64
        if event.anchor:
            levels = self._deepest - len(self._path) + 1
            self._anchored[event.anchor] = node, self._size - size_before, levels
        self._deepest = max(self._deepest, deepest_before)
        if isinstance(parent, yaml.MappingNode) and index is None:
            self._key(node, parent)
        elif isinstance(node, yaml.ScalarNode):
            self._scalar(node, event.implicit[0])
        else:
            node.tag = _TAG + ("map" if isinstance(node, yaml.MappingNode) else "seq")
            if self._path == [None, "items", None]:  # Nodes take many times their values' memory.
                node = yaml.ScalarNode(_TAG + "str", self.construct_document(node))
        self._path.pop()
        return node

    def _reach(self, event: Any, levels: int) -> None:
        self._deepest = max(self._deepest, len(self._path) + levels)
        if self._deepest > MAX_DEPTH:
            raise _refusal(event, _TOO_DEEP)

    def _alias(self, event: Any) -> yaml.Node:
        if event.anchor not in self._anchored:
            raise _refusal(event, "an alias has no finished anchor before it")
        node, size, levels = self._anchored[event.anchor]
        self._reach(event, levels)
        self._size, self._aliased = self._size + size, self._aliased + size
        if self._aliased > MAX_ALIASED_VALUES + 4 * (self._size - self._aliased):
            raise _refusal(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        return node

    def _key(self, key: yaml.Node, mapping: yaml.MappingNode) -> None:
        if not isinstance(key, yaml.ScalarNode):
            raise _refusal(key, "a key must be a string")
        earlier = (other.value for other, _ in mapping.value)
        if key.value in ("kind", "apiVersion") and key.value in earlier:
            raise _refusal(key, f"a second {key.value!r} in one object: is a --- line missing?")
        key.tag = _TAG + "str"
        if key.value == "<<":  # PyYAML keeps only the last of several that are spelled alike.
            key.tag, key.value = _TAG + "merge", f"<<{len(mapping.value)}"

    def _scalar(self, node: yaml.ScalarNode, is_plain: bool) -> None:
        if is_plain and node.tag == _TAG + "null":
            return
        is_text = self._path[-1] in _IS_TEXT or not _HOLDS_TEXT.isdisjoint(self._path[-2:-1])
        if is_plain and not is_text and _NUMBER.fullmatch(node.value):
            node.value = (int if node.value.lstrip("+-").isdigit() else float)(node.value)
        if not is_plain or is_text or node.tag != _TAG + "bool":
            node.tag = _TAG + "str"


def _refusal(at: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)


def yaml_documents(data: bytes, source: str) -> Iterator[Any]:
    """No error quotes the text, which may hold a secret."""
    try:
        yield from yaml.load_all(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        # libyaml looks ahead, and may meet its own limit first.
        problem = _TOO_DEEP if error.problem == "exceeded maximum nesting depth" else error.problem
        raise InputError(f"{source}: {line}not valid YAML or JSON: {problem}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: not a YAML or JSON text: {error.reason}") from error
