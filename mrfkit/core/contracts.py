"""How a component says what it offers: protocols, and closed forms that yield to an override."""

from collections.abc import Callable
from inspect import isfunction
from typing import Any, TypeGuard


def methods_of(protocol: type) -> tuple[str, ...]:
    """Name what a protocol declares."""
    return tuple(name for name in vars(protocol) if not name.startswith("_"))


def offers[Contract](thing: object, protocol: type[Contract]) -> TypeGuard[Contract]:
    """Tell whether a thing has all the methods that a protocol declares."""
    return all(callable(getattr(thing, name, None)) for name in methods_of(protocol))


def closed_form_of[Method: Callable[..., Any]](*definitions: str) -> Callable[[Method], Method]:
    """Mark a method that is right only as long as these others are not overridden.

    A component that overrides one gets the more general method of a base instead, or None.
    """

    def mark(method: Method) -> Method:
        vars(method)["definitions"] = definitions
        return method

    return mark


def withdraw_stale_forms(cls: type) -> None:
    """Take from a new class the closed forms of whatever it overrides."""

    def holds(owner: type, name: str) -> bool:
        definitions = _definitions(vars(owner)[name])
        return all(getattr(cls, each, None) is getattr(owner, each, None) for each in definitions)

    members = [item for kind in cls.__mro__ for item in vars(kind).items()]
    for name in {name for name, member in members if _definitions(member)}:
        owners = [kind for kind in cls.__mro__ if name in vars(kind)]
        if not holds(owners[0], name):
            setattr(cls, name, next((vars(o)[name] for o in owners if holds(o, name)), None))


def _definitions(member: object) -> tuple[str, ...]:
    return vars(member).get("definitions", ()) if isfunction(member) else ()
