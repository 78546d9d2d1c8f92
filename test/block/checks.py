#!/usr/bin/python3 -BS
# SPDX-License-Identifier: BSD-3-Clause
"""What the tests expect of the JSON of fio, nbdinfo and meson introspect."""

import sys

sys.path.append(f"{sys.path[0]}/..")
from judge import Json, at_least, check, equal, has, main


@check
def fio_wrote_and_read(report: Json, size: int) -> None:
    job = report["jobs"][0]
    has("the job", job, error=0)
    for direction in ("write", "read"):
        at_least(f"the bytes of {direction}", job[direction]["io_bytes"], size)


@check
def offers_everything(info: Json, size: int) -> None:
    export = info["exports"][0]
    equal("export-size", export["export-size"], size)
    has("the export", export, is_read_only=False, can_flush=True, can_fua=True, can_trim=True,
        can_zero=True, can_multi_conn=True)


@check
def offers_only_reading(info: Json) -> None:
    has("the export", info["exports"][0], is_read_only=True)


@check
def offers_sectors_without_trim(info: Json) -> None:
    has("the export", info["exports"][0], can_trim=False, can_fua=True, block_size_minimum=512)


@check
def plugin_installs_under_prefix(build: Json) -> None:
    """Unless the build names a folder for it."""
    options = {option["name"]: option["value"] for option in build["buildoptions"]}
    if not options["nbdkit_plugindir"]:
        [path] = [path for path in build["installed"].values()
                  if path.endswith("/nbdkit-gyre-plugin.so")]
        prefix = f"{options['prefix']}/"
        equal(f"the start of {path}", path[:len(prefix)], prefix)


main()
