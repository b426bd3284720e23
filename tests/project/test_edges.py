"""The edges sample, on what folders really hold."""
import io
import os
import pty
import re
import resource
import signal
import struct
import subprocess

import numpy as np
from PIL import Image, ImageOps

from pictures import (edge_map, encoded, picture, png_16_bit, png_by_hand,
                      png_interlaced, tiff_with_orientation, with_app1,
                      with_chunk, without_huffman_tables)
from support import SAMPLES, InFolder, backends, run, sample

MODES = [(), ("--serial",)]
EXIF = b"Exif\0\0"
JPEG_TOLERANCE = 8  # two decoders may round differently


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()
            if path.is_file()}


class Edges(InFolder):
    def setUp(self):
        super().setUp()
        self.inputs, self.outputs = self.folder / "in", self.folder / "out"
        self.inputs.mkdir()
        self.expected = {}

    def add(self, name, image, data=None, tolerance=0):
        (self.inputs / name).write_bytes(data or encoded(image))
        self.expected[name + ".png"] = edge_map(image), tolerance

    def add_as_shown(self, name, data, same_as=None):
        """Expects what Pillow shows for this file, or for a clean twin."""
        with Image.open(io.BytesIO(same_as or data)) as image:
            tolerance = JPEG_TOLERANCE if image.format == "JPEG" else 0
            image.load()
            self.add(name, ImageOps.exif_transpose(image), data, tolerance)

    def add_jpeg(self, name, image, **options):
        self.add_as_shown(name, encoded(image, "JPEG", quality=95, **options))

    def edges(self, *options, **how):
        return sample("edges", *options, self.inputs, self.outputs, **how)

    def check_outputs(self):
        self.assertCountEqual(os.listdir(self.outputs), self.expected)
        for name, (expected, tolerance) in self.expected.items():
            with Image.open(self.outputs / name) as image:
                self.assertEqual(image.mode, "L")
                np.testing.assert_allclose(
                    np.asarray(image).astype(int), expected, rtol=0,
                    atol=tolerance, err_msg=name)

    def check_every_way(self, status=0):
        """Each backend and mode must write the same, right, files."""
        before, results, written = contents(self.inputs), [], []
        for backend in backends():
            for mode in MODES:
                self.outputs = self.folder / f"out {len(results)}"
                results.append(
                    self.edges(*mode, backend=backend, status=status))
                self.check_outputs()
                written.append(contents(self.outputs))
        self.assertTrue(all(files == written[0] for files in written))
        self.assertTrue(contents(self.inputs) == before)
        return results

    def test_a_step_gives_the_known_profile(self):
        # Blurred, the step is 0 2 10 22 30 32; Sobel is 4 * (next - last).
        step = np.repeat([[0] * 5 + [32] * 5], 3, 0).astype(np.uint8)
        self.add("step.png", Image.fromarray(step))
        profile = [0, 0, 8, 40, 80, 80, 40, 8, 0, 0]
        self.assertEqual(self.expected["step.png.png"][0].tolist(),
                         [profile] * 3)
        self.check_every_way()

    def test_mixed_sizes(self):
        sizes = [(1, 1), (1, 70000), (300, 1), (2, 3), (3, 2), (257, 129),
                 (129, 257), (257, 129), (2, 3), (640, 480)]
        for seed, size in enumerate(sizes):
            self.add(f"{seed}.png", picture(*size, seed))
        for result in self.check_every_way():
            self.assertRegex(result.stdout, r"sizes: +8;")

    def test_images_of_all_sizes_replay_one_plan(self):
        for seed in range(12):
            self.add(f"{seed}.png", picture(90 - 7 * seed, 5 + seed**2, seed))
        for backend in backends():
            printed = self.edges("--in-flight=2", backend=backend).stdout
            self.check_outputs()
            found = re.search(r"sizes: +12; segments: (\d+) replayed, (\d+) "
                              r"issued.*\nplans: +1\n", printed)
            self.assertGreater(int(found[1]), int(found[2]), printed)

    def test_a_large_image_does_not_keep_small_ones_from_overlapping(self):
        # At its capacity, 2^27 pixels in flight are only 128 images.
        self.add("large.png", Image.new("L", (1024, 1024), 7))
        self.add("small.png", picture(20, 10))
        for window, plans in (255, 1), (256, 2):
            self.assertRegex(self.edges("--in-flight", window).stdout,
                             rf"plans: +{plans}\n")
            self.check_outputs()

    def test_pixel_formats(self):
        image = picture(67, 45)
        for mode in "1", "L", "LA", "P", "RGB", "RGBA":
            self.add(f"{mode}.png", image.convert(mode))
        for mode in "L", "RGB", "RGBA":
            deep = image.convert(mode)
            self.add(f"16-bit {mode}.png", deep, png_16_bit(deep))
        rgb, palette = image.convert("RGB"), image.convert("RGB").quantize(16)
        self.add("interlaced.png", rgb, png_interlaced(rgb))
        self.add_as_shown("4-bit.png", encoded(palette, bits=4))
        for mode, clear in ("P", 3), ("L", 99), ("RGB", rgb.getpixel((9, 9))):
            self.add_as_shown(f"clear colour {mode}.png",
                              encoded(rgb.convert(mode), transparency=clear))
        self.add_jpeg("full chroma.jpg", rgb, subsampling=0)
        self.add_jpeg("grey.jpg", image.convert("L"))
        self.add_jpeg("colour.jpg", image.convert("RGB"))
        self.add_jpeg("cmyk.jpg", image.convert("CMYK"))
        self.add_jpeg("progressive.jpg", image.convert("RGB"),
                      progressive=True)
        self.check_every_way()

    def test_every_orientation_comes_out_upright(self):
        image = picture(37, 21).convert("RGB")
        png, jpeg = encoded(image), encoded(image, "JPEG")
        for number in range(10):  # 0 and 9 mean nothing
            for order, as_long in ("<", False), (">", False), (">", True):
                name = f"{number} {order} {as_long}"
                tiff = tiff_with_orientation(number, order, as_long)
                self.add_as_shown(f"{name}.jpg", with_app1(jpeg, EXIF + tiff))
                for before in b"IDAT", b"IEND":
                    self.add_as_shown(f"{name} {before.decode()}.png",
                                      with_chunk(png, b"eXIf", tiff, before))
        shapes = [self.expected[f"{name}.png"][0].shape for name in (
            "1 < False.jpg", "6 < False.jpg", "6 > True IEND.png")]
        self.assertEqual(shapes, [(21, 37), (37, 21), (37, 21)])
        for result in self.check_every_way():
            self.assertRegex(result.stdout, r"sizes: +1;")

    def test_quirks_that_cost_no_pixel(self):
        image = picture(64, 48).convert("RGB")
        png, jpeg = encoded(image), encoded(image, "JPEG")
        portrait = with_app1(jpeg, EXIF + tiff_with_orientation(6))
        xmp = b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta/>"
        quirks = {
            "webcam.jpg": (without_huffman_tables(jpeg), jpeg),
            "padded.jpg": (jpeg[:-2] + bytes(99) + jpeg[-2:], jpeg),
            "no end marker.jpg": (jpeg[:-2], jpeg),
            "video after it.jpg": (jpeg + b"ftypmp42" * 99, jpeg),
            "xmp first.jpg": (with_app1(portrait, xmp), portrait),
            "bad exif.jpg": (with_app1(jpeg, EXIF + b"II*\0\xff\xff"), jpeg),
            "bad exif.png": (with_chunk(png, b"eXIf", b"MM", b"IDAT"), png),
            "bad profile.png": (with_chunk(png, b"iCCP", b"?", b"IDAT"), png),
            "text after it.png": (png + b"more", png),
        }
        for name, (data, clean) in quirks.items():
            self.add_as_shown(name, data, same_as=clean)
        for result in self.check_every_way():
            self.assertEqual(result.stderr, "")

    def test_a_file_cut_anywhere_is_named(self):
        image = picture(24, 16).convert("RGB")
        files = {"png": encoded(image), "jpg": encoded(image, "JPEG"),
                 "pjpeg": encoded(image, "JPEG", progressive=True)}
        count = 0
        for extension, data in files.items():
            for length in range(8, len(data) - 2):
                path = self.inputs / f"{length}.{extension}"
                path.write_bytes(data[:length])
                count += 1
        self.add("whole.png", image)
        complaints = self.edges(status=1).stderr
        self.check_outputs()
        self.assertEqual(complaints.count(": is cut short\n"), count)

    def test_names(self):
        names = ["UPPER.PNG", "café au lait.png", "-dash.png", ".hidden.png",
                 "%s%n.png", "two\nlines.png", os.fsdecode(b"latin\xe9.png"),
                 "cat.png", "cat.PNG", "cat.jpg.png", "really a png.jpg"]
        for seed, name in enumerate(names):
            self.add(name, picture(20, 10, seed))
        extensions = "jpg JPEG Jpe jfif JFIF jfi jif pjpeg pjp".split()
        for seed, extension in enumerate(extensions, len(names)):
            self.add_jpeg(f"cat.{extension}",
                          picture(20, 10, seed).convert("RGB"))
        self.check_every_way()

    def test_other_entries_are_left_alone(self):
        self.add("cat.png", picture(20, 10))
        for name in "notes.txt", "png", "._cat.png", "cat.png.bak":
            (self.inputs / name).write_text("something else")
        (self.inputs / "folder.png").mkdir()
        os.mkfifo(self.inputs / "pipe.jpg")
        for result in self.check_every_way():
            self.assertIn("1 written, 0 failed", result.stdout)
            self.assertIn("left alone: 6", result.stdout)
            self.assertEqual(result.stderr, "")

    def test_bad_images_are_named_and_the_rest_written(self):
        image = picture(64, 48).convert("RGB")
        png, jpeg = encoded(image), encoded(image, "JPEG")
        size_at = jpeg.index(b"\xff\xc0") + 5
        bad = {
            "empty.png": (b"", "not a JPEG or PNG"),
            "text.jpg": (b"<html>Not found</html>" * 9, "not a JPEG or PNG"),
            "header.jpg": (jpeg[:20] + jpeg[-2:], "header that is corrupt"),
            "12-bit.jpg": (jpeg[:size_at - 1] + b"\x0c" + jpeg[size_at:],
                           "not supported: .*precision 12"),
            "gap.jpg": (jpeg[:-400] + jpeg[-2:], "is corrupt"),
            "no pixels.png": (png_by_hand(0, 9, 8, 0, []), "header"),
            "half.png": (png[:len(png) // 2], "cut short"),
            "half.jpg": (jpeg[:-200], "cut short"),
            "few rows.png": (png_by_hand(64, 48, 8, 0, [b"x"]), "corrupt"),
            "flipped.png": (png[:999] + bytes([png[999] ^ 1]) + png[1000:],
                            "is corrupt"),
            "checksum.png": (png[:-13] + bytes([png[-13] ^ 1]) + png[-12:],
                             "is corrupt: IDAT: CRC error"),
            "unfinished.jpg": (jpeg[:-400] + bytes(9999), "cut short"),
            "impossible.png": (png_by_hand(2**31, 2**31, 8, 0, []), "header"),
            "huge.png": (png_by_hand(2**30, 2**30, 8, 0, []), "too large"),
            "huge.jpg": (jpeg[:size_at] + struct.pack(">HH", 65000, 65000)
                         + jpeg[size_at + 4:], "too large: 65000 x 65000"),
            "long" * 62 + ".png": (png, "name too long"),
        }
        for name, (data, _) in bad.items():
            (self.inputs / name).write_bytes(data)
        (self.inputs / "gone\x1b.png").symlink_to("nowhere")
        bad["gone\\x1b.png"] = None, "No such file"
        for name in "a.png", "g.png", "z.png":
            self.add(name, picture(64, 48, ord(name[0])))

        for result in self.check_every_way(status=1):
            self.assertIn(f"3 written, {len(bad)} failed", result.stdout)
            for name, (_, reason) in bad.items():
                self.assertRegex(result.stderr,
                                 f"/{re.escape(name)}: .*{reason}")

    def test_images_of_one_size_replay_one_plan(self):
        for seed in range(40):
            self.add(f"{seed}.png", picture(40, 30, seed))
        for backend in backends():
            for window in "1", "3", "256":
                self.outputs = self.folder / f"{backend} {window}"
                printed = self.edges("--in-flight", window, backend=backend,
                                     env={"KEDGE_SHUFFLE": window}).stdout
                self.check_outputs()
                found = re.search(r"sizes: +1; segments: (\d+) replayed, "
                                  r"(\d+) issued", printed)
                self.assertGreater(int(found[1]), int(found[2]), printed)
                self.assertRegex(printed, rf"device: .*{backend.upper()} back"
                                          r".*\nrate: +[\d.]+ images per sec")

    def test_a_failed_write_keeps_the_earlier_output(self):
        def limit_file_size():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        self.add("large.png", picture(200, 200))
        self.edges()
        (self.inputs / "large.png").write_bytes(encoded(picture(99, 99, 1)))
        self.add("small.png", picture(4, 4))
        for mode in MODES:
            result = self.edges(*mode, status=1, preexec_fn=limit_file_size)
            self.assertRegex(result.stderr, "large.png: .*cannot be written")
            self.check_outputs()

    def test_a_second_run_replaces_the_first(self):
        self.outputs = self.inputs / "new" / "folder"
        for seed in range(2):
            self.add("cat.png", picture(20, 10, seed))
            self.edges()
            self.check_outputs()

    def test_inputs_are_never_overwritten(self):
        self.add("cat.png", picture(20, 10))
        self.add("cat.png.png", picture(20, 10, 1))
        before = contents(self.inputs)
        alias, links = self.folder / "alias", self.folder / "links"
        alias.symlink_to(self.inputs)
        links.mkdir()
        for name in before:
            (links / name).symlink_to(self.inputs / name)
        for source in self.inputs, alias, links:
            result = sample("edges", source, self.inputs, status=1)
            self.assertIn("choose another for the output", result.stderr)
            self.assertTrue(contents(self.inputs) == before)

    def test_unusable_folders_are_named(self):
        self.assertIn("in: holds no JPEG or PNG", self.edges(status=1).stderr)
        self.add("cat.png", picture(20, 10))
        missing = sample("edges", self.folder / "gone", self.outputs, status=1)
        self.assertIn("gone: No such file or directory", missing.stderr)
        self.assertFalse(self.outputs.exists())
        self.outputs.write_text("a file")
        self.assertIn("out: Not a directory", self.edges(status=1).stderr)

    def test_usage(self):
        self.assertIn("usage:", sample("edges", "--help").stdout)
        for wrong in ([], ["a"], ["a", ""], ["a", "b", "c"], ["-x", "a", "b"],
                      ["--in-flight=0", "a", "b"],
                      ["--in-flight=257", "a", "b"]):
            self.assertIn("usage:", sample("edges", *wrong, status=2).stderr)

    def test_a_terminal_shows_progress(self):
        for name in "a.png", "b.png":
            self.add(name, picture(20, 10))
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        subprocess.run([SAMPLES / "edges", self.inputs, self.outputs],
                       stdout=subprocess.DEVNULL, stderr=terminal, check=True)
        os.close(terminal)
        self.assertIn(b"1 of 2 images", os.read(screen, 4096))

    def test_the_drawn_images(self):
        run(SAMPLES / "edges_draw", self.inputs)
        self.assertIn("24 written, 0 failed", self.edges().stdout)
        with Image.open(self.outputs / "discs-00.png.png") as image:
            self.assertGreater(image.getextrema()[1], 200)
