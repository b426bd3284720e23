"""KEDGE_TRACE, as a JSON parser and a profiler see it."""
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
RUNS = 40  # of traced.c
IMAGES = 6
ROUNDING_US = 0.01


def of_phase(events, phase):
    return [event for event in events if event["ph"] == phase]


def track(event):
    return event["pid"], event["tid"]


class Trace(InFolder):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "trace.json"
        self.env = {"KEDGE_TRACE": str(self.path)}

    def read(self):
        return json.loads(self.path.read_text("utf-8"))

    def run_named(self, names):
        run(HERE / "traced", *map(os.fsdecode, names),
            env={**self.env, "KEDGE_BACKEND": "cpu"})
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
