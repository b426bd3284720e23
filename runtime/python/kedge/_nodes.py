"""What both kinds of graph share: declaring buffers and adding nodes."""
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from ctypes import pointer
from typing import Any

from . import _abi, _cupy, _native, _numba, _triton
from ._abi import lib
from ._arrays import memory_of
from ._callbacks import Callback
from ._elements import bytes_of_number, element_of
from ._enqueue import Enqueue, library_of
from ._errors import Error, check
from ._functions import Context, Function, name_of
from ._kernels import (Dimensions, Kernel, Launch, dim_of, number_arg,
                       plain_args, value_arg)
from ._memory import layout_of, packed_layout
from ._views import Access, Buffer, Param, Token, View, shape_of

# PyTorch and CuPy keep state for each stream, such as cuBLAS's workspace. With
# a state, kedge keeps the nodes of one stream in order even in a replay.
LIBRARY_STATE = pointer(_abi.StreamState(_native.OPEN_NOTHING))
NO_NODES = _abi.Nodes()


class Node:
    """A node of a graph, for `after` and for `Run.outcome`."""

    def __init__(self, handle: _abi.Node) -> None:
        self._handle = handle


After = Node | Iterable[Node]


def nodes_of(after: After) -> _abi.Nodes:
    if not after:
        return NO_NODES
    nodes = [after] if isinstance(after, Node) else list(after)
    return _abi.Nodes(b"".join(bytes(node._handle) for node in nodes),
                      len(nodes))


def count_of(given: int, subject: str, limit: int = 2**63) -> int:
    """ctypes would silently wrap a number that is out of range."""
    if not 0 <= operator.index(given) < limit:
        raise ValueError(f"`{subject}` cannot be {given}")
    return operator.index(given)


def place_of(device: int | None) -> int:
    if device is None:
        return 0
    return _abi.FIRST_DEVICE + count_of(device, "device", 2**16)


def encoded(name: str | None) -> bytes | None:
    return None if name is None else name.encode()


def split_tokens(given: Sequence[Any]) -> tuple[list[Any], list[_abi.Arg]]:
    passed, tokens = [], []
    for argument in given:
        if isinstance(argument, Access) and argument.view is None:
            tokens.append(argument.arg)
        elif isinstance(argument, Token):
            raise TypeError("pass the `read`, `write` or `update` of a token")
        else:
            passed.append(argument)
    return passed, tokens


def note_writes(arguments: Iterable[object]) -> None:
    for argument in arguments:
        if isinstance(argument, Access) and argument.writes and argument.view:
            argument.view._buffer.is_written = True


def launch_of(kernel: Any, grid: Any, block: Dimensions | None,
              arguments: Sequence[object], options: dict[str, Any]) -> Launch:
    library = type(kernel).__module__.partition(".")[0]
    if library == "triton":
        if block is not None:
            raise TypeError("a Triton kernel's block follows from its "
                            "`num_warps`: pass None as the block")
        return _triton.launch_of(kernel, grid, arguments, options)
    if options:
        raise TypeError(f"launch() has no option {', '.join(options)}")
    if library.startswith("numba") and hasattr(kernel, "forall"):
        return _numba.launch_of(kernel, grid, block, arguments)
    cooperative = False
    if library == "cupy" and type(kernel).__name__ == "RawKernel":
        cooperative = kernel.enable_cooperative_groups
        kernel = _cupy.kernel_of(kernel)
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"{kernel!r} is no kedge.Kernel, cupy.RawKernel, triton.jit or "
            "numba.cuda.jit function: call other functions in graph.enqueue")
    return Launch(kernel, grid, block, plain_args(kernel, arguments),
                  cooperative=cooperative)


