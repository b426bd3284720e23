"""Gives PTX that kedge writes to ptxas, which must take all of it.

assemble.py PTXAS corpus TOOL FILE...  the variants of each kernel in the files
assemble.py PTXAS builtins COMMAND...  what a run on the driver's double loads
"""
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FEWEST_KERNELS = 200
FEATURES = (".shared", ".func", "__cudart_i2opi_f", "vprintf", "cvta.global",
            "_ZN3cub", "6thrust", "__kedge_copy")
# A checked variant is slow to assemble, so ptxas gets only some of them.
CHECKED_STEP = 12
UNCHECKED = re.compile(
    r"\b(ld|st|atom|red)\S*\.global.*\[(?!%__kedge_address)")
FEWEST_BUILTINS = {"fill": 2, "fold": 36, "set_flag": 1, "decide": 20}


def assemble(ptxas, modules):
    def complaint(module):
        done = subprocess.run(
            [ptxas, "-arch=sm_90", module, "-o", module.with_suffix(".cubin")],
            capture_output=True, text=True)
        return done.returncode and done.stderr + module.read_text()

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for text in filter(None, pool.map(complaint, modules)):
            sys.exit(text)


def write_checked(output, tool, file):
    output.mkdir()
    report = subprocess.check_output([tool, "-c", "32", "-o", output, file],
                                     text=True)
    assert set(re.findall(r"^  checked: (.*)", report, re.M)) == {"accepted"}
    for path in output.iterdir():
        assert not UNCHECKED.search(path.read_text().split(".entry")[1]), path
        if int(path.stem) % CHECKED_STEP:
            path.unlink()


def corpus(folder, tool, *files):
    names, rewritten = set(), set()
    for number, file in enumerate(files):
        output = folder / str(number)
        output.mkdir()
        report = subprocess.check_output([tool, "-o", output, file], text=True)
        names.update(re.findall(r"^kernel \d+: (\S+)", report, re.M))
        rewritten.update(re.findall(
            r"^kernel \d+: (\S+)\n  early: accepted\n  indirect: accepted",
            report, re.M))
        text = "".join(path.read_text() for path in output.iterdir())
        assert ".nc." in Path(file).read_text() and ".nc." not in text
        for feature in FEATURES:
            assert feature in text, f"no variant from {file} has {feature}"
        write_checked(folder / f"{number}.checked", tool, file)
    print(f"{len(rewritten)} of {len(names)} kernels have both variants")
    assert len(rewritten) >= max(FEWEST_KERNELS, 0.9 * len(names))


def builtins(folder, *command):
    subprocess.run(command, check=True,
                   env={**os.environ, "DOUBLE_MODULES": str(folder)})
    for kind, fewest in FEWEST_BUILTINS.items():
        found = len(list(folder.glob(f"kedge_{kind}*.ptx")))
        assert found >= fewest, f"only {found} {kind} kernels were loaded"


def main(ptxas, source, *arguments):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        {"corpus": corpus, "builtins": builtins}[source](folder, *arguments)
        modules = sorted(folder.rglob("*.ptx"))
        assemble(ptxas, modules)
        print(f"ptxas took {len(modules)} modules")


if __name__ == "__main__":
    main(*sys.argv[1:])
