# SPDX-License-Identifier: BSD-3-Clause
"""The Python package, against the program `peer`. Usage: test_python.py PEER"""

import errno
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from google.protobuf.empty_pb2 import Empty

import gyre
import gyre.schema

HERE = Path(__file__).resolve().parent
FOREVER_MS = 2**32 - 1


def ordered(length: int) -> bytes:
    return (bytes(range(251)) * (length // 251 + 1))[:length]


class Peer:
    def __init__(self, address: str, *arguments: str) -> None:
        self.process = subprocess.Popen([sys.argv[1], address, *arguments], stderr=subprocess.PIPE,
                                        text=True)
        assert self.process.stderr
        with self.process.stderr as log:
            self.address = log.readline().split()[-1]

    def end(self) -> None:
        self.process.kill()
        self.process.wait()


class Case(unittest.TestCase):
    peer: Peer

    @classmethod
    def setUpClass(cls) -> None:
        cls.peer = Peer("tcp://127.0.0.1:0")
        cls.addClassCleanup(cls.peer.end)

    def setUp(self) -> None:
        self.channel = self.enterContext(gyre.Channel(self.peer.address, timeout=60))

    def own_peer(self, *arguments: str) -> tuple[Peer, gyre.Channel]:
        peer = Peer(f"shm://gyre-python-{os.getpid()}", *arguments)
        self.addCleanup(peer.end)
        return peer, self.enterContext(gyre.Channel(peer.address, timeout=60))


class Raw(Case):
    def test_by_number_and_by_name(self) -> None:
        self.assertEqual(self.channel.call_raw(1, b"\x07abc", b"data"),
                         gyre.RawReply(7, b"\x07abc", b"data", ""))
        data = ordered(3 << 20)
        self.assertEqual(self.channel.call_raw("mirror", payload=memoryview(data)).payload, data)
        self.assertEqual(self.channel.call_raw(2, reply_size=200000).payload, ordered(200000))

    def test_methods(self) -> None:
        methods = {method.name: method for method in self.channel.methods()}
        self.assertEqual(methods["mirror"], gyre.MethodInfo("mirror", 1, False, False))
        self.assertTrue(methods["trial.Trial/EchoAgain"].is_idempotent)
        self.assertTrue(methods["trial.Trial/Count"].is_stream)

    def test_stream(self) -> None:
        replies = self.channel.stream_raw("trial.Trial/Count", b"\x20\x03")
        self.assertEqual([reply.args for reply in replies], [b"", b"\x18\x02", b"\x18\x04"])

    def test_bad_arguments(self) -> None:
        with self.assertRaisesRegex(gyre.CallError, "257") as caught:
            self.channel.call_raw(1, bytes(257))
        self.assertEqual(caught.exception.outcome, gyre.Outcome.NOT_RUN)
        self.assertRaises(ValueError, self.channel.call_raw, 2**32 + 1)
        self.assertRaises(ValueError, self.channel.call_raw, 1, timeout=0)
        self.assertRaises(TypeError, self.channel.call_raw, 1, b"", "text")
        self.assertRaisesRegex(gyre.Error, "nonsense", gyre.Channel, "nonsense://here")


class Typed(Case):
    def test_fields_by_reflection(self) -> None:
        fields = {"text": "grüße", "data": b"\x00\xff", "limit": 0, "colour": "PURPLE",
                  "leaf_by_name": {"oak": {"weight": -1}}, "record": {"id": 3, "base": 4}}
        sample = self.channel.call("trial.Trial/Echo", fields).message
        self.assertEqual([sample.text, sample.data, sample.colour, sample.record.base],
                         ["grüße", b"\x00\xff", 2, 4])
        self.assertEqual(sample.leaf_by_name["oak"].weight, -1)
        self.assertTrue(sample.HasField("limit"))
        self.assertEqual(self.channel.call("trial.Trial/Echo", sample).message, sample)
        self.assertEqual(self.channel.call("trial.Second/Delete").message.seconds, 86400)

    def test_sizes(self) -> None:
        for data in map(ordered, (0, 253, 254, 1 << 20)):
            for attachment in map(ordered, (0, 1, 300000)):
                reply = self.channel.call("trial.Trial/EchoOwn", {"data": data},
                                          attachment=attachment)
                self.assertTrue(reply.message.data == data and reply.attachment == attachment)

    def test_generated_module_needs_no_reflection(self) -> None:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        subprocess.check_call(["protoc", f"-I{HERE}", f"-I{HERE.parents[1] / 'include'}",
                               f"--python_out={folder}", "trial.proto", "legacy.proto"])
        sys.path.append(folder)
        trial = importlib.import_module("trial_pb2")
        _, channel = self.own_peer("secretive")
        reply = channel.call("trial.Trial/Make", trial.Order(text="a"))
        self.assertIsInstance(reply.message, trial.Sample)
        self.assertEqual(reply.message.text, "a")
        self.assertEqual(len(list(channel.stream("trial.Trial/Count", trial.Order(count=2)))), 2)
        with self.assertRaisesRegex(gyre.SchemaError, "takes a trial.Sample"):
            channel.call("trial.Trial/Echo", trial.Order())
        with self.assertRaisesRegex(gyre.SchemaError, "reflection is turned off"):
            channel.call("trial.Trial/Make", {})

    def test_protobufs_public_way_to_a_class_comes_first(self) -> None:
        with mock.patch("google.protobuf.message_factory.GetMessageClass", create=True) as public:
            self.assertIs(gyre.schema.class_of(Empty.DESCRIPTOR), public.return_value)

    def test_wrong_names(self) -> None:
        with self.assertRaisesRegex(gyre.SchemaError, "no field wieght; the nearest is weight"):
            self.channel.call("trial.Trial/Echo", {"leaves": [{"wieght": 1}]})
        with self.assertRaisesRegex(gyre.CallError, "the nearest is trial.Trial/Make") as caught:
            self.channel.call("trial.Trial/Mkae")
        self.assertEqual(caught.exception.code, gyre.Code.UNIMPLEMENTED)
        self.assertRaisesRegex(gyre.SchemaError, "use stream", self.channel.call,
                               "trial.Trial/Count")

    def test_values_that_protobuf_would_change(self) -> None:
        for request, cause in [({"words": "abc"}, "takes a list"),
                               ({"word": "a", "colour": 1}, "one of word and colour")]:
            with self.assertRaisesRegex(gyre.SchemaError, cause):
                self.channel.call("trial.Trial/Echo", request)

    def test_a_keys_bytes_are_not_taken_for_its_path(self) -> None:
        with self.assertRaisesRegex(TypeError, "not its bytes"):
            gyre.Credentials(key_file=b"k" * 32)  # type: ignore[arg-type]

    def test_a_handlers_code(self) -> None:
        with self.assertRaisesRegex(gyre.CallError, "^NOT_FOUND: gone$") as caught:
            self.channel.call("trial.Trial/Make", {"code": 5, "text": "gone"})
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((error.code, error.cause, error.outcome, error.errno),
                         (gyre.Code.NOT_FOUND, "gone", gyre.Outcome.RAN, 0))

    def test_a_timeout(self) -> None:
        self.channel.describe("trial.Trial/Sleep")
        with self.assertRaises(gyre.CallError) as caught:
            self.channel.call("trial.Trial/Sleep", {"sleep_ms": FOREVER_MS}, timeout=0.05)
        self.assertEqual((caught.exception.code, caught.exception.errno),
                         (gyre.Code.DEADLINE_EXCEEDED, errno.ETIMEDOUT))

    def test_a_server_that_is_not_there(self) -> None:
        channel = self.enterContext(gyre.Channel(f"shm://gyre-none-{os.getpid()}", fail_fast=True))
        with self.assertRaisesRegex(gyre.CallError, "no server listens") as caught:
            channel.call("trial.Trial/Echo")
        self.assertEqual((caught.exception.code, caught.exception.outcome),
                         (gyre.Code.UNAVAILABLE, gyre.Outcome.NOT_RUN))


class Streams(Case):
    def test_many_messages_in_order(self) -> None:
        replies = self.channel.stream("trial.Trial/Count", {"count": 50000})
        self.assertEqual([reply.message.number for reply in replies], list(range(50000)))

    def test_attachments_and_a_code_at_the_end(self) -> None:
        order = {"count": 40, "data_bytes": 300, "attachment_bytes": 200000, "code": 10}
        replies = self.channel.stream("trial.Trial/Count", order)
        for _ in range(40):
            self.assertTrue(next(replies).attachment == ordered(200000))
        self.assertRaisesRegex(gyre.CallError, "ABORTED: that was all", next, replies)
        self.assertEqual(list(replies), [])

    def test_another_thread_closes_it(self) -> None:
        replies = self.channel.stream("trial.Trial/Count", {"count": 1, "stays": True})
        next(replies)
        threading.Timer(0.02, replies.close).start()
        self.assertEqual(list(replies), [])

    def test_it_keeps_its_channel_alive(self) -> None:
        replies = gyre.Channel(self.peer.address).stream("trial.Trial/Count", {"count": 9})
        self.assertEqual(len(list(replies)), 9)

    def test_a_drain_ends_it(self) -> None:
        peer, channel = self.own_peer()
        replies = channel.stream("trial.Trial/Count", {"count": 1, "stays": True})
        next(replies)
        peer.process.terminate()
        with self.assertRaises(gyre.CallError) as caught:
            next(replies)
        self.assertEqual(caught.exception.errno, errno.ESHUTDOWN)


class Threads(Case):
    def test_others_run_while_one_waits_and_a_close_ends_its_call(self) -> None:
        self.channel.describe("trial.Trial/Sleep")
        with ThreadPoolExecutor() as pool:
            sleeper = pool.submit(self.channel.call, "trial.Trial/Sleep", {"sleep_ms": FOREVER_MS})
            for number in range(50):
                reply = self.channel.call("trial.Trial/Echo", {"number": number})
                self.assertEqual(reply.message.number, number)
            self.assertFalse(sleeper.done())
            self.channel.close()
            self.assertRaisesRegex(gyre.CallError, "UNAVAILABLE", sleeper.result)
        self.assertRaisesRegex(gyre.CallError, "closed", self.channel.call_raw, 1)

    def test_more_threads_than_the_channel_has_room_for(self) -> None:
        def nap(text: str) -> object:
            order = {"sleep_ms": 5, "text": text}
            return self.channel.call("trial.Trial/Sleep", order).message.text

        texts = [str(number) for number in range(200)]
        with ThreadPoolExecutor(100) as pool:
            self.assertEqual(list(pool.map(nap, texts)), texts)

    def test_a_signal_interrupts_a_call(self) -> None:
        self.addCleanup(signal.signal, signal.SIGALRM,
                        signal.signal(signal.SIGALRM, signal.default_int_handler))
        start = time.monotonic()
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            self.channel.call("trial.Trial/Sleep", {"sleep_ms": FOREVER_MS})
        self.assertLess(time.monotonic() - start, 60)

    def test_a_forked_child_is_told(self) -> None:
        child = os.fork()
        if child == 0:
            try:
                self.channel.call_raw(1)
            except RuntimeError as error:
                self.channel.close()
                os._exit("forked" not in str(error))
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(self.channel.call_raw(1).status, 0)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[2:]])
