"""The mex sample, inside Octave."""
import unittest

from support import ROOT, SAMPLES, backends, run


def octave(*arguments, backend="cpu", devices="0,0,0"):
    return run("octave-cli", "--norc", "--no-history", "--path", SAMPLES,
               *arguments,
               env={"KEDGE_BACKEND": backend, "KEDGE_DEVICES": devices}).stdout


class Mex(unittest.TestCase):
    def test_one_plan_passes_arrays_along_all_devices(self):
        for backend in backends():
            for count in 1, 3:
                printed = octave(ROOT / "samples" / "mex" / "main.m",
                                 backend=backend,
                                 devices=",".join("0" * count))
                self.assertIn(f"run 3 of the plan is right; devices: {count}\n"
                              "after clear", printed)

    def test_any_shape_works_and_a_new_size_plans_again(self):
        printed = octave("--eval", """
            for x = {5, 7, 1:6, rand(2, 3), ones(3, 4, 257), zeros(0, 3)}
              [y, ~, runs] = kedge_relay(x{1});
              assert(y, 8 * x{1} + 11, 1e-12);
              printf('%d ', runs);
            end""")
        self.assertEqual(printed, "1 2 1 2 1 1 ")

    def test_bad_calls_are_refused_and_the_plan_kept(self):
        printed = octave("--eval", """
            kedge_relay(1);
            for bad = {{}, {1, 2}, {'x'}, {single(1)}, {1i}, {sparse(1)}}
              try kedge_relay(bad{1}{:}); catch e, disp(e.identifier); end
            end
            [~, ~, runs] = kedge_relay(1)""")
        self.assertEqual(printed, "kedge:usage\n" * 6 + "runs = 2\n")

    def test_a_runtime_that_cannot_open_is_an_octave_error(self):
        printed = octave("--eval", """
            try kedge_relay(1); catch e, disp(e.message); end
            setenv('KEDGE_BACKEND', 'cpu');
            y = kedge_relay(1)""", backend="abacus")
        self.assertRegex(printed, r"KEDGE_BACKEND.*\ny = 19\n")

    def test_clear_ends_the_threads_and_closes_the_descriptors(self):
        # libuv opens a pipe once for the whole process, so count from there.
        printed = octave("--eval", """
            count = @(what) numel(readdir(['/proc/self/' what]));
            show = @() printf('%d %d\\n', count('task'), count('fd'));
            for round = 1:3
              kedge_relay(1); show();
              clear kedge_relay; show();
            end""")
        counts = [[int(word) for word in line.split()]
                  for line in printed.splitlines()]
        self.assertLess(counts[1][0], counts[0][0])
        self.assertEqual(counts[1::2], [counts[1]] * 3)
