# SPDX-License-Identifier: BSD-3-Clause
"""Gyre's JSON-RPC methods for SPDK's rpc.py. Put this folder on PYTHONPATH, and then:

rpc.py --plugin gyre_rpc METHOD --help
"""

import argparse
import json
from functools import partial
from typing import Any

Parameter = tuple[str, dict[str, Any]]


def text(name: str, description: str, **more: Any) -> Parameter:
    return name, {"help": description, **more}


def number(name: str, description: str, **more: Any) -> Parameter:
    return text(name, description, type=int, **more)


def switch(name: str, description: str) -> Parameter:
    return text(name, description, action="store_true", default=None)


def keyring_key(word: str) -> dict[str, str]:
    key, has_identity, identity = word.partition("=")
    return {"key": key, "identity": identity} if has_identity else {"key": key}


CERTIFICATE = [
    text("--certificate", "a PEM file, in place of a key; with the next two"),
    text("--private-key", "the PEM file of that certificate's key"),
    text("--authority", "the PEM file of those whose signature the peer's certificate needs"),
    switch("--unsealed", "only authenticate, if both sides say so"),
]

METHODS: dict[str, tuple[str, list[Parameter]]] = {
    "gyre_set_options": ("Set Gyre's options, before the subsystems start", [
        number("--pool-bytes", "the size of the pool, out of SPDK's memory"),
        switch("--strict-ordering", "register RDMA memory without PCIe's relaxed ordering"),
    ]),
    "gyre_get_reactors": ("List the threads that run Gyre, with their counters", []),
    "gyre_target_add_export": ("Export a bdev with Gyre's block protocol", [
        text("bdev_name", "the bdev"),
        text("--name", "what clients put after the '#'; by default the bdev's name"),
        switch("--is-default", "also serve the clients that name no export"),
        switch("--read-only", "refuse every change"),
        switch("--write-through", "state that nothing beneath the bdev has a volatile cache"),
        text("--state", "the file for the volume's record, which a mirror needs"),
        text("--volume", "the volume's id; by default the bdev's UUID"),
    ]),
    "gyre_target_remove_export": ("Stop exporting a bdev", [text("name", "the export")]),
    "gyre_target_add_listener": ("Serve every export at one more address", [
        text("address", "such as tcp://192.0.2.1:7000"),
        switch("--no-key", "listen beyond loopback and shm although anybody may connect"),
    ]),
    "gyre_target_set_keys": ("Say which clients the target admits, and end the others' sessions", [
        text("keys", "keys of the keyring, each as KEY or KEY=IDENTITY", nargs="*",
             type=keyring_key),
        *CERTIFICATE,
    ]),
    "gyre_target_vouch": ("Tell clients that every earlier run of this target has exited", []),
    "gyre_target_get_exports": ("List the exports", []),
    "gyre_target_get_listeners": ("List the target's addresses", []),
    "gyre_target_get_clients": ("List the sessions of every export", []),
    "bdev_gyre_create": ("Make a bdev of a Gyre block target", [
        text("name", "the bdev's name"),
        text("address", "the target's addresses with commas between, and then #EXPORT"),
        text("--volume", "the only volume to accept; by default the first that is seen"),
        text("--uuid", "the bdev's UUID; by default the volume's id"),
        number("--block-size", "a multiple of the target's, and at least 512"),
        number("--queue-depth", "the I/Os in flight on each thread"),
        number("--timeout-ms", "how long an I/O may take, reconnecting included"),
        switch("--checksum", "check RDMA and shared memory with CRC32C too"),
        switch("--unchecked-tcp", "do not check TCP with CRC32C"),
        switch("--lazy", "succeed though the target is down, and wait for it"),
        number("--num-blocks", "with --lazy and --block-size: have the bdev at once"),
        text("--key", "a key of the keyring, of 32 bytes, that the target has too"),
        text("--identity", "that key's name at the target"),
        *CERTIFICATE,
        text("--server-name", "in the target's certificate; by default its address's host"),
    ]),
    "bdev_gyre_delete": ("Delete a Gyre bdev", [text("name", "the bdev")]),
    "bdev_gyre_get_paths": ("List each Gyre bdev's link, and that of each thread", [
        text("name", "only this bdev", nargs="?"),
    ]),
}


def call(method: str, keys: list[str], args: argparse.Namespace) -> None:
    given = {key: getattr(args, key) for key in keys if getattr(args, key) is not None}
    result = args.client.call(method, given)
    if isinstance(result, str):
        print(result)
    elif isinstance(result, list):
        print(json.dumps(result, indent=2))


def spdk_rpc_plugin_initialize(subparsers: Any) -> None:
    for method, (description, parameters) in METHODS.items():
        parser = subparsers.add_parser(method, help=description)
        keys = [parser.add_argument(name, **options).dest for name, options in parameters]
        parser.set_defaults(func=partial(call, method, keys))
