# SPDX-License-Identifier: BSD-3-Clause
"""What a host has: its system, its RDMA ports and their addresses. It changes nothing."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any, TypedDict


class Port(TypedDict):
    device: str
    number: int
    addresses: list[str]  # IPv4, as in 192.0.2.1/24
    near_cores: list[int]
    facts: dict[str, str]


class Survey(TypedDict):
    name: str
    facts: dict[str, str]
    cores: list[int]  # that this process may use
    addresses: list[str]  # of all interfaces
    ports: list[Port]


def read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def found(pattern: str, path: str) -> str:
    match = re.search(pattern, read(Path(path)), re.MULTILINE)
    return match[1] if match else ""


def core_list(text: str) -> list[int]:
    """The text is as in 0-3,8."""
    ranges = [part.split("-") for part in text.split(",") if part]
    return [core for ends in ranges for core in range(int(ends[0]), int(ends[-1]) + 1)]


def netdevs_of(port: Path, interfaces: dict[str, Any]) -> list[str]:
    """A RoCE port names them with its GIDs. The others share their PCI function with them."""
    names = {read(entry) for entry in port.glob("gid_attrs/ndevs/*")} - {""}
    if not names:
        names = {netdev.name for netdev in port.parents[1].glob("device/net/*")
                 if read(netdev / "dev_port") == str(int(port.name) - 1)}
    return sorted(names & interfaces.keys())


def addresses_of(interface: Any) -> list[str]:
    return [f"{each['local']}/{each['prefixlen']}" for each in interface["addr_info"]
            if each.get("family") == "inet"]


def describe_port(port: Path, interfaces: dict[str, Any]) -> Port:
    device = port.parents[1]
    pci = device / "device"
    netdevs = netdevs_of(port, interfaces)
    addresses = [address for name in netdevs for address in addresses_of(interfaces[name])]
    # A software device has no PCI function, and names its driver in its description.
    driver = found("^DRIVER=(.*)", f"{pci}/uevent") or read(device / "node_desc")
    facts = {
        "Driver": f"{driver} {read(pci / 'driver/module/version')}",
        "Firmware": read(device / "fw_ver"),
        "Model": f"{read(device / 'hca_type')} {read(device / 'board_id')}",
        "PCI id": found("^PCI_ID=(.*)", f"{pci}/uevent"),
        "PCI link": read(pci / "current_link_speed"),
        "PCI lanes": read(pci / "current_link_width"),
        "Virtual function": "yes" if (pci / "physfn").exists() else "no",
        "NUMA node": read(pci / "numa_node").replace("-1", ""),
        "Link layer": read(port / "link_layer"),
        "State": read(port / "state").rpartition(" ")[2],
        "Rate": read(port / "rate"),
        "Netdevs": ", ".join(f"{name} (MTU {interfaces[name]['mtu']})" for name in netdevs),
        "Addresses": ", ".join(addresses),
    }
    return Port(device=device.name, number=int(port.name), addresses=addresses, facts=facts,
                near_cores=core_list(read(pci / "local_cpulist")))


def free_hugepages() -> str:
    sizes = sorted(Path("/sys/kernel/mm/hugepages").glob("hugepages-*"))
    return ", ".join(f"{read(size / 'free_hugepages')} of {size.name.partition('-')[2]}"
                     for size in sizes)


def survey() -> Survey:
    listing = subprocess.check_output(["ip", "-json", "address"], timeout=20)
    interfaces = {each["ifname"]: each for each in json.loads(listing)}
    addresses = [address for each in interfaces.values() for address in addresses_of(each)]
    system = os.uname()
    cores = sorted(os.sched_getaffinity(0))
    facts = {
        "System": found('^PRETTY_NAME="(.*)"', "/etc/os-release"),
        "Kernel": f"{system.release} {system.machine}",
        "Processor": found(r"^model name\s*: (.*)", "/proc/cpuinfo"),
        "Cores that it may use": str(len(cores)),
        "Frequency governor": read(Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")),
        "NUMA nodes": read(Path("/sys/devices/system/node/online")),
        "Memory": found(r"^MemTotal:\s*(.*)", "/proc/meminfo"),
        "Free hugepages": free_hugepages(),
        "IOMMU": "yes" if any(Path("/sys/class/iommu").glob("*")) else "no",
        "libibverbs": " ".join(path.name.partition(".so.")[2] for path in
                               Path("/usr").glob("lib*/*-linux-*/libibverbs.so.1.*")),
    }
    ports = sorted(Path("/sys/class/infiniband").glob("*/ports/*"))
    return Survey(name=system.nodename, facts=facts, cores=cores, addresses=addresses,
                  ports=[describe_port(port, interfaces) for port in ports])
