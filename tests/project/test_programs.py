"""The short samples check themselves; these tests check what they print."""
import unittest

from support import NVCC, backends, build_for, run, sample

# What each prints last. Their kernels are plain __global__ functions.
PLAIN = {"solve": r"solved in 1[23]\d iterations of one run: right\n$",
         "search": r"52020 of 65536 .* 28 levels of one run: 0 wrong\n$",
         "decode": r"^(\d+ ){48}\n48 tokens from one plan: 0 wrong\n$"}


class Samples(unittest.TestCase):
    def expect(self, name, *lines, env=None):
        for backend in backends():
            with self.subTest(backend=backend, env=env):
                printed = sample(name, backend=backend, env=env).stdout
                for line in lines:
                    self.assertIn(line, printed)

    def test_first(self):
        self.expect("first", "z[999] = 2997\n")

    def test_live(self):
        spread = {"KEDGE_DEVICES": "0,0,0", "KEDGE_SHUFFLE": "1"}
        for env in {}, spread, {"KEDGE_CHECK": "1"}:
            self.expect("live", "256 numbers, up to 65536: 0 wrong\n", env=env)

    def test_ordering_holds_under_any_schedule(self):
        shuffles = [{"KEDGE_SHUFFLE": seed} for seed in "123"]
        for env in [{}, {"KEDGE_WORKERS": "1"}, *shuffles]:
            self.expect(
                "ordering", "overlapped: kernel A and CPU work 1\n",
                "-> kernel B -> kernel C -> CPU work 2 -> kernel D", env=env)

    def test_matrix_add(self):
        self.expect("matrix_add", "= [11 22]\n", "  [33 44]\n",
                    "right, and the gaps are untouched")

    def test_devices_lists_and_chooses(self):
        self.expect("devices", "3 devices", "device 2: ", "peers",
                    "12 squared is 144", env={"KEDGE_DEVICES": "0,0,0"})
        chosen = sample("devices", "1", env={"KEDGE_DEVICES": "0,0"})
        self.assertIn("chose device 1,", chosen.stdout)

    def test_devices_refuses_one_that_is_not_there(self):
        for text in "64", "-1", "0x", "":
            refused = sample("devices", text, status=1)
            self.assertIn(f'there is no device "{text}"', refused.stderr)

    @unittest.skipUnless(NVCC, "needs nvcc")
    def test_plain_kernels_say_that_they_need_a_gpu(self):
        for name in "vector_add", "weather", *PLAIN:
            self.assertIn(f"{name} needs a GPU",
                          sample(name, status=77).stderr)

    def test_sizes_and_loops_with_their_kernels_built_for_the_cpu(self):
        spread = {"KEDGE_DEVICES": "0,0,0", "KEDGE_SHUFFLE": "1"}
        for name, expected in PLAIN.items():
            for env in {}, spread, {"KEDGE_CHECK": "1"}:
                with self.subTest(name, env=env):
                    program, chosen = build_for(name, "cpu")
                    done = run(program, env={**chosen, **env})
                    self.assertRegex(done.stdout, expected)

    def test_sizes_and_loops_on_a_gpu(self):
        if "cuda" not in backends():
            self.skipTest("needs a GPU")
        for name, expected in PLAIN.items():
            with self.subTest(name):
                self.assertRegex(sample(name, backend="cuda").stdout, expected)

    def test_vector_add(self):
        if "cuda" not in backends():
            self.skipTest("needs a GPU")
        printed = sample("vector_add", backend="cuda").stdout
        self.assertRegex(printed, r"run 5: [\d.]+ ms.*\n.*: 0 wrong\n")
