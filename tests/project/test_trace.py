"""KEDGE_TRACE and KEDGE_DOT, as a parser, a profiler and Graphviz see them."""
import json
import os
import sys
from collections import Counter, defaultdict
from xml.etree import ElementTree

from pictures import encoded, picture
from support import BUILD, ROOT, InFolder, backends, run, sample

HERE = BUILD / "tests" / "project"
NAMES = [b'"}],{"', b"back\\slash\\", b"new\nline\t\x01\x7f", b"<b>&amp;</b>",
         b"%s%n", "\u00e9\U0001f600".encode(), b"bad\xff\xc0\x80", b"\xc3"]
RUNTIMES, RUNS, ITERATIONS, DEEPEST, MANY = 2, 40, 4, 32, 300  # of traced.c
IMAGES = 6
ROUNDING_US = 0.01


def of_phase(events, phase):
    return [event for event in events if event["ph"] == phase]


def track(event):
    return event["pid"], event["tid"]


def run_traced(shape, names, env):
    run(HERE / "traced", shape, *map(os.fsdecode, names),
        env={**env, "KEDGE_BACKEND": "cpu"})


class Trace(InFolder):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "trace.json"
        self.env = {"KEDGE_TRACE": str(self.path)}

    def read(self):
        return json.loads(self.path.read_text("utf-8"))

    def run_named(self, names, shape="chain"):
        run_traced(shape, names, self.env)
        return self.read()

    def run_edges(self, backend="cpu", **env):
        inputs = self.folder / "in"
        inputs.mkdir(exist_ok=True)
        for seed in range(IMAGES):
            image = encoded(picture(96, 64, seed))
            (inputs / f"{seed}.png").write_bytes(image)
        return sample("edges", inputs, self.folder / f"out-{backend}",
                      backend=backend, env=env)

    def assert_in_turn(self, earlier, later):
        self.assertLessEqual(earlier["ts"] + earlier["dur"],
                             later["ts"] + ROUNDING_US, (earlier, later))

    def assert_arrows_go_forward(self, events):
        self.assert_arrows_come_after_their_slices(events)
        slices = {(track(e), e["ts"]): e for e in of_phase(events, "X")}
        tails = {e["id"]: e for e in of_phase(events, "s")}
        heads = of_phase(events, "f")
        self.assertTrue(heads)
        self.assertCountEqual(tails, [head["id"] for head in heads])
        for head in heads:
            self.assert_in_turn(*(slices[track(end), end["ts"]]
                                  for end in (tails[head["id"]], head)))

    def assert_arrows_come_after_their_slices(self, events):
        written = set()
        for event in events:
            if event["ph"] == "X":
                written.add((track(event), event["ts"]))
            elif event["ph"] in "sf":
                self.assertIn((track(event), event["ts"]), written)

    def assert_tracks_are_named_and_serial(self, events):
        tracks = defaultdict(list)
        for event in sorted(of_phase(events, "X"), key=lambda e: e["ts"]):
            tracks[track(event)].append(event)
        named = {track(e) for e in events if e["name"] == "thread_name"}
        self.assertEqual(set(tracks), named)
        for slices in tracks.values():
            for earlier, later in zip(slices, slices[1:]):
                self.assert_in_turn(earlier, later)

    def test_a_sample_shows_its_work_in_order(self):
        for backend in backends():
            with self.subTest(backend=backend):
                self.run_edges(backend, **self.env)
                events = self.read()
                slices = of_phase(events, "X")
                self.assertLessEqual(
                    {"callback", "upload", "kernel", "download"},
                    {event["cat"] for event in slices})
                for event in slices:
                    if event["cat"] == "upload":
                        self.assertGreater(event["args"]["bytes"], 0)
                self.assert_arrows_go_forward(events)
                self.assert_tracks_are_named_and_serial(events)

    def test_names_stay_text_and_runtimes_share_a_file_unclosed(self):
        events = self.run_named(NAMES)
        slices = of_phase(events, "X")
        self.assertEqual(
            Counter(event["name"] for event in slices),
            {name.decode(errors="replace"): RUNS for name in NAMES})
        self.assertEqual(len({event["pid"] for event in slices}), 2)
        self.assert_arrows_go_forward(events)
        self.assert_tracks_are_named_and_serial(events)

    def test_iterations_of_loops_that_run_at_once_stay_apart(self):
        events = self.run_named(NAMES, "loops")
        self.assert_arrows_go_forward(events)
        self.assert_tracks_are_named_and_serial(events)
        loops = RUNTIMES * len(NAMES)
        self.assertEqual(
            Counter(event["args"]["iteration"] for event in events
                    if event["name"] == "step"),
            {iteration: loops for iteration in range(ITERATIONS)})
        begins, ends = of_phase(events, "b"), of_phase(events, "e")
        self.assertCountEqual({event["id"] for event in begins},
                              [event["id"] for event in ends])
        spans = Counter(event["name"] for event in begins)
        for name in NAMES:
            quoted = f'"{name.decode(errors="replace")}"'
            for words, count in (("iteration of loop", ITERATIONS),
                                 ("body of branch", ITERATIONS // 2),
                                 ("body of the else of branch",
                                  ITERATIONS // 2)):
                self.assertEqual(spans[f"{words} {quoted}"], RUNTIMES * count)

    def test_each_process_begins_the_file_anew(self):
        self.run_named(NAMES)
        slices = of_phase(self.run_named([b"again"]), "X")
        self.assertEqual([event["name"] for event in slices], ["again"] * RUNS)

    def test_nvtx_gets_callbacks_and_launches_only_while_tracing(self):
        mock = {"LD_LIBRARY_PATH": str(HERE)}
        self.assertNotIn("range:", self.run_edges(**mock).stderr)
        ranges = self.run_edges(**mock, **self.env).stderr
        calls = [e for e in self.read() if e.get("cat") == "callback"]
        self.assertGreaterEqual(len(calls), IMAGES)
        self.assertEqual(ranges.count("range: callback "), len(calls))
        self.assertIn("range: launch ", ranges)

    def test_the_drawing_has_every_span(self):
        spans = len(of_phase(self.run_named(NAMES), "X"))
        svg = self.folder / "timeline.svg"
        draw = sys.executable, ROOT / "tests/bench/timeline.py", self.path, svg
        run(*draw, "--title", "<&>")
        boxes = ElementTree.parse(svg).findall("{*}rect")
        self.assertGreater(len(boxes), spans)
        self.assertIn("nothing runs",
                      run(*draw, "--start", "1e9", status=1).stderr)


class Picture(InFolder):
    def draw(self, shape, names):
        """Lays out one plan's picture, and keeps its frames and boxes."""
        path = self.folder / "plans.dot"
        run_traced(shape, names, {"KEDGE_DOT": str(path)})
        first = "digraph" + path.read_text("utf-8").split("\ndigraph")[1]
        done = run("dot", "-Tjson", input=first)
        self.assertEqual(done.stderr, "")
        drawn = json.loads(done.stdout)
        count = drawn["_subgraph_cnt"]
        self.title = drawn.get("label", "")
        self.frames = drawn["objects"][:count]
        self.lines = {
            box["_gvid"]: [part["text"] for part in box["_ldraw_"]
                           if part["op"] == "T"]
            for box in drawn["objects"][count:]}

    def boxes(self, first_line):
        return [box for box, lines in self.lines.items()
                if lines[0] == first_line]

    def frames_around(self, box):
        """The labels of those frames, where a loop or a branch has none."""
        return sorted(frame["label"] for frame in self.frames
                      if box in frame.get("nodes", ()))

    def test_each_body_is_drawn_once_within_its_loop_or_branch(self):
        self.draw("loops", [b"solve"])
        for line, frames in (
                ('callback "after"', ["host"]),
                ('loop "solve"', [""]),
                ('kernel "step"', ["", "device 0"]),
                ('loop "solve" (its test)', ["", "host"]),
                ('branch "solve"', ["", ""]),
                ('end of branch "solve"', ["", ""]),
                ('callback "odd"', ["", "", "host", "then"]),
                ('callback "even"', ["", "", "else", "host"])):
            with self.subTest(line):
                self.assertEqual(
                    list(map(self.frames_around, self.boxes(line))), [frames])
        self.assertIn(["", "device 0"], map(
            self.frames_around, self.boxes('transfer of "solve"')))

    def test_names_stay_text_in_counts_and_conditions(self):
        shown = {b'"]; x [label="y': '"]; x [label="y',
                 b"ends in \\": "ends in \\",
                 b"\\N\\G\\l": "\\N\\G\\l",
                 b"two\nlines": "two\\nlines",
                 b"<b>&lt;</b>%s": "<b>&lt;</b>%s",
                 b"\xff\x01": "\ufffd\\x01"}
        self.draw("loops", shown)
        for name in shown.values():
            for lines in ([f'loop "{name}"', "at most 100 iterations",
                           f'while buffer "{name}" < 4', "must converge"],
                          [f'branch "{name}"',
                           f'if (the iteration of loop "{name}" % 2) != 0'],
                          [f'end of loop "{name}"']):
                self.assertIn(lines, self.lines.values())

    def test_the_deepest_nest_is_drawn(self):
        self.draw("nest", [b"x"])
        self.assertEqual(
            list(map(self.frames_around, self.boxes('kernel "step"'))),
            [[""] * DEEPEST + ["device 0"]])

    def test_a_summary_opens_only_the_first_loops(self):
        self.draw("many", [b"x"])
        opened = len(self.boxes('end of loop "x"'))
        self.assertIn(f"bodies are not drawn: {MANY - opened}", self.title)
        self.assertIn(['kernel "step"', f"{MANY} operations"],
                      self.lines.values())
        self.assertLess(len(self.lines), 200)
