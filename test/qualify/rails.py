# SPDX-License-Identifier: BSD-3-Clause
"""Finds the rails: the pairs of ports, one on each host, between which the calls go."""

import socket
from ipaddress import IPv4Address, IPv4Interface
from typing import NamedTuple

from hosts import CannotRun, Host
from survey import Port


class BadRail(Exception):
    """The user has named a rail that cannot exist."""


class End(NamedTuple):
    host: Host
    address: str

    def port(self) -> Port:
        """Raises CannotRun if the address is an ordinary interface's."""
        for port in self.host.survey["ports"]:
            if self.address in plain(port["addresses"]):
                return port
        raise CannotRun(f"no RDMA port of the {self.host.role} has the address {self.address}")

    def core(self) -> int:
        """One near the adapter. The two ends' differ, in case they are on one host."""
        allowed = self.host.survey["cores"]
        near = [core for core in allowed if core in self.port()["near_cores"]] or allowed
        return near[-1] if self.host.role == "client" else near[-2:][0]


class Rail(NamedTuple):
    server: End
    client: End


def plain(addresses: list[str]) -> list[str]:
    return [address.partition("/")[0] for address in addresses]


def rdma_addresses(host: Host) -> list[str]:
    return [address for port in host.survey["ports"] if port["facts"]["State"] == "ACTIVE"
            for address in port["addresses"]]


def end_at(host: Host, address: str) -> End:
    if address not in plain(host.survey["addresses"]):
        raise BadRail(f"{address} is no address of the {host.role}; its active RDMA ports have "
                      f"{', '.join(plain(rdma_addresses(host))) or 'none'}")
    return End(host, address)


def routed_source(address: str) -> str:
    """Connecting a datagram socket only looks the route up, and sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((address, 9))
        except OSError as error:
            raise BadRail(f"this host has no route to {address}: {error.strerror}") from None
        return str(probe.getsockname()[0])


def parse_rail(text: str) -> tuple[str, str]:
    """Takes ADDRESS or ADDRESS@SOURCE. Without a source, the second of the two is empty."""
    address, at, source = text.partition("@")
    return str(IPv4Address(address)), str(IPv4Address(source)) if at else ""


def named_rail(server: Host, client: Host, address: str, source: str) -> Rail:
    return Rail(end_at(server, address), end_at(client, source or routed_source(address)))


def shared_subnets(server: Host, client: Host) -> list[Rail]:
    """Pairs the hosts' active ports that share a subnet, each port at most once."""
    rails: list[Rail] = []
    for theirs in map(IPv4Interface, rdma_addresses(server)):
        for ours in map(IPv4Interface, rdma_addresses(client)):
            rail = Rail(End(server, str(theirs.ip)), End(client, str(ours.ip)))
            if ours.network == theirs.network and not any(
                    new.port() is old.port() for taken in rails for new, old in zip(rail, taken)):
                rails.append(rail)
    return rails


def why_no_rail(server: Host, client: Host) -> str:
    for host in (server, client):
        if not rdma_addresses(host):
            return (f"the {host.role} has no active RDMA port with an IPv4 address; "
                    "see what gyre-doctor says of it")
    return ("the hosts' active RDMA ports share no IPv4 subnet; if a router joins them, "
            "name the server's address")
