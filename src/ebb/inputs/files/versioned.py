"""What ebb's own file formats share: one YAML document, with a version, checked against structs."""

from typing import TypeVar

from ebb.errors import InputError
from ebb.inputs.decoding.yaml_reader import yaml_documents
from ebb.model.schema import Section, checked, format_version
from ebb.model.spec.quantity import parse_milli, scheduler_units

T = TypeVar("T", bound=Section)

VERSION = 1
Quantity = str | int | float


def read_versioned(data: bytes, source: str, noun: str, form: type[T]) -> T:
    documents = [document for document in yaml_documents(data, source) if document is not None]
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"{source}: {noun} is one YAML mapping that starts with `version: 1`")
    version = format_version(documents[0].get("version"))
    if version and version > VERSION:
        raise InputError(f"{source}: {noun} of version {version} needs a newer ebb")
    if version != VERSION:
        raise InputError(f"{source}: {noun} must state `version: {VERSION}`")
    return checked(documents[0] | {"version": version}, form, source)


def amount(resource: str, stated: Quantity, where: str) -> int:
    try:
        milli = parse_milli(str(stated))
    except ValueError as error:
        raise InputError(f"{where}: {resource}: {error}") from error
    if not 0 <= milli < 2**60:
        raise InputError(f"{where}: {resource}: {stated} is out of range")
    return scheduler_units(resource, milli)
