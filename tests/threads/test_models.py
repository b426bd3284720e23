"""Checks the models of the threads' protocols with Spin.

Each must keep its promise, and must break it under each of its WEAK_* names.
That shows that each part of the protocol is needed, and that the check can
fail.
"""
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent


def search(model, *names):
    """Searches all of a model's states, and returns Spin's report."""
    commands = [
        ["spin", *(f"-D{name}" for name in names), "-a", HERE / model],
        [os.environ.get("CC", "cc"), "-w", "-DSAFETY", "-o", "pan", "pan.c"],
        # Threads rightly end asleep, so -E leaves end states to the model.
        ["./pan", "-E", "-n", "-m1000000", "-w20"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        for command in commands:
            done = subprocess.run(command, cwd=folder, text=True,
                                  capture_output=True)
            assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Models(unittest.TestCase):
    def check(self, model):
        report = search(model)
        self.assertIn("errors: 0", report)
        self.assertNotRegex(report, "Search not completed|depth too small")

        names = set(re.findall(r"WEAK_\w+", (HERE / model).read_text()))
        self.assertTrue(names)
        for name in sorted(names):
            with self.subTest(name):
                self.assertIn("pan:1: assertion violated", search(model, name))

    def test_no_job_stays_queued_while_a_worker_sleeps(self):
        self.check("wake_up.pml")

    def test_the_progress_thread_is_not_left_parked(self):
        self.check("parking.pml")
