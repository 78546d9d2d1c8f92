#!/usr/bin/python3 -BS
# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of damage and of keys expect of gyre-perf --json and gyre-top --json."""

import sys

sys.path.append(f"{sys.path[0]}/..")
from judge import Json, above, check, column, contains, equal, has, main


@check
def damage_got_through(output: Json) -> None:
    has("the run", output["runs"][0], checked=False, errors=0, wrong_bytes=1)


@check
def damage_was_caught(output: Json) -> None:
    has("the run", output["runs"][0], checked=True, errors=0, wrong_bytes=0)
    above("reconnects", output["runs"][0]["reconnects"], 1)


@check
def warns_of_damage(view: Json) -> None:
    """Prints the number of damaged frames."""
    count = view["reactors"][0]["damaged_frames"]
    above("damaged_frames", count, 1)
    contains("the warnings", column(view["warnings"], "code"), "damaged-frames")
    print(count)


@check
def counts_without_warning(view: Json, count: int) -> None:
    has("reactor 0", view["reactors"][0], damaged_frames=count)
    equal("the warnings of damage",
          [warning for warning in view["warnings"] if warning["code"] == "damaged-frames"], [])


@check
def all_sealed(output: Json) -> None:
    above("the runs", len(output["runs"]), 0)
    for run in output["runs"]:
        has("a run", run, sealed=True, errors=0, wrong_bytes=0)


@check
def has_sealed_link_from(view: Json, identity: str) -> None:
    contains("the identities of sealed links",
             [link["identity"] for link in view["links"] if link["sealed"]], identity)


main()
