"""The samples that spread one graph over several devices."""
import io
import os
import re
import subprocess
import threading
import unittest
import zlib

import numpy as np
from PIL import Image

from plates import STEPS_PER_ROUND, settled_plate, shaded
from support import SAMPLES, InFolder, backends, plain_sample, sample, write


def devices(count):
    return {"KEDGE_DEVICES": ",".join("0" * count)}


def machines(*counts):
    """Options for `sample`: each backend, with each number of devices."""
    return [{"backend": backend, "env": devices(count)}
            for backend in backends() for count in counts]


def found(pattern, printed):
    """The whole numbers that the pattern's groups match, in each match."""
    matches = [list(map(int, match.groups()))
               for match in re.finditer(pattern, printed)]
    assert matches, f"no {pattern!r} in:\n{printed}"
    return matches


def bytes_moved(printed):
    return found(r"(\d+) between devices, (\d+) to them, (\d+) to", printed)[0]


class Relay(unittest.TestCase):
    def test_each_device_receives_from_the_one_before(self):
        for count in 1, 2, 3, 4:
            for machine in machines(count):
                with self.subTest(**machine):
                    printed = sample("relay", **machine).stdout
                    self.assertEqual(
                        found(r"device (\d) holds (\d+), and received (\d+)",
                              printed),
                        [[0, 0, 10], [1, 5, 0], [2, 10, 5]])
                    self.assertEqual("three times" in printed, count < 3)


class LibraryCalls(unittest.TestCase):
    def expect_two_of_three_runs_replayed(self, printed):
        for streamed, replayed in found(r"(\d+) issued.* (\d+) rep", printed):
            self.assertGreater(streamed, 0)
            self.assertEqual(replayed, 2 * streamed)

    def test_column_sums_equal_the_cpus(self):
        for machine in machines(1, 3):
            with self.subTest(**machine):
                printed = sample("column_sums", **machine).stdout
                for how in "40 reducing nodes", "one gemv node":
                    self.assertIn(f"{how}, 3 runs: 0 sums differ", printed)
                self.expect_two_of_three_runs_replayed(printed)

    def factor(self, *arguments, **machine):
        printed = sample("cholesky", *arguments, **machine).stdout
        residuals = re.findall(r"residual (\S+): right", printed)
        self.assertEqual(len(residuals), 3)
        self.assertLess(max(map(float, residuals)), 1e-13)
        return printed

    def test_cholesky_is_right_and_replayed(self):
        for machine in machines(1, 3):
            with self.subTest(**machine):
                self.expect_two_of_three_runs_replayed(self.factor(**machine))

    def test_cholesky_takes_tiles_that_do_not_divide_the_matrix(self):
        for n, tile in (1, 1), (5, 64), (65, 32), (6, 1):
            for machine in machines(2):
                with self.subTest(n=n, tile=tile, **machine):
                    self.factor(n, tile, **machine)

    def test_cholesky_spreads_with_nothing_placed(self):
        shuffled = {**devices(3), "KEDGE_SHUFFLE": "1"}
        between_devices, _, _ = bytes_moved(self.factor(env=shuffled))
        self.assertGreater(between_devices, 0)

    def test_cholesky_refuses_bad_sizes(self):
        for arguments in ["0"], ["x"], [""], ["9", "0"], ["1", "1", "1"]:
            refused = sample("cholesky", *arguments, status=2)
            self.assertRegex(refused.stderr, "give a whole number|usage")


