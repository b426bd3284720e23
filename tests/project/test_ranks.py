"""The samples that run as MPI ranks."""
import re
import unittest
import zlib

import numpy as np
from PIL import Image

from plates import settled_plate, shaded
from support import BUILD, LAUNCH, SAMPLES, InFolder, backends, run, write

NCCL = BUILD / "tests" / "nccl"


def launch(ranks, name, *arguments, backend="cpu", env=None, **options):
    env = {"KEDGE_BACKEND": backend, **(env or {})}
    return run(LAUNCH, ranks, SAMPLES / name, *arguments, env=env, **options)


class Ranks(unittest.TestCase):
    def test_each_rank_receives_the_value_of_the_one_before(self):
        for backend in backends():
            for ranks in 2, 3, 4:
                printed = launch(ranks, "ranks", backend=backend).stdout
                self.assertCountEqual(
                    re.findall(r"^rank \d+ received .*", printed, re.M),
                    [f"rank {rank} received {5 * (rank - 1)}"
                     for rank in range(1, ranks)])


class Heat(InFolder):
    def heat(self, ranks, size, *options, digits=3, program="heat_ranks",
             **machine):
        return launch(ranks, program, "--size", size, "--digits", digits,
                      *options, self.folder, **machine)

    def expect_field(self, ranks, size, digits, **machine):
        steps, fields = settled_plate(size, 10.0**-digits)
        with self.subTest(ranks=ranks, size=size, **machine):
            printed = self.heat(ranks, size, digits=digits, **machine).stdout
            self.assertEqual(printed.count("settled after"), 1)
            self.assertIn(f"settled after {steps} steps", printed)
            self.assertIn(f"{zlib.crc32(fields[steps]):08x}, and 0", printed)

    def test_field_has_the_bits_of_one_process(self):
        for backend in backends():
            for ranks in 1, 2, 3, 4:
                self.expect_field(ranks, 70, 3, backend=backend,
                                  env={"KEDGE_SHUFFLE": str(ranks)})

    @unittest.skipUnless((SAMPLES / "heat_nccl").exists(), "needs NCCL")
    def test_halos_over_nccl_give_the_same_bits(self):
        doubles = f"{NCCL / 'library'}:{BUILD / 'tests/double/driver'}"
        env = {"LD_LIBRARY_PATH": doubles, "KEDGE_DEVICES": "0",
               "TMPDIR": str(self.folder)}
        for ranks in 2, 3:
            self.expect_field(ranks, 13, 4, backend="cuda", env=env,
                              program=NCCL / "heat_nccl_on_double")
        self.assertIn("needs a GPU",
                      self.heat(1, 13, program="heat_nccl", status=77).stderr)
        if "cuda" in backends():
            for ranks in 2, 3:
                self.expect_field(ranks, 13, 4, backend="cuda",
                                  program="heat_nccl")

    def test_strips_of_one_row_or_two(self):
        for size in 4, 7:
            self.expect_field(4, size, 9)

    def test_the_leader_gathers_each_snapshot(self):
        _, fields = settled_plate(70, 1e-3)
        self.heat(3, 70, "--every", 1)
        paths = sorted(self.folder.iterdir())
        self.assertEqual(len(paths), len(fields))
        for path, field in zip(paths, fields.values()):
            with Image.open(path) as image:
                np.testing.assert_array_equal(image, shaded(field))

    def test_trouble_on_one_rank_ends_them_all(self):
        self.assertIn("4 ranks cannot share 3 rows",
                      self.heat(4, 3, status=2).stderr)
        file = write(self.folder / "file", "kept")
        self.assertIn("cannot write",
                      launch(2, "heat_ranks", file, status=1).stderr)
