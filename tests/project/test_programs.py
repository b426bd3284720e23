"""The short samples check themselves; these tests check what they print."""
import unittest

from support import NVCC, backends, plain_sample, sample

# What each prints last. Their kernels are plain __global__ functions.
PLAIN = {"vector_add": r"run 5: [\d.]+ ms.*\n.*: 0 wrong\n$",
         "solve": r"solved in 1[23]\d iterations of one run: right\n$",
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
        self.expect("devices", "3 devices", "device 2: ", "13 +   25",
                    "12 squared is 144", env={"KEDGE_DEVICES": "0,0,0"})
        chosen = sample("devices", "1", env={"KEDGE_DEVICES": "0,0"})
        self.assertIn("chose device 1,", chosen.stdout)

    def test_devices_marks_links_that_go_through_the_host(self):
        self.expect("devices", "16 +   25*",
                    env={"KEDGE_DEVICES": "0,0", "KEDGE_PEERS": "0"})

    def test_selftest(self):
        for backend in backends():
            done = sample("selftest", "--short", backend=backend,
                          env={"KEDGE_DEVICES": "0,0,0"})
            self.assertRegex(done.stdout, r"across 3 devices: right\n"
                             r"[123] random graphs.*: 0 wrong\n(?s:.*)"
                             r"\n +3 .* right .* right\n\nselftest passed")
        sample("selftest", "--long", status=2)

    def test_devices_refuses_one_that_is_not_there(self):
        for text in "64", "-1", "0x", "":
            refused = sample("devices", text, status=1)
            self.assertIn(f'there is no device "{text}"', refused.stderr)

    @unittest.skipUnless(NVCC, "needs nvcc")
    def test_plain_kernels_from_nvcc_say_that_they_need_a_gpu(self):
        for name in "large", "weather", *PLAIN:
            self.assertIn(f"{name} needs a GPU",
                          sample(name, status=77).stderr)

    def test_plain_kernels(self):
        spread = {"KEDGE_DEVICES": "0,0,0", "KEDGE_SHUFFLE": "1"}
        machines = [("cpu", spread), ("cpu", {"KEDGE_CHECK": "1"}),
                    *((backend, {}) for backend in backends())]
        for name, expected in PLAIN.items():
            for backend, env in machines:
                with self.subTest(name, backend=backend, env=env):
                    done = plain_sample(name, backend=backend, env=env)
                    self.assertRegex(done.stdout, expected)
