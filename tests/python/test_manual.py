"""The programs in docs/python.md print the text block that follows them.
Those that import a GPU's library run only where it and a GPU are."""
import re
import subprocess
import sys
import unittest
from pathlib import Path

import on_gpu

PAGE = Path(__file__).resolve().parents[2] / "docs" / "python.md"
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n\n```text\n(.*?)^```$",
                     re.S | re.M)


class Manual(unittest.TestCase):
    def test_each_program_prints_what_the_page_says(self):
        text = PAGE.read_text()
        examples = EXAMPLE.findall(text)
        self.assertEqual(len(examples), text.count("```python"))
        for code, output in examples:
            with self.subTest(output):
                compile(code, PAGE.name, "exec")
                for name in re.findall(r"^import (cupy|torch)", code, re.M):
                    on_gpu.library(name)
                done = subprocess.run([sys.executable, "-B", "-c", code],
                                      capture_output=True, text=True,
                                      timeout=60)
                self.assertEqual((done.stdout, done.stderr), (output, ""))
