#!/usr/bin/python3 -BS
# SPDX-License-Identifier: BSD-3-Clause
"""What the tests expect of gyre-doctor --json."""

import json
import sys

sys.path.append(f"{sys.path[0]}/..")
from judge import Json, check, column, equal, has, main, rows

# These depend on the machine, or on the adapter's being real.
INCIDENTAL = ("cpu-quota", "hugepages", "memlock", "no-io-uring", "no-rdma-cm", "no-verbs")


@check
def host_findings(report: Json, *codes: str) -> None:
    found = [code for code in column(report["findings"], "code") if code not in INCIDENTAL]
    equal("the findings", found, list(codes))


@check
def fix_is(report: Json, code: str, command: str) -> None:
    fixes = [finding["fix"] for finding in report["findings"] if finding["code"] == code]
    equal(f"the fixes for {code}", fixes, [command])


@check
def effects_are(report: Json, code: str, *effects: str) -> None:
    found = [finding["effect"] for finding in report["findings"] if finding["code"] == code]
    equal(f"the effects of {code}", found, list(effects))


@check
def only_first_gid(report: Json) -> None:
    facts = report["facts"]["mlx5_0 port 1"]
    equal("GID 0", facts["GID 0"], "fe80::200:c0ff:ee00:1 (IB)")
    equal("GID 1", facts.get("GID 1"), None)


@check
def port_counters(report: Json) -> None:
    facts = report["facts"]["mlx5_0 port 1"]
    has("the port", facts, loss="none", congestion="port_xmit_wait 9000")
    equal("no receive", facts["no receive"], "not counted")


@check
def collected_host(fabric: Json, name: str) -> None:
    equal("the hosts", column(fabric["hosts"], "name"), [name])
    host = fabric["hosts"][0]
    ports = [port for adapter in host["adapters"] for port in adapter["ports"]]
    equal("the ports", rows(ports, "guid", "gbps"), [["0x0200c0ffee000001", 100]])
    subnets = [[netdev["adapter"], netdev["mtu"], address["subnet"]]
               for netdev in host["netdevs"] for address in netdev["addresses"]]
    equal("the subnets", subnets, [["mlx5_0", 2044, "192.0.2.0/24"]])


@check
def healthy_hosts(fabric: Json, *names: str) -> None:
    equal("the findings", fabric["findings"], [])
    equal("the hosts", column(fabric["hosts"], "name"), list(names))


@check
def first_finding(fabric: Json, code: str, *hosts: str) -> None:
    has("the first finding", fabric["findings"][0], code=code, hosts=list(hosts))


@check
def fabric_findings(fabric: Json, *findings: str) -> None:
    """Each is written as CODE:HOST,HOST with the hosts in order."""
    found = [f"{each['code']}:{','.join(sorted(each['hosts']))}" for each in fabric["findings"]]
    equal("the findings", found, list(findings))


@check
def cable_count(fabric: Json, count: int) -> None:
    equal("the number of cables", len(fabric["links"]), count)


def cables(fabric: Json) -> list[list[str]]:
    def name(end: Json) -> str:
        return f"{end['kind']} {end.get('host') or end.get('node')} {end.get('port')}"

    return sorted(sorted(map(name, link["ends"])) for link in fabric["links"])


@check
def same_cables_as(fabric: Json, path: str) -> None:
    with open(path, encoding="utf-8") as other:
        equal("the cables", cables(fabric), cables(json.load(other)))


main()