class Heat(InFolder):
    def heat(self, size, *options, digits=3, **machine):
        return sample("heat", "--size", size, "--digits", digits, *options,
                      self.folder, **machine).stdout

    def expect_field(self, size, digits, machine):
        steps, fields = settled_plate(size, 10.0**-digits)
        with self.subTest(size=size, **machine):
            printed = self.heat(size, digits=digits, **machine)
            self.assertIn(f"settled after {steps} steps", printed)
            self.assertIn(f"{zlib.crc32(fields[steps]):08x}, and 0", printed)

    def test_field_has_the_same_bits_on_any_number_of_devices(self):
        for machine in machines(1, 2, 3, 4):
            self.expect_field(70, 3, machine)

    def test_field_has_the_same_bits_under_any_schedule(self):
        for seed in "123":
            env = {**devices(4), "KEDGE_SHUFFLE": seed}
            self.expect_field(70, 3, {"env": env})

    def test_shards_of_one_row_or_none(self):
        for size in 3, 4, 5:
            self.expect_field(size, 9, {"env": devices(4)})

    def test_a_warm_run_moves_only_halo_rows_and_the_residual(self):
        size = 70
        for count in 1, 2, 3, 4:
            # Each step has one exchange, and the loop adds none.
            halos = STEPS_PER_ROUND * 2 * (count - 1) * size * 4
            for machine in machines(count):
                with self.subTest(**machine):
                    printed = self.heat(size, **machine)
                    moved = bytes_moved(printed)
                    # A float from each device, one there and back, and one
                    # for the loop's test.
                    self.assertIn(sum(moved) - halos, range(4, 4 * count + 13))
                    self.assertGreaterEqual(moved[0], halos)
                    with_fill_and_loop = STEPS_PER_ROUND * count + 2
                    self.assertIn(f"steps: {with_fill_and_loop}\n", printed)
                    self.assertRegex(printed, r" [1-9]\d* replayed")

    def test_a_run_loops_until_it_has_settled_or_a_snapshot_is_due(self):
        steps, _ = settled_plate(30, 1e-5)
        for every in 4, 2**31 - 1:
            due = range(0, steps, every * STEPS_PER_ROUND)
            for machine in machines(2):
                printed = self.heat(30, "--every", every, digits=5, **machine)
                self.assertIn(f"settled after {steps} steps", printed)
                self.assertIn(f"runs: {len(due)};", printed)
                paths = sorted(self.folder.iterdir())
                self.assertEqual([int(path.stem[-7:]) for path in paths],
                                 [*due, steps])
                for path in paths:
                    path.unlink()

    def test_each_snapshot_shows_its_own_step(self):
        _, fields = settled_plate(70, 1e-3)
        for machine in machines(3):
            self.heat(70, "--every", 1, **machine)
            paths = sorted(self.folder.iterdir())
            self.assertEqual([path.name for path in paths],
                             [f"heat-{step:07}.png" for step in fields])
            for path, field in zip(paths, fields.values()):
                with Image.open(path) as image:
                    np.testing.assert_array_equal(image, shaded(field))
                path.unlink()

    def test_the_solver_goes_on_while_a_snapshot_is_written(self):
        # Opening a pipe to write blocks until this test reads it.
        pipe = self.folder / "heat-0000000.png"
        os.mkfifo(pipe)
        command = [SAMPLES / "heat", "--size=70", "--digits=3", self.folder]
        for backend in backends():
            env = {**os.environ, **devices(2), "KEDGE_BACKEND": backend,
                   "KEDGE_WORKERS": "2"}
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=env,
                                  text=True) as heat:
                deadline = threading.Timer(120, heat.kill)
                deadline.start()
                settled = any("settled" in line for line in heat.stdout)
                deadline.cancel()
                self.assertTrue(settled)
                image = Image.open(io.BytesIO(pipe.read_bytes()))
                self.assertEqual((image.size, heat.wait()), ((70, 70), 0))

    def test_a_snapshot_that_cannot_be_written_is_an_error(self):
        file = write(self.folder / "file", "kept")
        self.assertIn("cannot write", sample("heat", file, status=1).stderr)
        self.assertIn("cannot make the folder",
                      sample("heat", file / "below", status=1).stderr)
        self.assertEqual(file.read_text(), "kept")

    def test_bad_options_are_refused(self):
        for option in "--size=2", "--digits=x", "--every=0", "--cold", "more":
            refused = sample("heat", option, self.folder, status=2)
            self.assertRegex(refused.stderr, "give a whole number|usage")


class Large(unittest.TestCase):
    def test_it_streams_over_all_devices_within_the_limit(self):
        for side in 64, 77:
            for machine in machines(1, 3):
                with self.subTest(side=side, **machine):
                    printed = plain_sample("large", side, **machine).stdout
                    self.assertEqual(printed.count(": right\n"), 2)
                    taken = re.search(r"at most (\d+) bytes", printed)
                    self.assertLessEqual(int(taken[1]), side ** 3 * 4 // 8)

    def test_it_refuses_a_bad_side(self):
        for text in "63", "x", "", "5000":
            self.assertIn("give a whole number",
                          sample("large", text, status=2).stderr)
