"""Checks a document that a user wrote against its structs, and says plainly what is wrong."""

import difflib
import re
from typing import Any, TypeVar

import msgspec

from ebb.errors import InputError


class Section(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A mapping in one of ebb's own files."""


T = TypeVar("T", bound=Section)


def checked(document: object, form: type[T], source: str, path: str = "", strict: bool = True) -> T:
    """`path` is where the document stands in its file. Unless `strict`, "0.5" is a number."""
    try:
        return msgspec.convert(document, form, strict=strict)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {_explain(str(error), form, path)}") from error


def did_you_mean(word: str, choices: list[str]) -> str:
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]}?"
    return f"The choices are {', '.join(choices)}."


def _explain(message: str, form: type, outer: str) -> str:
    problem, _, inner = message.partition(" - at ")
    inner = inner.strip("`$")
    path = (outer + inner).strip(".")
    where = f" in {path}" if path else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [field.encode_name for field in _type_at(form, inner).fields]
        return f"unknown key {unknown[1]!r}{where}. {did_you_mean(unknown[1], keys)}"
    word = re.fullmatch(r"Invalid enum value '(.*)'", problem)
    if word and (choices := getattr(_type_at(form, inner), "cls", None)):
        noun = choices.__name__.lower()
        return f"unknown {noun} {word[1]!r}{where}. {did_you_mean(word[1], list(choices))}"
    if re.fullmatch(r"Expected `(float|int)[ |nul]*`, got `str`", problem):
        example = (
            "0.19, with no currency"
            if where.endswith("price")
            else "300 for five minutes, or 0.5 for 50%"
        )
        return f"expected a plain number{where}: {example}"
    return f"{problem[0].lower()}{problem[1:]}{where}"


def _type_at(form: type, path: str) -> Any:
    info: Any = msgspec.inspect.type_info(form)
    for name in re.findall(r"[A-Za-z]+", path):
        info = next(field.type for field in info.fields if field.encode_name == name)
        info = getattr(info, "types", [info])[0]  # of an optional value
        info = getattr(info, "item_type", info)
    return info
