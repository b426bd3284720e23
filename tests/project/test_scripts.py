"""samples/run, on machines that are simulated by what the PATH holds."""
import os
import shutil

from support import ROOT, InFolder, run, write

SCRIPT = ROOT / "samples" / "run"
NAMES = ("first", "live", "ordering", "vector_add", "matrix_add", "devices",
         "edges", "weather", "weather_ranks")


class SamplesRun(InFolder):
    def bare_machine(self, **commands):
        """An environment with a shell's tools, these scripts, and no more."""
        path = self.folder / "bin"
        path.mkdir()
        for tool in "bash", "cut", "dirname", "env", "grep", "sed":
            (path / tool).symlink_to(shutil.which(tool))
        for name, body in commands.items():
            write(path / name, f"#!/bin/sh\n{body}\n").chmod(0o755)
        return {"PATH": str(path), "CXX": "",
                "KEDGE_BUILD": str(self.folder / "build")}

    def test_help_and_unknown_names_list_the_samples(self):
        unknown = run(SCRIPT, "edge", status=2).stderr
        self.assertIn('no sample "edge"', unknown)
        for listing in unknown, run(SCRIPT, "--help").stdout:
            for name in NAMES:
                self.assertRegex(listing, rf"\n  {name} +\w")

    def test_a_bad_count_of_ranks_is_refused(self):
        for words in ("heat --ranks", "heat --size 9 --ranks=x",
                      "ranks --ranks 0"):
            self.assertIn("give a count of processes",
                          run(SCRIPT, *words.split(), status=2).stderr)

    def test_it_starts_the_ranks_that_are_asked_for(self):
        left_out = write(self.folder / "build/samples/left-out.txt", "")
        machine = self.bare_machine(**dict.fromkeys(
            ["c++", "cmake", "mpicc", "ninja", "nproc", "pkg-config"], ""),
            mpiexec='printf "%s|" "$@"')
        samples = left_out.parent
        for words, started in (
                (["ranks"], f"-n|3|{samples}/ranks|"),
                (["heat", "--size", "9", "--ranks", "4", "a b"],
                 f"-n|4|{samples}/heat_ranks|--size|9|a b|"),
                (["heat", "--ranks", "2", "--nccl"],
                 f"-n|2|{samples}/heat_nccl|"),
                (["heat", "--nccl", "--ranks=4", "out"],
                 f"-n|4|{samples}/heat_nccl|out|"),
                (["weather", "64", "--ranks", "2"],
                 f"-n|2|{samples}/weather_ranks|64|"),
                (["heat_ranks", "--ranks=2"], f"-n|2|{samples}/heat_ranks|")):
            done = run(SCRIPT, *words, env={**machine, "MPIEXEC": ""})
            self.assertEqual(done.stdout, started)

    def test_it_runs_a_twin_where_plain_kernels_have_no_gpu(self):
        samples = self.folder / "build/samples"
        write(samples / "left-out.txt", "")
        write(samples / "twins.txt", "solve\nweather_ranks\n")
        for name in "solve", "solve_on_cpu":
            write(samples / name, f"#!/bin/sh\necho {name}\n").chmod(0o755)
        machine = self.bare_machine(**dict.fromkeys(
            ["c++", "cmake", "mpicc", "ninja", "nproc", "pkg-config"], ""),
            mpiexec='echo "$3"')
        for has_gpu, backend, words, started in (
                (True, "", "solve", "solve"),
                (True, "cpu", "solve", "solve_on_cpu"),
                (False, "", "solve", "solve_on_cpu"),
                (False, "", "weather --ranks 2",
                 f"{samples}/weather_ranks_on_cpu")):
            probe = f"#!/bin/sh\nexit {int(not has_gpu)}\n"
            write(samples / "devices", probe).chmod(0o755)
            done = run(SCRIPT, *words.split(), env={
                **machine, "KEDGE_BACKEND": backend, "MPIEXEC": ""})
            self.assertEqual(done.stdout, started + "\n")

    def test_without_apt_it_names_what_is_missing(self):
        result = run(SCRIPT, env=self.bare_machine(cmake=""), status=1)
        self.assertRegex(result.stderr,
                         r"Install .*: g\+\+ ninja-build .*libuv1-dev")

    def test_with_apt_it_installs_what_is_missing(self):
        machine = self.bare_machine(**{
            "apt-get": 'echo "apt-get $*"; [ "$1" = update ]',
            "sudo": 'echo "as root:"; exec "$@"',
            "pkg-config": '[ "$2" != libexif ]',
            "c++": "", "ninja": ""})
        result = run(SCRIPT, env=machine, status=1)
        self.assertRegex(result.stderr,
                         r"apt-get install( -\S+)* cmake libexif-dev\n")
        self.assertEqual("as root:" in result.stderr, os.geteuid() != 0)
        self.assertIn("Could not install cmake libexif-dev", result.stderr)
