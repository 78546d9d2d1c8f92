# SPDX-License-Identifier: BSD-3-Clause
"""Assertions that show what they found, and the command line of a folder's checks.py.

A shell test starts the processes, and then names a check: a function that takes their JSON.
"""

import json
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

Json = Any


def fail(what: str, found: Json, wanted: str) -> NoReturn:
    sys.exit(f"{what}: found {json.dumps(found)}, wanted {wanted}")


def is_same(one: Json, other: Json) -> bool:
    """As ==, except that JSON's true and false are not 1 and 0."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def equal(what: str, found: Json, wanted: Json) -> None:
    if not is_same(found, wanted):
        fail(what, found, json.dumps(wanted))


def has(what: str, found: Json, **wanted: Json) -> None:
    """The object has these members, and perhaps others."""
    for key, value in wanted.items():
        equal(f"{key} of {what}", found[key], value)


def above(what: str, found: float | None, bound: float) -> None:
    if found is None or not found > bound:
        fail(what, found, f"more than {bound}")


def below(what: str, found: float | None, bound: float) -> None:
    if found is None or not found < bound:
        fail(what, found, f"less than {bound}")


def at_least(what: str, found: float | None, bound: float) -> None:
    if found is None or not found >= bound:
        fail(what, found, f"at least {bound}")


def at_most(what: str, found: float | None, bound: float) -> None:
    if found is None or not found <= bound:
        fail(what, found, f"at most {bound}")


def ascending(what: str, found: list[float]) -> None:
    if None in found or found != sorted(found):
        fail(what, found, "numbers that never fall")


def contains(what: str, found: list[Json], wanted: Json) -> None:
    if wanted not in found:
        fail(what, found, f"{json.dumps(wanted)} among them")


def matches(what: str, found: str | None, pattern: str) -> None:
    if found is None or not re.search(pattern, found):
        fail(what, found, f"a match of {pattern}")


def column(objects: Iterable[Json], key: str) -> list[Json]:
    return [each[key] for each in objects]


def rows(objects: Iterable[Json], *keys: str) -> list[list[Json]]:
    return [[each[key] for key in keys] for each in objects]


_checks: dict[str, Callable[..., None]] = {}


def check(function: Callable[..., None]) -> Callable[..., None]:
    """Offers the function on the command line, where its annotations convert the arguments."""
    _checks[function.__name__] = function
    return function


def main(select: Callable[[Json], Json] = lambda document: document) -> None:
    """Runs the check that the arguments name, on what `select` takes from standard input."""
    if len(sys.argv) < 2 or sys.argv[1] not in _checks:
        sys.exit(f"usage: {sys.argv[0]} CHECK [ARGUMENT...] <JSON\nchecks: {' '.join(_checks)}")
    function = _checks[sys.argv[1]]
    kinds = [kind for name, kind in function.__annotations__.items() if name != "return"][1:]
    # The last annotation also serves the rest of a *list.
    kinds += kinds[-1:] * len(sys.argv)
    arguments = [kinds[index](word) for index, word in enumerate(sys.argv[2:])]
    try:
        document = json.load(sys.stdin)
    except ValueError as error:
        sys.exit(f"the output is not one JSON value: {error}")
    function(select(document), *arguments)
