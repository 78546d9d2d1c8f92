# SPDX-License-Identifier: BSD-3-Clause
"""The two hosts, and the jobs that their agents run. Every wait here has a limit."""

import json
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from lines import HEARTBEAT_SECONDS, SILENCE_SECONDS, Lines, send
from survey import Survey

# For a program that should take a second or two. An emulated guest needs much of it.
JOB_SECONDS = 90


class Failure(Exception):
    """A step has failed. `output` is what the program at fault has printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class CannotRun(Failure):
    """Something is missing that a step needs."""


class Crash(Failure):
    """A program has died of SIGSEGV."""


class Job:
    """A program on a host. As a context manager it does not outlive the block."""

    def __init__(self, host: "Host", number: int, name: str) -> None:
        self.host, self.number, self.name = host, number, name
        self.pid = 0
        self.out = self.err = ""
        self.status: int | None = None

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        if self.status is None:
            self.host.order({"signal": number, "job": self.number})

    def failure(self, what: str) -> Failure:
        return Failure(f"{self.name} on the {self.host.role} {what}", self.out + self.err)

    def await_end(self, seconds: float = JOB_SECONDS) -> int:
        self.host.wait(lambda: self.status is not None, seconds)
        if self.status is None:
            self.signal(signal.SIGKILL)
            raise self.failure(f"has not ended in {seconds:g} s")
        return self.status

    def check(self, wanted: int = 0) -> str:
        """Waits for the program to end with that status, and returns its standard output."""
        status = self.await_end()
        if status == 127:
            raise CannotRun(f"{self.name} is missing on the {self.host.role}", self.err)
        if status == 128 + signal.SIGSEGV:
            raise Crash(f"{self.name} on the {self.host.role} has crashed", self.out + self.err)
        if status != wanted:
            raise self.failure(f"ended with status {status}")
        return self.out

    def await_output(self, pattern: str) -> None:
        self.host.wait(lambda: self.status is not None or bool(re.search(pattern, self.out)),
                       JOB_SECONDS)
        if not re.search(pattern, self.out):
            self.check()
            raise self.failure("ended before it was ready")


class Host:
    """Its agent is a child of this process, or at the far end of one."""

    all: list["Host"] = []

    def __init__(self, role: str, root: PurePath, build: PurePath, agent: list[str]) -> None:
        self.role, self.root, self.build = role, root, build
        # Ctrl-C must not reach ssh, which has yet to carry the word that all has ended.
        self.process = subprocess.Popen(["sh", "-c", 'trap "" INT; exec "$@"', "sh", *agent],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self.orders, self.news = self.process.stdin, Lines(self.process.stdout.fileno())
        self.heard = self.greeted = time.monotonic()
        self.jobs: list[Job] = []
        self.survey = Survey(name="", facts={}, cores=[], addresses=[], ports=[])
        Host.all.append(self)

    @property
    def lost(self) -> bool:
        return self.news.ended

    def order(self, message: dict[str, Any]) -> None:
        with suppress(BrokenPipeError):
            if not self.lost:
                send(self.orders.fileno(), message)

    def take_news(self) -> None:
        self.heard = time.monotonic()
        for line in self.news.read():
            # A login script may print lines of its own.
            news = json.loads(line) if line.startswith((b'{"job"', b'{"survey"')) else {}
            self.survey = news.get("survey", self.survey)
            if "job" in news:
                job = self.jobs[news["job"]]
                job.pid = news.get("pid", job.pid)
                job.out += news.get("out", "")
                job.err += news.get("err", "")
                job.status = news.get("status")

    def keep_in_touch(self) -> None:
        now = time.monotonic()
        if now - self.heard > SILENCE_SECONDS:
            self.news.ended = True
        elif now - self.greeted > HEARTBEAT_SECONDS:
            self.greeted = now
            self.order({})

    def wait(self, condition: Callable[[], bool], seconds: float) -> None:
        """Attends to all hosts until the condition holds or the time is up."""
        deadline = time.monotonic() + seconds
        while not condition() and (left := deadline - time.monotonic()) > 0:
            if self.lost:
                raise Failure(f"the connection to the {self.role} has ended")
            hosts = {host.news: host for host in Host.all if not host.lost}
            for ready in select.select(hosts, [], [], min(left, 1))[0]:
                hosts[ready].take_news()
            for host in hosts.values():
                host.keep_in_touch()

    def start(self, *command: object, name: str = "") -> Job:
        if self.lost:
            raise CannotRun(f"the connection to the {self.role} has ended")
        words = list(map(str, command))
        job = Job(self, len(self.jobs), name or PurePath(words[0]).name)
        self.jobs.append(job)
        self.order({"start": job.number, "command": words})
        return job

    def run(self, *command: object) -> str:
        return self.start(*command).check()

    def tool(self, name: str) -> PurePath:
        return self.build / "app" / name / f"gyre-{name}"

    def close(self) -> None:
        """An agent ends its jobs at the end of its input, and then itself."""
        self.orders.close()
        deadline = time.monotonic() + 10
        while not self.lost and (left := deadline - time.monotonic()) > 0:
            if select.select([self.news], [], [], left)[0]:
                self.news.read()
        self.process.terminate()
        self.process.wait()