class Nodes:
    """The base of Graph and LiveGraph.

    Each method that adds a node takes `name`, which is what messages call it,
    and `after`, the nodes that it must follow besides those that its views
    imply. `cost_us` estimates its duration, which guides placement.
    """

    def __init__(self, handle: int, live_graph: Context | None) -> None:
        self._handle, self._live_graph = handle, live_graph
        self._lock = threading.Lock()
        self._buffer_count = 0
        self._has_callbacks = self._has_async_callbacks = False
        self._launches: dict[object, tuple[object, ...]] = {}
        self._libraries: set[tuple[str, int]] = set()  # and their devices
        self._kept: dict[int, object] = {}  # what C points to, by its id

    def buffer(self, array: Any, *, name: str | None = None,
               constant: bool = False) -> View:
        """Declares a buffer whose home is this array, on the host or a GPU.
        `constant` promises that nothing changes it while the graph or its
        plans exist."""
        label = self._label(name)
        memory = memory_of(array, label)
        buffer = Buffer(label, "home", memory.element,
                        layout_of(memory, label), array=array, memory=memory,
                        unwritable="constant" if constant
                        else "read-only" if memory.read_only else "")
        # kedge may load a constant before a stream has finished writing it.
        return self._declare(buffer, name, home=memory.pointer,
                             pitch=buffer.layout.pitch,
                             constant=constant and not memory.stream)

    def scratch(self, shape: int | Sequence[int], dtype: Any, *,
                name: str | None = None, device: int | None = None) -> View:
        """Declares a buffer with no home. A node must write it before one
        reads it. `device` is where a copy node puts it."""
        element = element_of(dtype)
        buffer = Buffer(self._label(name), "scratch", element,
                        packed_layout(shape_of(shape), element),
                        place_of(device))
        return self._declare(buffer, name, scratch=True)

    def token(self, name: str | None = None) -> Token:
        """Declares a token, which orders nodes that share no buffer."""
        self._buffer_count += 1
        return Token(self._add(lib.kedge_add_token, encoded(name)))

    def launch(self, kernel: Any,
               grid: Dimensions | Callable[[dict[str, Any]], Dimensions],
               block: Dimensions | None, /, *arguments: object,
               shared_bytes: int = 0, cooperative: bool = False,
               cluster: Dimensions | None = None, allow_races: bool = False,
               device: int | None = None, name: str | None = None,
               after: After = (), cost_us: float = 0,
               **triton_options: object) -> Node:
        """Adds a launch of a Kernel, a cupy.RawKernel, or a numba.cuda.jit or
        triton.jit function. The last takes None as its block, and keywords
        as in Triton."""
        key = None if after else self._key_of_launch(
            (kernel, grid, block, shared_bytes, cooperative, cluster,
             allow_races, device, name, cost_us, *triton_options),
            (*arguments, *triton_options.values()))
        if known := self._launches.get(key):
            return Node(self._add(lib.kedge_add_kernel, known[0]))
        passed, tokens = split_tokens(arguments)
        launch = launch_of(kernel, grid, block, passed, triton_options)
        desc = _abi.KernelDesc(
            name=encoded(name or getattr(kernel, "__name__", None)),
            kernel=launch.kernel._code, grid=dim_of(launch.grid, "grid"),
            block=dim_of(launch.block, "block"),
            shared_bytes=count_of(shared_bytes or launch.shared_bytes,
                                  "shared_bytes"),
            args=_abi.args_of(launch.args + tokens), after=nodes_of(after),
            place=place_of(device), cost_us=cost_us,
            cooperative=cooperative or launch.cooperative,
            allow_races=allow_races)
        if cluster or launch.cluster:
            desc.cluster = dim_of(cluster or launch.cluster, "cluster")
        note_writes([*passed, *triton_options.values()])
        # An image that stays alive is not compared again for each node.
        self._kept[id(launch.kernel)] = launch.kernel
        if key is not None:
            # The key has the id of each argument's `arg`, so those are kept.
            self._launches[key] = desc, launch.args, [
                getattr(argument, "arg", None)
                for argument in (*arguments, *triton_options.values())]
        return Node(self._add(lib.kedge_add_kernel, desc))

    def enqueue(self, function: Callable[..., object], /, *arguments: object,
                arrays: object = None, replayable: bool = False,
                device: int | None = 0, name: str | None = None,
                after: After = (), cost_us: float = 0) -> Node:
        """Adds a call of a function that puts work on the current stream.

        It gets each view as an array of the module `arrays`, which is CuPy by
        default, and NumPy on the CPU backend. `replayable` promises that the
        work depends only on the arguments, so that it can be captured.
        """
        passed, tokens = split_tokens(arguments)
        user = self._keep_enqueue(Enqueue(
            function, passed, name or name_of(function), self._live_graph,
            library_of(arrays), replayable), passed)
        desc = _abi.EnqueueDesc(
            **self._function_fields(user, passed, tokens),
            cpu_call=_native.CALL_FUNCTION, replayable=user.replayable,
            state=LIBRARY_STATE if user.replayable else None,
            place=place_of(device), after=nodes_of(after), cost_us=cost_us)
        self._libraries.add((user.library, device or 0))
        return self._add_function(lib.kedge_add_enqueue, desc, user)

    def call(self, function: Callable[..., object], /, *arguments: object,
             name: str | None = None, after: After = (),
             cost_us: float = 0) -> Node:
        """Adds a call of a function on a worker thread, or of an `async def`
        function on an event loop. It gets each view as a NumPy array."""
        passed, tokens = split_tokens(arguments)
        user = Callback(function, passed, name or name_of(function),
                        self._live_graph)
        desc = _abi.CallbackDesc(
            **self._function_fields(user, passed, tokens),
            on_cancel=_native.CANCEL_FUNCTION, after=nodes_of(after),
            cost_us=cost_us)
        self._has_callbacks = True
        self._has_async_callbacks |= user.is_async
        return self._add_function(lib.kedge_add_callback, desc, user)

    def copy(self, source: View, to: View, *, name: str | None = None,
             after: After = ()) -> Node:
        """Adds a copy. Moving a buffer to the node that uses it needs none."""
        if not isinstance(source, View) or not isinstance(to, View):
            raise TypeError("a copy takes views, with no `read` or `write`")
        if source._buffer.element.name != to._buffer.element.name:
            raise TypeError(f"{source!r} and {to!r} differ in their types")
        note_writes([to.write])
        return Node(self._add(lib.kedge_add_copy, _abi.CopyDesc(
            name=encoded(name), from_=source._handle, to=to._handle,
            after=nodes_of(after))))

    def fill(self, to: View, value: object = 0, *, name: str | None = None,
             after: After = ()) -> Node:
        """Adds a node that sets each element to a number or a Param."""
        if not isinstance(to, View):
            raise TypeError("a fill takes a view, with no `write`")
        element, subject = to._buffer.element, f"the value for {to!r}"
        arg = _abi.Arg()  # This is zero in every type.
        if isinstance(value, Param):
            arg = number_arg(value, element.name, subject)
        elif not isinstance(value, int) or value:
            arg = value_arg(bytes_of_number(value, element, subject))
        note_writes([to.write])
        return Node(self._add(lib.kedge_add_fill, _abi.FillDesc(
            name=encoded(name), to=to._handle, value=arg,
            after=nodes_of(after))))

    def _turn(self) -> threading.Lock:
        """Calls into C release the GIL, but a graph is for one thread at a
        time. A plain lock is returned, since Ctrl-C cannot leave it held."""
        if not self._handle:
            raise Error("the graph is closed")
        if self._lock.locked():
            raise Error("the graph is in another call, on another thread or "
                        "around this one")
        return self._lock

    def _label(self, name: str | None) -> str:
        return f'buffer "{name}"' if name else f"buffer {self._buffer_count}"

    def _add(self, function: Any, desc: object) -> Any:
        """Raises at once what C would keep until the graph is planned."""
        with self._turn():
            handle = function(self._handle, desc)
            if not handle.graph:
                check(lib.kedge_graph_status, self._handle)
        return handle

    def _declare(self, buffer: Buffer, name: str | None,
                 **fields: object) -> View:
        element, layout = buffer.element, buffer.layout
        if not layout.rows:  # To kedge.h, 0 rows means 1.
            layout = buffer.layout = layout._replace(row_axes=0)
        handle = self._add(lib.kedge_add_buffer, _abi.BufferDesc(
            name=encoded(name), type=element.kedge_type,
            element_size=0 if element.kedge_type else element.size,
            count=layout.count, rows=layout.rows, place=buffer.place,
            **fields))
        self._buffer_count += 1
        view = View(buffer, handle, layout)
        self._keep_buffer(view)
        return view

    def _function_fields(self, user: Function, passed: list[Any],
                         tokens: list[_abi.Arg]) -> dict[str, object]:
        note_writes(passed)
        args = [passed[slot.position].arg for slot in user.arguments.slots]
        return {"name": user.name.encode(), "call": _native.CALL_FUNCTION,
                "user": id(user), "args": _abi.args_of(args + tokens)}

    def _keep_buffer(self, view: View) -> None:
        """Keeps a new buffer's home alive for as long as C may use it."""
        raise NotImplementedError

    def _key_of_launch(self, options: tuple[object, ...],
                       arguments: tuple[object, ...]) -> object:
        """Returns what tells a launch from all others, or None if its
        descriptor is not to be kept for the next one like it."""
        return None

    def _keep_enqueue(self, user: Enqueue, passed: list[Any]) -> Enqueue:
        """Returns the object that a new enqueue node should call."""
        return user

    def _add_function(self, add: Any, desc: object, user: Function) -> Node:
        self._kept[id(user)] = user
        return Node(self._add(add, desc))
