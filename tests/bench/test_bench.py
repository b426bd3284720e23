"""tests/bench/run, with shell scripts in place of the programs."""
import json
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from rows import Row, load, metg, metg_rows
from targets import comparisons, limits

RUN = Path(__file__).with_name("run")


def says(case, system, us):
    return f"echo '{Row(case, system, us).line()}'"


class Script(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.program("cuda", "chain-1/cuda-graph",
                     says("chain-1", "cuda-graph", 3))

    def program(self, name, listing, *commands):
        path = self.folder / f"bench-{name}"
        path.write_text("\n".join([
            "#!/bin/sh", f'[ "$1" = --list ] && echo {listing} && exit',
            *commands, ""]))
        path.chmod(0o755)

    def run_script(self, *arguments, status=0):
        # A job in a shell's background would ignore interruptions.
        command = ["env", "--default-signal=INT", RUN, *arguments]
        done = subprocess.run(command, capture_output=True, text=True,
                              cwd=self.folder, timeout=60)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def measured(self, *arguments, status=0):
        done = self.run_script("--built", ".", "--json", *arguments,
                               status=status)
        rows = map(json.loads, done.stdout.splitlines())
        return {f"{row['case']}/{row['system']}": row for row in rows}

    def test_a_program_that_is_missing_is_absent(self):
        row = self.measured()["*/cudastf"]
        self.assertIsNone(row["us"])
        self.assertIn("not built", row["absent"])

    def test_a_crash_or_a_hang_loses_only_the_rows_after_it(self):
        for ending, why in ("kill -9 $$", "-9"), ("exec sleep 99", "past 2 s"):
            self.program("kedge", "chain-1/kedge fft-16/kedge",
                         says("chain-1", "kedge", 2), ending)
            rows = self.measured("--timeout", "2", "--rounds", "1", status=1)
            self.assertEqual(rows["chain-1/kedge"]["us"], 2)
            self.assertIn(why, rows["fft-16/kedge"]["error"])
            self.assertEqual(rows["chain-1/cuda-graph"]["us"], 3)

    def test_globs_choose_cases_and_systems(self):
        self.program("kedge", "mixed-1/kedge mixed-1/bound fft-16/kedge",
                     'echo "$@" >asked', says("mixed-1", "kedge", 2))
        rows = self.measured("mixed-*", "chain-1", "--system", "k*e")
        self.assertEqual((self.folder / "asked").read_text(),
                         "mixed-1/kedge\n")
        self.assertNotIn("chain-1/cuda-graph", rows)

    def test_saved_rows_give_the_same_table_and_a_chart(self):
        self.program("kedge", "chain-1/kedge", says("chain-1", "kedge", 2))
        table = self.run_script("--built", ".", "--save", "rows").stdout
        self.assertRegex(table, r"chain-1 .* 1\.50 +\|.*\| 0\.95 +\| yes")
        self.run_script("--load", "rows", "--markdown", "md", "--chart", "svg")
        self.assertEqual((self.folder / "md").read_text(), table)
        self.assertIn("1.50×",
                      ElementTree.parse(self.folder / "svg").getroot()
                      .itertext())

    def test_a_prepared_row_shows_its_target_and_its_launches(self):
        rows = [Row("patches-128", "kedge-prepared", 0.01, {"launches": 32.0}),
                Row("patches-128", "cuda-graph", 0.3)]
        (self.folder / "rows").write_text("\n".join(map(Row.line, rows)))
        table = self.run_script("--load", "rows").stdout
        self.assertRegex(table, r"\| 30\.0 +\|.*\| 20 +\| yes")
        self.assertRegex(table, r"(?s)### Applications.*\| 0\.0100 \(32\) ")

    def test_a_loop_has_a_target_for_each_peer(self):
        rows = [Row("bfs-road", "kedge-prepared", 5),
                Row("bfs-road", "cuda-graph", 10),
                Row("bfs-road", "cuda-graph-while", 4)]
        (self.folder / "rows").write_text("\n".join(map(Row.line, rows)))
        table = self.run_script("--load", "rows").stdout
        self.assertRegex(table, r"cuda-graph +\|.*\| 1\.6 +\| yes")
        self.assertRegex(table, r"cuda-graph-while \|.*\| 1 +\| NO")
        self.assertRegex(table, r"(?s)### Sizes and loops.*bfs-road")

    def test_a_live_row_has_a_target_for_each_peer(self):
        rows = [Row("chain-1", "kedge-live", 1), Row("chain-1", "stream", 3),
                Row("chain-1", "cudastf", 3),
                Row("irregular", "kedge-live", 5)]
        (self.folder / "rows").write_text("\n".join(map(Row.line, rows)))
        table = self.run_script("--load", "rows").stdout
        self.assertRegex(table, r"chain-1 .* stream +\|.*\| 2\.5 +\| yes")
        self.assertRegex(table, r"chain-1 .* cudastf \|.*\| 4 +\| NO")
        self.assertRegex(table, r"irregular .* cudastf .* 1\.2 +\| unknown")
        self.assertRegex(table, r"### Kernels that never.*\n\n.*\n.*\n. irreg")

    def kedge_says_in_turn(self, *commands):
        self.program("kedge", "chain-1/kedge", "echo kedge >>turns",
                     "case $(grep -c kedge turns) in",
                     *(f"{turn}) {command};;"
                       for turn, command in enumerate(commands, 1)), "esac")

    def test_programs_take_turns_and_the_middle_round_counts(self):
        self.kedge_says_in_turn(*(says("chain-1", "kedge", us)
                                  for us in (6, 1, 2)))
        self.program("cuda", "chain-1/cuda-graph", "echo cuda >>turns",
                     says("chain-1", "cuda-graph", 3))
        table = self.run_script("--built", ".").stdout
        self.assertEqual((self.folder / "turns").read_text().split(),
                         ["kedge", "cuda"] * 3)
        self.assertRegex(table, r"\| 1\.50 +\| 0\.500, 3\.00, 1\.50 +\|")

    def test_prepared_and_live_rows_have_processes_of_their_own(self):
        self.program("kedge",
                     "chain-1/kedge chain-1/kedge-live chain-1/kedge-prepared",
                     says("chain-1", "kedge-live", 3),
                     'echo "$*" >>calls', says("chain-1", "kedge", 2),
                     says("chain-1", "kedge-prepared", 1))
        rows = self.measured("--rounds", "1")
        self.assertEqual((self.folder / "calls").read_text().splitlines(),
                         ["chain-1/kedge-prepared", "chain-1/kedge-live",
                          "chain-1/kedge"])
        self.assertEqual(rows["chain-1/kedge-prepared"]["us"], 1)

    def test_one_failed_round_fails_the_row(self):
        right = says("chain-1", "kedge", 2)
        self.kedge_says_in_turn(right, "exit 7", right)
        self.assertIn("status 7",
                      self.measured(status=1)["chain-1/kedge"]["error"])

    def test_an_interruption_keeps_the_rounds_before_it(self):
        self.kedge_says_in_turn(says("chain-1", "kedge", 2), "kill -INT $PPID")
        self.run_script("--built", ".", "--save", "rows", status=130)
        self.assertIn(Row("chain-1", "cuda-graph", 3, {"rounds": [3]}),
                      load(self.folder / "rows"))

    def test_bad_input_is_named(self):
        (self.folder / "rows").write_text('\n{"case": "chain-1"}\n')
        self.assertIn("rows, line 2",
                      self.run_script("--load", "rows", status=2).stderr)
        self.assertIn("no program has a row",
                      self.run_script("--built", ".", "x", status=2).stderr)


class Figures(unittest.TestCase):
    def test_metg_of_a_fixed_overhead_is_that_overhead(self):
        us, peak = metg({task: (task + 7) / 16 for task in (0, 2, 50, 10**6)})
        self.assertAlmostEqual(us, 7, places=3)
        self.assertAlmostEqual(peak, 16, places=3)

    def test_metg_needs_a_whole_sweep(self):
        rows = [Row("stencil-16", "a", 1), Row("stencil-16-10us", "a", 2)]
        self.assertEqual(metg_rows(rows), [])
        rows.append(Row("stencil-16-2000us", "a", 125))
        self.assertEqual([row.case for row in metg_rows(rows)],
                         ["metg-stencil-16"])

    def test_a_target_holds_only_against_the_best_of_all_its_peers(self):
        def holds(**peers):
            rows = [Row("mixed-8", system.replace("_", "-"), us)
                    for system, us in {"kedge": 200, **peers}.items()]
            return comparisons(rows)[0].holds

        self.assertIs(holds(cuda_graph=900, cudastf=800, taskflow=210), True)
        self.assertIs(holds(cuda_graph=900, cudastf=800, taskflow=190), False)
        self.assertIs(holds(cuda_graph=900, cudastf=800), None)
        self.assertIs(holds(taskflow=190), False)

    def test_growth_under_load_is_of_the_whole_time_too(self):
        [growth] = limits([Row("load-cancels-x1", "kedge", 2),
                           Row("load-cancels-x10", "kedge", 4),
                           Row("load-waiters-x1", "kedge", 1)])
        self.assertEqual((growth.case, growth.value, growth.most),
                         ("load-cancels", 20, 15))

    def test_declaring_from_cpp_is_judged_by_its_ratio_to_c(self):
        [found] = limits([Row("declare-host", "kedge-cpp", 2, {"ratio": 1.2})])
        self.assertEqual((found.value, found.most), (1.2, 1.05))

    def test_verifying_has_a_growth_of_time_and_one_of_memory(self):
        found = limits([Row("verify-chains-10k", "kedge", 2, {"bytes": 100}),
                        Row("verify-chains-100k", "kedge", 4, {"bytes": 90}),
                        Row("verify-stencil-10k", "kedge", 1)])
        self.assertEqual([(each.case, each.value) for each in found],
                         [("verify-chains", 20), ("verify-chains", 9)])

    def test_overlapping_views_have_a_growth_too(self):
        [growth] = limits([Row("growth-cache-2k", "kedge", 2),
                           Row("growth-cache-20k", "kedge", 2.5)])
        self.assertEqual((growth.case, growth.value, growth.most),
                         ("growth-cache", 12.5, 15))

    def test_growth_is_of_the_whole_time_of_planning(self):
        [growth] = limits([Row("plan-chains-100k", "kedge", 2),
                           Row("plan-chains-1m", "kedge", 3)])
        self.assertEqual(growth.value, 15)
