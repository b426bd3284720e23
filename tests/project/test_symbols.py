"""What the libraries export, need and keep."""
import re
import unittest

from support import BUILD, CC, MPICC, ROOT, run

SHARED = BUILD / "runtime" / "libkedge.so"
STATIC = BUILD / "runtime" / "libkedge.a"
MPI = BUILD / "runtime" / "mpi" / "libkedge-mpi.so"
NCCL = BUILD / "runtime" / "nccl" / "libkedge-nccl.so"
RUDE = {"abort", "exit", "_exit", "__assert_fail", "stdout", "stderr",
        "printf", "__printf_chk", "puts", "perror", "signal", "sigaction",
        "MPI_Abort"}


def symbols(*options):
    lines = run("nm", "--format=posix", *options).stdout.splitlines()
    return {re.split("[ @]", line)[0] for line in lines
            if line and not line.endswith(":")}


def declared_functions(compiler=CC, name="kedge.h"):
    header = run(compiler, "-E", "-P", "-I", ROOT / "include",
                 ROOT / "include" / name).stdout
    return set(re.findall(r"\b(kedge_\w+)\((?!\*)", header))


class Symbols(unittest.TestCase):
    def test_both_libraries_export_the_header_and_no_more(self):
        declared = declared_functions()
        self.assertIn("kedge_plan_submit", declared)
        self.assertEqual(symbols("-D", "--defined-only", SHARED), declared)
        self.assertEqual(symbols("-g", "--defined-only", STATIC), declared)

    def test_the_shared_library_is_versioned_and_needs_no_cuda_or_mpi(self):
        dynamic = run("readelf", "-d", SHARED).stdout
        self.assertRegex(dynamic, r"SONAME.*\[libkedge\.so\.\d+\]")
        self.assertRegex(dynamic, r"NEEDED.*\[libuv\.")
        self.assertNotRegex(dynamic, r"NEEDED.*\[lib(cu|mpi|nccl)")

    def test_there_is_no_mutable_global(self):
        table = run("objdump", "-t", STATIC).stdout
        data = re.findall(r" O (\S+)\s+\S+ (.*)", table)
        self.assertTrue(data)
        constant = ".rodata", ".data.rel.ro"
        self.assertEqual([name for section, name in data
                          if not section.startswith(constant)], [])

    def test_the_library_never_exits_prints_or_takes_a_signal(self):
        needed = symbols("-D", "--undefined-only", SHARED)
        self.assertIn("free", needed)
        self.assertEqual(needed & RUDE, set())

    @unittest.skipUnless(MPICC, "needs MPI")
    def test_the_mpi_library_keeps_the_same_rules(self):
        own = declared_functions(MPICC, "kedge/mpi.h") - declared_functions()
        self.assertIn("kedge_mpi_open", own)
        self.assertEqual(symbols("-D", "--defined-only", MPI), own)
        self.assertEqual(symbols("-D", "--undefined-only", MPI) & RUDE, set())
        self.assertRegex(run("readelf", "-d", MPI).stdout,
                         r"SONAME.*\[libkedge-mpi\.so\.\d+\]")

    @unittest.skipUnless(NCCL.exists(), "needs NCCL")
    def test_the_nccl_library_keeps_the_same_rules(self):
        header = (ROOT / "include" / "kedge" / "nccl.h").read_text()
        own = set(re.findall(r"^kedge_\w+ (kedge_\w+)\(", header, flags=re.M))
        self.assertIn("kedge_nccl_open", own)
        self.assertEqual(symbols("-D", "--defined-only", NCCL), own)
        self.assertEqual(symbols("-D", "--undefined-only", NCCL) & RUDE, set())
        dynamic = run("readelf", "-d", NCCL).stdout
        self.assertRegex(dynamic, r"SONAME.*\[libkedge-nccl\.so\.\d+\]")
        self.assertNotRegex(dynamic, r"NEEDED.*\[lib(cu|mpi)")
