"""The sample weather, alone and over MPI ranks."""
import re
import unittest

import numpy as np

from support import LAUNCH, MPICC, NVCC, SAMPLES, backends, build_for, run

OUTPUT = re.compile(r"^step (\d+): greatest depth (\S+), fastest wind (\S+), "
                    r"checksum (\w+): right$", re.M)
# In so many steps the waves cross every seam, and reach the walls.
SIDE, STEPS, EVERY = 18, 50, 20


def weather(*arguments, ranks=0, backend="cpu", env=None, **options):
    program, chosen = build_for("weather" + "_ranks" * bool(ranks), backend)
    return run(*([LAUNCH, ranks] if ranks else []), program, *arguments,
               env={**chosen, **(env or {})}, **options)


def machines():
    return (*backends(), "double") if NVCC else backends()


def outputs(side=SIDE, **machine):
    found = OUTPUT.findall(weather(side, STEPS, EVERY, **machine).stdout)
    assert [step for step, *_ in found] == ["20", "40", "50"], found
    return found


def fluxes(before, after, axis):
    """Rusanov's, of depth and the two momenta; momentum `axis` crosses."""
    def carried(cells):
        flux = cells * cells[axis] / cells[0]
        flux[axis] += cells[0] ** 2 / 2
        return flux

    speed = np.maximum(*(abs(cells[axis] / cells[0]) + np.sqrt(cells[0])
                         for cells in (before, after)))
    return (carried(before) + carried(after) - speed * (after - before)) / 2


def rates(cells):
    mirrored = cells * np.reshape([1, 1, -1], (3, 1, 1))
    rows = np.concatenate([mirrored[:, :1], cells, mirrored[:, -1:]], axis=1)
    west = fluxes(np.roll(cells, 1, axis=2), cells, 1)
    south = fluxes(rows[:, :-1], rows[:, 1:], 2)
    turning = 0.05 * np.array([0 * cells[0], cells[2], -cells[1]])
    return west - np.roll(west, -1, axis=2) - np.diff(south, axis=1) + turning


def reference():
    """The greatest depth and the fastest wind after each step, in doubles."""
    x, y = np.meshgrid(*2 * [(np.arange(SIDE) + 0.5) / SIDE - 0.5])
    cells = np.array([1 + np.exp(-50 * (x * x + y * y)) / 2, 0 * x, 0 * x])
    for _ in range(STEPS):
        first = rates(cells)
        second = rates(cells + 0.25 * first / 3)
        third = rates(cells + 0.25 * (15 * second - 3 * first) / 16)
        cells = cells + 0.25 * (5 * first + 9 * second + 16 * third) / 30
        yield cells[0].max(), (np.hypot(*cells[1:]) / cells[0]).max()


class Alone(unittest.TestCase):
    def test_the_flow_is_that_of_the_equations(self):
        expected = list(reference())
        for backend in machines():
            for step, depth, wind, _ in outputs(backend=backend):
                np.testing.assert_allclose([float(depth), float(wind)],
                                           expected[int(step) - 1], atol=2e-5)

    def test_the_bits_do_not_depend_on_the_machine(self):
        expected = outputs()
        for env in ({"KEDGE_DEVICES": "0,0,0", "KEDGE_SHUFFLE": "1"},
                    {"KEDGE_CHECK": "1"}):
            with self.subTest(env=env):
                self.assertEqual(outputs(env=env), expected)

    def test_the_state_goes_up_once_and_comes_back_for_each_output(self):
        printed = weather(SIDE, STEPS, EVERY).stdout
        state, halos = 12 * SIDE * SIDE, 12 * SIDE * 2
        self.assertIn(f"{1 + STEPS * 21} nodes in ", printed)
        self.assertIn(f"{state} bytes went to devices, "
                      f"and {3 * state + halos} came back", printed)

    def test_bad_arguments_are_named(self):
        for words, complaint in (("1", 'SIDE is "1"'), ("8 x", 'STEPS is "x"'),
                                 ("8 1 0", 'EVERY is "0"'),
                                 ("8 1 1 1", "usage: weather")):
            self.assertIn(complaint, weather(*words.split(), status=2).stderr)


@unittest.skipUnless(MPICC, "needs MPI")
class Ranks(unittest.TestCase):
    def test_any_number_of_ranks_gives_the_bits_of_one_process(self):
        for backend in machines():
            # The last has one row in each strip.
            shares = [(SIDE, 2), (SIDE, 1), (SIDE, 4), (3, 3)]
            for side, ranks in shares[:1] if backend == "double" else shares:
                with self.subTest(backend=backend, side=side, ranks=ranks):
                    self.assertEqual(
                        outputs(side, ranks=ranks, backend=backend,
                                env={"KEDGE_SHUFFLE": str(ranks)}),
                        outputs(side, backend=backend))

    def test_more_ranks_than_rows_are_refused(self):
        self.assertIn("3 ranks cannot share 2 rows",
                      weather(2, ranks=3, status=2).stderr)

    @unittest.skipUnless(NVCC, "needs nvcc")
    def test_plain_kernels_say_that_they_need_a_gpu(self):
        refused = run(LAUNCH, 2, SAMPLES / "weather_ranks", status=77,
                      env={"KEDGE_BACKEND": "cpu"})
        self.assertIn("weather needs a GPU", refused.stderr)
