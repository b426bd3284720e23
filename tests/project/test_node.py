"""The Node-API sample, in Node itself."""
import unittest

from support import ROOT, SAMPLES, backends, run

ADDON = SAMPLES / "roots.node"
PRELUDE = "const { roots } = require(process.env.ADDON);\n"
BUSY = "for (let i = 0; i < 8; i++) roots(new Float64Array(1 << 20));\n"


def node(*arguments, backend, **options):
    env = {"KEDGE_BACKEND": backend, "ADDON": str(ADDON)}
    return run("node", *arguments, env=env, **options)


@unittest.skipUnless(ADDON.exists(), "needs Node and its headers")
class Node(unittest.TestCase):
    def expect(self, script, printed, status=0):
        for backend in backends():
            done = node("-e", PRELUDE + script, backend=backend, status=status)
            self.assertRegex(done.stdout, rf"\A{printed}\n\Z")

    def test_the_sample_checks_itself(self):
        for backend in backends():
            printed = node(ROOT / "samples" / "node" / "main.js", ADDON,
                           backend=backend).stdout
            self.assertIn("1048576 roots are right", printed)
            self.assertIn("are 2 and 3", printed)

    def test_an_idle_runtime_lets_node_exit(self):
        self.expect("console.log('loaded')", "loaded")

    def test_a_run_keeps_node_alive_and_ends_on_the_loop(self):
        self.expect("""
            const values = Float64Array.of(1, 4, 9).subarray(1);
            roots(values).then(result => console.log(result.join()));
            values.fill(-1);
            queueMicrotask(() => console.log('first'));""", "first\n2,3")

    def test_an_empty_array_has_no_roots(self):
        self.expect("roots(new Float64Array).then(r => console.log(r.length))",
                    "0")

    def test_a_failed_run_rejects_with_its_error(self):
        self.expect("""
            roots(Float64Array.of(1, -4))
              .catch(error => console.log(error.code, error.message))""",
                    r'(?i:.*callback.*) .*"check".*element 1 is -4.*')

    def test_a_wrong_argument_rejects(self):
        self.expect("""
            Promise.allSettled([roots(), roots([4]), roots(Int8Array.of(4))])
              .then(all => console.log(all.map(r => r.reason.name).join()))""",
                    "TypeError,TypeError,TypeError")

    def test_node_may_exit_during_runs(self):
        self.expect(BUSY + "console.log('bye'); process.exit(3)", "bye", 3)

    def test_a_worker_may_end_during_runs(self):
        self.expect(f"""
            const {{ Worker }} = require('node:worker_threads');
            new Worker(`{PRELUDE}{BUSY}process.exit()`, {{ eval: true }})
              .on('exit', async () =>
                console.log(...await roots(Float64Array.of(49))));""", "7")

    def test_a_runtime_that_cannot_open_throws(self):
        result = node("-e", PRELUDE, backend="abacus", status=1)
        self.assertRegex(result.stderr, "Error: .*KEDGE_BACKEND")
