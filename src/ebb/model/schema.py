"""Checks a document against its structs, and says plainly what is wrong, and where.

msgspec gives the place of a fault only inside its message, so `find_fault` looks for it again.
"""

import difflib
import re
from collections.abc import Iterator
from enum import Enum
from itertools import cycle
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from ebb.errors import InputError


class Section(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A mapping in one of ebb's own files."""


T = TypeVar("T", bound=Section)
V = TypeVar("V")


class FieldError(ValueError):
    """What is wrong at one place in a document."""

    def __init__(self, path: str, problem: str, value: object = None, form: Any = None) -> None:
        self.path, self.problem, self.value, self.form = path.strip("."), problem, value, form

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}" if self.path else self.problem

    def within(self, outer: str) -> "FieldError":
        return FieldError(f"{outer}.{self.path}", self.problem)


def find_fault(
    error: Exception, value: object, form: Any, path: str = "", strict: bool = True
) -> FieldError:
    """The innermost part of `value` that does not fit. `error` is msgspec's for all of it."""
    for step, part, part_form in _parts(value, form):
        try:
            msgspec.json.decode(msgspec.json.encode(part), type=part_form, strict=strict)
        except msgspec.ValidationError as inner:
            return find_fault(inner, part, part_form, path + step, strict)
    message = str(error)
    return FieldError(path, message[:1].lower() + message[1:], value, form)


def format_version(stated: object) -> int | None:
    """Editors and templates also write 1 as "1" or 1.0. None if it is no whole number."""
    whole = re.fullmatch(r"([0-9]{1,9})(\.0*)?", str(stated).strip())
    return int(whole[1]) if whole else None


def checked(document: object, form: type[T], source: str, strict: bool = True) -> T:
    """Unless `strict`, "0.5" is a number."""
    try:
        return msgspec.convert(document, form, strict=strict)
    except msgspec.ValidationError as error:
        fault = find_fault(error, document, form, strict=strict)
        raise InputError(f"{source}: {_explain(fault)}") from error


def json_or_none(text: str | bytes | msgspec.Raw, form: type[V], strict: bool = True) -> V | None:
    """None if it is not JSON of that form, for callers that need not say why."""
    try:
        return msgspec.json.decode(text, type=form, strict=strict)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def did_you_mean(word: str, choices: list[str]) -> str:
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]}?"
    return f"The choices are {', '.join(choices)}."


def _explain(fault: FieldError) -> str:
    value, where = fault.value, f" in {fault.path}" if fault.path else ""
    forms = [form for form in _alternatives(fault.form) if form is not NoneType]
    for form in forms:
        if isinstance(value, dict) and _is_a(form, Section):
            keys = list(form.__struct_encode_fields__)
            if unknown := [key for key in value if key not in keys]:
                return f"unknown key {unknown[0]!r}{where}. {did_you_mean(unknown[0], keys)}"
        if isinstance(value, str) and _is_a(form, Enum):
            noun = form.__name__.lower()
            return f"unknown {noun} {value!r}{where}. {did_you_mean(value, list(form))}"
    # A number in quotes may only be out of range, which msgspec says well.
    if isinstance(value, str) and forms in ([int], [float]) and value.strip("-.0123456789"):
        if where.endswith("price"):
            return f"expected a plain number{where}: 0.19, with no currency"
        return f"expected a plain number{where}: 300 for five minutes, or 0.5 for 50%"
    return fault.problem + where


def _parts(value: object, form: Any) -> Iterator[tuple[str, object, Any]]:
    """Each field, entry or item: its step in a path, its value, and the type that it must have."""
    for alternative in _alternatives(form):
        container, inner = get_origin(alternative), get_args(alternative)
        if isinstance(value, dict) and _is_a(alternative, msgspec.Struct):
            for field in msgspec.structs.fields(alternative):
                if field.encode_name in value:
                    yield f".{field.encode_name}", value[field.encode_name], field.type
        elif isinstance(value, dict) and container is dict:
            for key, entry in value.items():
                yield f".{key}", entry, inner[1]
        elif isinstance(value, list) and container in (list, tuple):
            item_forms = cycle(each for each in inner if each is not ...)
            for index, item in enumerate(value):
                yield f"[{index}]", item, next(item_forms)


def _alternatives(form: Any) -> list[Any]:
    """The members of a union, without their constraints."""
    if get_origin(form) is Annotated:
        return _alternatives(get_args(form)[0])
    if get_origin(form) in (Union, UnionType):
        return [each for member in get_args(form) for each in _alternatives(member)]
    return [form]


def _is_a(form: Any, base: type) -> bool:
    return isinstance(form, type) and issubclass(form, base)
