"""What kedge aims for, and how a run's rows measure up."""
from dataclasses import dataclass
from typing import Optional

from rows import Row

PATTERNS = ("chain-1", "chains-16", "stencil-4", "stencil-16", "stencil-128",
            "fft-16", "all-16")
SHAPES = "stencil", "chains", "cholesky", "fan-out", "alternation"
MIXED_PEERS = "cuda-graph", "cudastf", "taskflow"
BATCHED = {"stencil-16": 1.3, "stencil-128": 10}
# The last three have kernels too large to gain, and must only not lose.
PREPARED = {"chain-1": 1.4, "chains-16": 2.4, "stencil-4": 1.6,
            "stencil-16": 2.5, "stencil-128": 25, "fft-16": 2.5, "all-16": 4.5,
            "cg-128": 1.3, "decoder-288": 1.2, "patches-128": 20,
            "changing-100": 3,
            "cg-2048": 0.98, "wavefront-8192": 0.98, "elimination-1024": 0.98}


@dataclass(frozen=True)
class Target:
    """`system` is at least `factor` times as fast as the best of `peers`."""
    case: str
    system: str
    factor: float
    peers: tuple[str, ...]


TARGETS = [
    *(Target(case, "kedge-prepared", factor, ("cuda-graph",))
      for case, factor in PREPARED.items()),
    Target("decode", "kedge-prepared", 1.5, ("cuda-graph",)),
    Target("requests", "kedge-prepared", 1, ("stream", "cuda-graph")),
    Target("bfs-road", "kedge-prepared", 1.6, ("cuda-graph",)),
    Target("bfs-road", "kedge-prepared", 1, ("cuda-graph-while",)),
    Target("cg-until", "kedge-prepared", 1.1, ("cuda-graph-while",)),
    *(Target(case, "kedge-live", factor, (peer,))
      for case in ("chain-1", "stencil-16")
      for factor, peer in ((2.5, "stream"), (4, "cudastf"))),
    Target("decode", "kedge-live", 1.5, ("stream",)),
    Target("decode", "kedge-live", 1.1, ("cuda-graph",)),
    Target("irregular", "kedge-live", 1.2, ("cudastf",)),
    *(Target(case, "kedge", 0.95, ("cuda-graph",)) for case in PATTERNS),
    *(Target(case, "kedge-batched", BATCHED.get(case, 0.95), ("cuda-graph",))
      for case in PATTERNS),
    *(Target(case, "kedge-first", 1.1, ("cudastf",)) for case in PATTERNS),
    Target("mixed-1", "kedge", 2.2, ("cuda-graph",)),
    Target("mixed-1", "kedge", 1.15, MIXED_PEERS),
    Target("mixed-8", "kedge", 1, MIXED_PEERS),
    Target("mixed-32", "kedge", 1.8, MIXED_PEERS),
    Target("mixed-64", "kedge", 3.5, MIXED_PEERS),
    Target("mixed-64", "kedge", 0.83, ("bound",)),
    Target("pageable-in", "kedge", 2.5, ("cuda-memcpy",)),
    Target("pageable-first", "kedge", 0.8, ("cuda-memcpy",)),
    Target("cholesky-16384-512", "kedge", 3.5, ("cudastf",)),
    Target("cholesky-32768-2048", "kedge", 1, ("cusolver",)),
    Target("cholesky-32768-quarter", "kedge", 0.7, ("kedge-unlimited",)),
    Target("cholesky-32768-quarter", "kedge", 1.2, ("cudastf",)),
    Target("sweep-halo", "kedge", 0.8, ("bound",)),
    Target("host-only", "kedge", 0.8, ("taskflow",)),
    *(Target(f"round-trip-{size}MiB", "kedge", 0.8, ("mpi",))
      for size in (1, 16, 128)),
]


@dataclass
class Comparison:
    target: Target
    us: float
    peer: str
    peer_us: Optional[float]
    complete: bool  # every peer was measured
    round_ratios: list[float]

    @property
    def ratio(self) -> Optional[float]:
        return self.peer_us / self.us if self.peer_us else None

    @property
    def holds(self) -> Optional[bool]:
        """A peer that is missing can only make a ratio worse."""
        if self.ratio is not None and self.ratio < self.target.factor:
            return False
        return True if self.complete else None


@dataclass
class Limit:
    case: str
    what: str
    value: float
    most: float


def times(rows: list[Row]) -> dict[tuple[str, str], float]:
    return {(row.case, row.system): row.us for row in rows if row.us}


def rounds_of(rows: list[Row], case: str, system: str) -> list[float]:
    found = next((row.further.get("rounds") for row in rows
                  if (row.case, row.system) == (case, system)), None)
    return found if isinstance(found, list) else []


def comparisons(rows: list[Row]) -> list[Comparison]:
    """One for each target whose own system was measured."""
    known, made = times(rows), []
    for target in TARGETS:
        if (target.case, target.system) not in known:
            continue
        peers = {peer: known[target.case, peer] for peer in target.peers
                 if (target.case, peer) in known}
        best = min(peers, key=peers.__getitem__, default=target.peers[0])
        rounds = zip(rounds_of(rows, target.case, best),
                     rounds_of(rows, target.case, target.system))
        made.append(Comparison(
            target, known[target.case, target.system], best, peers.get(best),
            len(peers) == len(target.peers),
            [theirs / ours for theirs, ours in rounds if ours]))
    return made


def growth_limits(rows: list[Row], prefix: str, thousands: int) -> list[Limit]:
    """The growth of time and memory from so many nodes to ten times that."""
    measured, made = {row.case: row for row in rows}, []
    for case, small in measured.items():
        name = case.removesuffix(f"-{thousands}k")
        large = measured.get(f"{name}-{10 * thousands}k")
        if not case.startswith(prefix) or not large:
            continue
        for what, before, after in [
                ("time", small.us, large.us),
                ("memory", small.further.get("bytes"),
                 large.further.get("bytes"))]:
            if isinstance(before, (int, float)) and before and isinstance(
                    after, (int, float)):
                made.append(Limit(name, f"{what} for 10 x the nodes",
                                  10 * after / before, 15))
    return made


def limits(rows: list[Row]) -> list[Limit]:
    """These rows hold the time for one node, or for one call under load."""
    known, made = times(rows), []
    for row in rows:
        size = row.further.get("bytes")
        if row.case == "plan-stencil-1m" and row.us:
            made.append(Limit(row.case, "µs a node", row.us, 1.5))
            if isinstance(size, (int, float)):
                made.append(Limit(row.case, "bytes a node", size, 1024))
        ratio = row.further.get("ratio")
        if row.case.startswith("declare-") and isinstance(ratio, (int, float)):
            made.append(Limit(row.case, "time for C++ over that for C", ratio,
                              1.05))
    for shape in SHAPES:
        small = known.get((f"plan-{shape}-100k", "kedge"))
        large = known.get((f"plan-{shape}-1m", "kedge"))
        if small and large:
            made.append(Limit(f"plan-{shape}", "time for 10 x the nodes",
                              10 * large / small, 13))
    made += growth_limits(rows, "verify-", 10)
    made += growth_limits(rows, "growth-", 2)
    for (case, system), small in known.items():
        large = known.get((case + "0", system))
        if case.startswith("load-") and case.endswith("-x1") and large:
            made.append(Limit(case.removesuffix("-x1"),
                              "time for 10 x the work",
                              10 * large / small, 15))
    return made
