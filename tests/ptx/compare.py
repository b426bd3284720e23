"""Compares plain kernels with their variants on a GPU, and sums up.

Each command is run in several processes, with two more arguments, FIRST and
STEP, that select its cases. A fault on the GPU ends a process, so a new one
takes the cases that are left. A process prints these lines:

  case NUMBER: NAME, VARIANT   before each run; a case's first run is plain
  kernel NAME: VERDICT         for each kernel that it meets
  failed: WHY                  if that run went wrong
  done                         after its last case

Any other line comes from a kernel, and must be the same in each run of a case.
"""
import argparse
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

RUN = re.compile(r"^case (\d+): (.*)\n", re.M)
ACCEPTED = "early accepted, indirect accepted, checked accepted"
VERDICT = re.compile(r"^kernel (\S+): (.*)\n", re.M)


class Results:
    def __init__(self):
        self.verdicts, self.cases, self.printing_cases = {}, set(), set()
        self.failures = []

    def fail(self, subject, text):
        self.failures.append(subject)
        print(f"FAILED {subject}\n{text}", flush=True)

    def summary(self):
        accepted = list(self.verdicts.values()).count(ACCEPTED)
        lines = [f"{accepted} of {len(self.verdicts)} "
                 f"kernels have every variant, in {len(self.cases)} cases of "
                 f"which {len(self.printing_cases)} print; "
                 f"{len(self.failures)} failures"]
        lines += [f"  {verdict}: {name}"
                  for name, verdict in sorted(self.verdicts.items())
                  if verdict != ACCEPTED]
        return "\n".join(lines)


def run_process(command, first, step, results):
    """Returns the case to go on from after a fault, or None."""
    process = subprocess.run(
        [*shlex.split(command), str(first), str(step)], text=True,
        errors="replace", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    results.verdicts.update(VERDICT.findall(process.stdout))
    output, done, ending = VERDICT.sub("", process.stdout).partition("done\n")
    _, *fields = RUN.split(output)
    runs = list(zip(fields[0::3], fields[1::3], fields[2::3]))
    stopped = runs.pop() if runs and not done else None

    plain_text = {}
    for number, name, text in runs:
        results.cases.add(number)
        if text != plain_text.setdefault(number, text) or "failed:" in text:
            results.fail(f"case {number}: {name}", text)
        elif text:
            results.printing_cases.add(number)
    if stopped:
        number, name, text = stopped
        results.fail(f"case {number}: {name}", text)
        return int(number) + step
    if process.returncode or not done:
        results.fail(f"{command} {first} {step}", ending if done else output)
    return None


def run_group(command, first, step, results):
    while first is not None:
        first = run_process(command, first, step, results)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=4,
                        help="processes for each command")
    parser.add_argument("commands", nargs="+", metavar="COMMAND")
    options = parser.parse_args()
    results_of = {command: Results() for command in options.commands}
    with ThreadPoolExecutor(options.jobs * len(results_of)) as pool:
        groups = [pool.submit(run_group, command, first, options.jobs, results)
                  for command, results in results_of.items()
                  for first in range(options.jobs)]
        for group in groups:
            group.result()

    rewritten = set()
    for command, results in results_of.items():
        print(f"{command}: {results.summary()}")
        rewritten.update(name for name, verdict in results.verdicts.items()
                         if verdict == ACCEPTED)
    print(f"{len(rewritten)} distinct kernels have every variant")
    return any(results.failures or ACCEPTED not in results.verdicts.values()
               for results in results_of.values())


if __name__ == "__main__":
    sys.exit(main())
