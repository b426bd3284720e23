"""Arrays of each protocol, type and shape, and those that are refused."""
import array
import ctypes
import gc
import weakref

import numpy
from numpy.testing import assert_array_equal

import kedge
from on_host import WithRuntime

CUBE = numpy.arange(120, dtype="int32").reshape(4, 5, 6)


class OnlyDlpack:
    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


class Homes(WithRuntime):
    def test_each_protocol_shares_its_memory(self):
        hidden = numpy.zeros((2, 4), "float32")
        homes = (numpy.zeros(2), array.array("h", [0, 0]), bytearray(2),
                 (ctypes.c_int * 2)(), OnlyDlpack(hidden[:, 1:3]))
        views = [self.graph.buffer(home) for home in homes]
        for view in views:
            self.graph.fill(view, 7)
        self.graph.run(self.runtime)
        self.assertEqual([str(view.dtype) for view in views],
                         ["float64", "int16", "uint8", "int32", "float32"])
        self.assertEqual([list(home) for home in homes[:4]], [[7, 7]] * 4)
        assert_array_equal(hidden, [[0, 7, 7, 0]] * 2)

    def test_any_plain_type_arrives_as_itself(self):
        for dtype in ("bool", "float16", "uint64", "complex128", "S3",
                      "datetime64[s]", [("x", "f4"), ("tag", "u1")]):
            with self.subTest(dtype=dtype):
                home = numpy.arange(3).astype(dtype)
                seen = self.read_through_device(self.graph.buffer(home))
                self.assertEqual((seen.dtype, seen.tolist()),
                                 (home.dtype, home.tolist()))

    def test_bfloat16_is_rounded_and_arrives_as_bits(self):
        view, seen = self.graph.scratch(1, "bfloat16"), []
        self.graph.fill(view, 1.005)
        self.graph.call(lambda bits: seen.extend(bits), view.read)
        self.graph.run(self.runtime)
        self.assertEqual(seen, [0x3F81])

    def test_shapes_that_flatten_to_rows_keep_their_axes(self):
        for home in (CUBE, CUBE[:, 1:3], CUBE[:, :, 2:5], CUBE[::2], CUBE[1],
                     CUBE[0, :, :1], CUBE[:, None], CUBE[1, 2, 3, ...],
                     CUBE[:0], CUBE[:, :0]):
            with self.subTest(shape=home.shape, strides=home.strides):
                graph, seen = kedge.Graph(), []
                graph.call(lambda x: seen.append(x.copy()),
                           graph.buffer(home).read)
                graph.run(self.runtime)
                self.assertEqual((seen[0].shape, seen[0].tolist()),
                                 (home.shape, home.tolist()))

    def test_a_view_is_indexed_as_an_array_is(self):
        view, s, seen = self.graph.buffer(CUBE), numpy.s_, {}
        keys = (s[1:3], s[-1], s[:, 1:4], s[1:, 2], s[2, 3, 1:-1], s[:, 4, 5:],
                s[1, 2, 3], s[:, :, :], s[3:1])
        for key in keys:
            self.graph.call(lambda x, key: seen.update({key: x.tolist()}),
                            view[key].read, str(key))
        self.graph.run(self.runtime)
        self.assertEqual(seen, {str(key): CUBE[key].tolist() for key in keys})
        for key in s[::2], s[:, :, 1:], s[4], s[0, 0, 0, 0]:
            with self.subTest(key), self.assertRaises(IndexError):
                view[key]

    def test_a_rectangle_passes_through_a_device(self):
        seen = self.read_through_device(self.graph.buffer(CUBE[1])[1:4, 2:4])
        assert_array_equal(seen, CUBE[1, 1:4, 2:4])

    def test_a_plan_keeps_its_homes_alive_and_no_longer(self):
        home = numpy.zeros(4)
        alive = weakref.ref(home)
        self.graph.fill(self.graph.buffer(home), 1)
        plan = self.graph.plan(self.runtime)
        del home, self.graph
        gc.collect()
        plan.run()
        assert_array_equal(alive(), [1] * 4)
        del plan
        self.assertIsNone(alive())


class Refusals(WithRuntime):
    def test_strided_arrays(self):
        line = numpy.zeros(8)
        for home in (line[::2], line[::-1], CUBE.T, CUBE[:, 1:3, 1:3],
                     CUBE[::-1], numpy.broadcast_to(line, (2, 8)),
                     OnlyDlpack(line[::2]), memoryview(bytes(8))[::2]):
            with self.assertRaisesRegex(ValueError, '"x" is strided.*copy'):
                self.graph.buffer(home, name="x")

    def test_writing_what_is_read_only(self):
        frozen = numpy.zeros(4, "uint8")
        frozen.flags.writeable = False
        for view, why in ((self.graph.buffer(frozen), "read-only"),
                          (self.graph.buffer(bytes(4)), "read-only"),
                          (self.graph.buffer(bytearray(4), constant=True),
                           "constant")):
            for use in (lambda: view.write, lambda: view[1:].update,
                        lambda: view.reduce("sum"),
                        lambda: self.graph.fill(view)):
                self.assertRaisesRegex(ValueError, f"is {why}, so no", use)
            assert_array_equal(self.read_through_device(view), [0] * 4)

    def test_what_is_no_array_of_plain_data(self):
        for home, text in (([1, 2], "is a list, and no array"),
                           (numpy.array([None]), "not plain data"),
                           (numpy.zeros(2, ">f4"), "byte order")):
            self.assertRaisesRegex(TypeError, text, self.graph.buffer, home)

    def test_wrong_inputs_leave_the_plan_usable(self):
        x, good = self.graph.input((2, 3), "int32", name="x"), CUBE[0, :2, :3]
        self.graph.fill(x, 5)
        plan, frozen = self.graph.plan(self.runtime), good.copy()
        frozen.flags.writeable = False
        for given, kind, text in (
                ({x: good.astype("f4")}, TypeError, '"x".*float32, not int32'),
                ({x: good.reshape(3, 2)}, ValueError, r"shape \(3, 2\), not"),
                ({x: good}, ValueError, "strided"),
                ({x: numpy.asfortranarray(good)}, ValueError, "strided"),
                ({x: frozen}, ValueError, "read-only, but a node writes"),
                ({}, ValueError, 'nothing for buffer "x"'),
                ({x: good.copy(), x[0]: good}, ValueError, "no input")):
            self.assertRaisesRegex(kind, text, plan.submit, given)
        plan.run({x: (result := good.copy())})
        assert_array_equal(result, [[5] * 3] * 2)

    def test_numbers_that_do_not_fit(self):
        view = self.graph.scratch(2, "uint8")
        self.assertRaises(OverflowError, self.graph.fill, view, 256)
        self.assertRaisesRegex(TypeError, "integer", self.graph.fill, view, .5)
        self.assertRaises(ValueError, self.graph.scratch, (2, -1), "uint8")
        self.assertRaises(ValueError, self.graph.plan, self.runtime,
                          max_in_flight=2**32 + 1)

    def test_the_librarys_refusal_is_raised_at_once(self):
        other = kedge.Graph().scratch(1, "uint8")
        with self.assertRaisesRegex(kedge.Error, "another graph") as caught:
            self.graph.fill(other)
        self.assertEqual(caught.exception.status, kedge.Status.INVALID)
