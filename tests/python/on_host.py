"""What the tests that need no GPU share. They use the default backend."""
import signal
import subprocess
import sys
import textwrap
import threading
import unittest

import kedge

PATIENCE = 20  # seconds, for what should happen at once
# A shell starts a background job with this signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


class WithRuntime(unittest.TestCase):
    backend, rewrite = None, True

    def setUp(self):
        self.runtime = kedge.Runtime(self.backend, devices=[0],
                                     rewrite=self.rewrite)
        self.addCleanup(self.runtime.close)
        self.graph = kedge.Graph()

    def gate(self):
        """Callbacks wait for it. It is opened before the runtime closes."""
        gate = threading.Event()
        self.addCleanup(gate.set)
        return gate

    def read_through_device(self, view):
        """Returns what a callback sees of a copy of the view on a device."""
        seen = []
        copy = self.graph.scratch(view.shape, view.dtype, device=0)
        self.graph.copy(view, copy)
        self.graph.call(lambda array: seen.append(array.copy()), copy.read)
        self.graph.run(self.runtime)
        return seen[-1]


def interrupt_main_thread():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def refuse_negative(x):
    if x[0] < 0:
        raise LookupError("it is negative")


def python(code):
    """Runs a program that has imported kedge."""
    return subprocess.run(
        [sys.executable, "-B", "-c", "import kedge\n" + textwrap.dedent(code)],
        capture_output=True, text=True, timeout=PATIENCE)
