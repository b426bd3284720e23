"""The server sample, driven over loopback as its clients would."""
import os
import re
import select
import signal
import socket
import struct
import subprocess
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from support import SAMPLES, backends, sample

HEADER = b"P5 256 256 255\n"
PIXELS = 256 * 256
PATIENCE = 60


def message(body):
    return struct.pack(">I", len(body)) + body


class Camera:
    """A client that knows what reply each of its frames is owed."""

    def __init__(self, port, seed):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.input = self.socket.makefile("rb")
        self.random = np.random.default_rng(seed)
        self.background = np.zeros(PIXELS, int)
        self.owed = []

    def frame(self):
        pixels = self.random.integers(0, 256, PIXELS)
        mask = (abs(pixels - self.background) > 32) * 255
        self.background = (3 * self.background + pixels) // 4
        self.owed.append(HEADER + mask.astype(np.uint8).tobytes())
        return message(HEADER + pixels.astype(np.uint8).tobytes())

    def bad_frame(self, body, fault):
        self.owed.append(b"error: " + fault)
        return message(body)

    def replies(self):
        """Checks each reply until the server hangs up, and counts them."""
        count = 0
        while prefix := self.input.read(4):
            reply = self.input.read(*struct.unpack(">I", prefix))
            assert reply == self.owed[count], f"reply {count}: {reply[:40]}"
            count += 1
        self.close()
        return count

    def exchange(self, pieces):
        """Sends all this without waiting for any reply."""
        with ThreadPoolExecutor() as pool:
            count = pool.submit(self.replies)
            for piece in pieces:
                self.socket.sendall(piece)
            self.socket.shutdown(socket.SHUT_WR)
            return count.result()

    def film(self, frames):
        return self.exchange(self.frame() for _ in range(frames))

    def stall(self):
        """Sends and does not read, until the server takes no more."""
        unsent = b""
        while select.select([], [self.socket], [], 0.5)[1]:
            assert len(self.owed) < 5000, "the server reads without limit"
            unsent = unsent or self.frame()
            unsent = unsent[self.socket.send(unsent):]

    def close(self):
        self.input.close()
        self.socket.close()


class Listening(unittest.TestCase):
    """On the GPU where there is one."""

    def setUp(self):
        self.server = self.enterContext(subprocess.Popen(
            [SAMPLES / "server", "--listen"], stdout=subprocess.PIPE,
            text=True, env={**os.environ, "KEDGE_BACKEND": backends()[-1]}))
        self.addCleanup(self.server.kill)
        watchdog = threading.Timer(PATIENCE, self.server.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        self.port = int(self.expect(r"listening on 127\.0\.0\.1:(\d+)")[1])

    def expect(self, pattern):
        line = self.server.stdout.readline()
        self.assertRegex(line, pattern)
        return re.search(pattern, line)

    def camera(self, seed=0):
        camera = Camera(self.port, seed)
        self.addCleanup(camera.close)
        return camera

    def interrupt(self):
        self.server.send_signal(signal.SIGINT)
        self.expect("draining")

    def expect_exit(self):
        self.expect(r"worst delay was \d+\.\d ms")
        self.assertEqual(self.server.wait(), 0)

    def test_a_bad_frame_costs_only_itself(self):
        camera, white = self.camera(), b"\xff" * PIXELS
        pieces = [camera.frame()]
        for body, fault in (
                (HEADER.replace(b"P5", b"P6") + white, b"the header is wrong"),
                (b"", b"the frame is too short"),
                (HEADER + white[1:], b"the frame is too short"),
                (HEADER + white + b"!", b"the frame is too long"),
                (HEADER + white * 100, b"the frame is too long")):
            pieces += camera.bad_frame(body, fault), camera.frame()
        self.assertEqual(camera.exchange(pieces), 11)
        self.expect("6 frames answered, 5 failed, 0 cancelled")
        self.interrupt()
        self.expect_exit()

    def test_a_frame_that_never_ends_costs_only_itself(self):
        camera = self.camera()
        pieces = camera.frame(), b"\xff\xff\xff\xff", HEADER
        self.assertEqual(camera.exchange(pieces), 1)

    def test_several_clients_keep_their_own_order_and_background(self):
        cameras = [self.camera(seed) for seed in range(5)]
        with ThreadPoolExecutor(len(cameras)) as pool:
            counts = list(pool.map(lambda camera: camera.film(30), cameras))
        self.assertEqual(counts, [30] * 5)

    def test_a_stalled_client_holds_up_none_and_dropping_it_cancels(self):
        stalled = self.camera()
        stalled.stall()
        self.assertEqual(self.camera(1).film(10), 10)
        self.expect("10 frames answered, 0 failed, 0 cancelled")
        stalled.close()
        self.expect("0 failed, 4 cancelled")
        self.assertEqual(self.camera(2).film(10), 10)

    def test_ctrl_c_answers_the_frames_in_flight(self):
        camera = self.camera()
        camera.stall()
        self.interrupt()
        self.expect(f" {camera.replies()} frames answered, 0 failed, 0 canc")
        self.expect_exit()

    def test_a_second_ctrl_c_drops_a_client_that_does_not_read(self):
        self.camera().stall()
        self.interrupt()
        self.server.send_signal(signal.SIGINT)
        self.expect("0 failed, 4 cancelled")
        self.expect_exit()

    def test_a_port_in_use_is_an_error(self):
        result = sample("server", "--listen", self.port, status=1)
        self.assertIn("cannot listen: address already in use", result.stderr)


class Alone(unittest.TestCase):
    def test_it_serves_cameras_of_its_own_and_exits(self):
        for backend in backends():
            printed = sample("server", backend=backend).stdout
            self.assertEqual(printed.count("1000 of 1000 replies right"), 3)
            self.assertEqual(printed.count("990 frames answered, 10 fail"), 3)
            self.assertRegex(printed, r"worst delay was \d+\.\d ms")

    def test_bad_arguments_are_usage_errors(self):
        self.assertIn("usage:", sample("server", "80", status=2).stderr)
        result = sample("server", "--listen", 65536, status=2)
        self.assertIn("from 0 to 65535", result.stderr)
