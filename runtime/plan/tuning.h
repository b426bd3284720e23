/* The planner's tuning constants. None affects a run's result: each trades the speed of runs, their memory, and the
 * time that planning takes. The rates of the cost model are facts of the machine, and are in model/machine.h. */
#ifndef KEDGE_PLAN_TUNING_H
#define KEDGE_PLAN_TUNING_H

/* The random tester's graphs are too small to pass some thresholds, so it is also built with low ones. */
#ifdef KEDGE_LOW_THRESHOLDS
#define THRESHOLD(usual, low) (low)
#else
#define THRESHOLD(usual, low) (usual)
#endif

/* order ------------------------------------------------------------------------------------------------------------ */

enum {
  /* Past this many pieces or readers of one view, they are summed up and not taken one by one, so that operations meet
   * in a join. If it is too high, each view costs many edges. If it is too low, small graphs pay for needless joins at
   * run time. */
  JOIN_THRESHOLD = THRESHOLD(32, 2),
  /* The fewest pieces of such a view that one summary stands for. With more, the pieces at a view's ends cost more
   * edges. With fewer, there are more joins. */
  FEWEST_TO_SUM_UP = THRESHOLD(8, 2),
  /* How many of a piece's latest reader groups a read searches for one with its own rectangle. Too many make a read
   * slow where many different views overlap. Too few split equal readers into several groups, which then get no join.
   */
  READER_GROUPS_SEARCHED = 8
};

/* place ------------------------------------------------------------------------------------------------------------ */

/* If HEFT's estimate is within this factor of the lower bound, owner computes is not tried. A higher factor misses
 * better placements. A lower one schedules the graph up to three times for almost no gain. */
#define HEFT_GOOD_ENOUGH 1.02

/* A device is slow below this fraction of the fastest one's speed. With a higher fraction, more machines pay for
 * placing each graph twice. With a lower one, a device that only delays a graph is still given work. */
#define SLOW_DEVICE_SPEED 0.75

/* Slow devices get unplaced work only if that still wins when this share of its transfers overlaps nothing. It was
 * chosen on the cases of docs/simulation.md. With less, errors in HEFT's estimate let them slow a graph down. With
 * more, they idle where they would help. */
#define SLOW_DEVICES_EXPOSED_TRANSFERS 0.5

/* HEFT follows each piece of each view while that takes at most this many pieces for each use so far. Past that, it
 * treats the pieces of a large view as one. With more, gathers take longer to place. With fewer, HEFT forgets where
 * tiles are after a few views of all of them. A piece that the view cuts counts as several, since it takes longer. */
enum { HEFT_PIECES_PER_USE = THRESHOLD(16, 1), HEFT_PIECES_PER_CUT = 16 };

/* The first two were chosen on the Cholesky cases of docs/simulation.md. */
enum {
  /* How often each view may change its owner. Each sweep costs a walk over the graph. With too few, a view keeps the
   * owner that it chose before its neighbours had one. */
  OWNER_SWEEPS = 4,
  /* How much an uneven load weighs against transfers. Too much scatters views that share inputs, and too little piles
   * them on one device. */
  OWNER_IMBALANCE_WEIGHT = 8,
  /* Owner computes keeps a counter for each device and each view or level, and is not tried if it may need more than
   * this many. A higher limit costs memory while planning. A lower one leaves large graphs to HEFT alone. */
  OWNER_MAX_COUNTERS = 1 << 24
};

/* constants -------------------------------------------------------------------------------------------------------- */

enum {
  /* Two views of a constant share a copy if that takes at most this many more bytes than a copy of each. Too many load
   * and keep bytes that no node reads. Too few make many small allocations, each with a load of its own. */
  CONSTANT_GAP_BYTES = 16 << 10,
  /* How much of a device's limit the copies may take if they do not all fit. With too much, what is left cannot hold
   * the views that stream. With too little, constants stream although there is room for them. */
  CONSTANT_PERCENT_IF_CROWDED = 50
};

/* allocate --------------------------------------------------------------------------------------------------------- */

/* In a plan that evicts, overlapping views share a replica only if that takes at most this part of the limit. With a
 * larger share, one replica crowds out the others. With a smaller one, small buffers are copied between tiles. */
enum { SHARED_REPLICA_PART_OF_LIMIT = 16 };

/* A view uses the tile of another if that tile is at most so many times as large. A higher factor wastes memory. With a
 * lower one, a slab and the same slab with its halo get a tile each. middle_of in tiles.c allows up to 1.5. */
#define TILE_MAX_GROWTH 1.25

/* evict ------------------------------------------------------------------------------------------------------------ */

/* A budget leaves spare the memory of this many typical operations, within these shares of the limit. With less, an
 * upload waits for the kernel before it. With more, fewer replicas stay for their next use. */
#define SPARE_OPERATIONS 2.0
#define LEAST_SPARE_SHARE 0.0625
#define MOST_SPARE_SHARE 0.75

/* The estimate of an order's time adds this share of its transfers, since they never overlap perfectly. With less, an
 * order that moves twice the bytes can seem as good. With more, devices take turns in order to move less. */
#define EXPOSED_TRANSFERS 0.5

/* Another order must be estimated to be so many times as fast. The estimate is rough, and the order in which the user
 * added the nodes often has merits that it does not see. A higher factor passes up real gains. */
#define REORDER_LEAST_GAIN 1.1

/* move ------------------------------------------------------------------------------------------------------------- */

/* Workers copy pageable memory, so a large copy is cut into chunks of this size for several workers to share. Larger
 * chunks leave workers idle, and smaller ones add steps to every run. */
enum { HOST_COPY_CHUNK_BYTES = 4 << 20 };

enum {
  /* A fetch of a small part of a piece is a sliver up to this size, at which a copy is nearly all latency. With a
   * higher limit, whole pieces are moved where their parts would be quicker. With a lower one, there are more
   * transfers. */
  SLIVER_MAX_BYTES = 16 << 10,
  /* Slivers are fetched as they are up to this many for each operation. With more, a transposition takes longer to plan
   * and to run. With fewer, a single column makes a device fetch the whole matrix. */
  SLIVERS_PER_OPERATION = THRESHOLD(1, 0)
};

/* pack ------------------------------------------------------------------------------------------------------------- */

/* The room to overlap operations is that of OVERLAP_REPLICAS typical replicas, and on the host one more for each
 * worker. It is at least OVERLAP_LEAST_BYTES, since many small kernels must run at once to fill a GPU. With less room,
 * devices or workers wait for memory. More is taken from other plans and processes for nothing. */
enum { OVERLAP_REPLICAS = 8, OVERLAP_LEAST_BYTES = 128 << 20 };

/* Copies of pageable homes may take this much room. An upload into reused space waits for a mark, and so gives its
 * reader a segment of its own. With less, more plans pay for that. With more, a large input takes much of the device.
 */
enum { OVERLAP_PAGEABLE_BYTES = 1 << 30 };

/* A block is wasteful if it is larger than so many times its peak, plus so many times its room to overlap. With lower
 * factors, Cholesky on several devices in docs/simulation.md gets edges that slow it. Higher ones let more be wasted.
 */
#define WASTEFUL_PEAKS 8.0
#define WASTEFUL_ROOMS 2.0

/* A block that is packed again gets so many times its peak, plus its room to overlap, if the limit allows. With less,
 * gaps between replicas keep it from fitting. */
#define PEAKS_IN_BLOCK 2.0

/* A program that fits is sorted by demand only if that divides its peak by this. With a lower factor, a tiled
 * factorization would lose its parallelism to save half its memory. */
#define REORDER_LEAST_SAVING 8.0

/* Replicas leave up to this part of a limit for tables of arguments. A smaller share leaves kernels unbatched. */
enum { TABLES_PART_OF_LIMIT = 16 };

/* The slow heuristics of pack_limited.c give up after comparing so many pairs of allocations. More makes planning
 * quadratic. With fewer, a plan that could just fit evicts instead. */
enum { PACK_COMPARISONS_BASE = 1 << 22, PACK_COMPARISONS_EACH = 64 };

/* The first four bound the search for space that can be reused, so that packing takes linear time. Higher bounds slow
 * planning on dense graphs. Lower ones miss reuse, which costs memory, or needless edges under a limit. */
enum {
  LIVENESS_MAX_EDGES = 64,       /* of one operation, looked at to find an allocation's first and last users */
  LIVENESS_MAX_FIRST_USERS = 64, /* An allocation with more is not searched from. */
  LIVENESS_MAX_ANCESTORS = 128,  /* of one first user */
  LIVENESS_MAX_ENDED = 64,       /* allocations that end at one ancestor */
  /* The 64-bit words in each of the two tables that keep rendezvous apart, which is 512 MiB each. A graph that needs
   * more is refused. With a higher limit, planning such a graph may exhaust memory instead. */
  RENDEZVOUS_MAX_SET_WORDS = 1 << 26
};

/* segment ---------------------------------------------------------------------------------------------------------- */

/* Pageable uploads that are ready at the start of a run form up to MAX_UPLOAD_WAVES waves of at least MIN_WAVE_BYTES.
 * More or smaller waves mean more segments to launch. Fewer or larger ones make the first kernel wait for more uploads.
 */
enum { MAX_UPLOAD_WAVES = 8, MIN_WAVE_BYTES = 16 << 20 };

/* batch ------------------------------------------------------------------------------------------------------------ */

enum {
  /* A kernel with a larger grid fills the GPU by itself, so batching would only delay what follows it. A lower limit
   * leaves small kernels with a launch each. */
  BATCH_MAX_MEMBER_BLOCKS = 4096,
  /* With the limit above, this keeps a batch within the largest grid. A lower limit only adds launches. */
  BATCH_MAX_MEMBERS = 1 << 16,
  /* The budget for comparing sets of callbacks exactly: so many steps for each operation and edge, and a base for small
   * graphs. A larger budget slows the planning of graphs with many callbacks. A smaller one misses batches. */
  UNION_STEPS_PER_ITEM = 2,
  UNION_STEPS_BASE = 1 << 16
};

/* priority --------------------------------------------------------------------------------------------------------- */

/* An operation is critical if it can slip by less than this fraction of the average operation's time. With more, so
 * many are critical that none gets priority. With less, small errors in the cost model hide the critical path. */
#define CRITICAL_SLACK 0.5

/* lanes ------------------------------------------------------------------------------------------------------------ */

enum {
  /* The most lanes of each kind, for each device and priority. Each lane costs a stream in every slot. Past the limit,
   * independent launches share a lane, and so run in turn until their segment is replayed. */
  MAX_COMPUTE_LANES = 64,
  MAX_COPY_LANES = 16,    /* in each direction; a GPU has only a few copy engines */
  MAX_LIBRARY_LANES = 16, /* Each also costs the user's stream states, such as a cuBLAS handle. */
  MAX_ORIGIN_LANES = 32,  /* Segments that share an origin lane are replayed in turn. */
  /* A live graph's chunk uses its lanes only the first time, when the host launches small kernels more slowly than they
   * run. More lanes then only add events and streams. So it has this many for kernels, unless one has a `cost_us`. */
  MAX_CHUNK_COMPUTE_LANES = 4,
  /* Entries in the cache of which lane has already waited for which. Every plan pays to clear them. A miss costs a
   * needless wait for an event. */
  WAIT_CACHE_ENTRIES = 4096
};

/* Loops and branches -------------------------------------------------------------------------------------------- */

enum {
  /* If only copies and fills of windows use a home in a body, it is lent on the body's device if it has no more bytes
   * than this. With too few, each iteration copies to or from the host. With too many, a loop that touches a few rows
   * of a large home moves all of it. */
  MOST_LENT_WINDOW_BYTES = 1 << 20,

  /* Where not everything fits, a body's loans take at most one in this many bytes of a device. With too few loans, data
   * that would fit moves in every iteration. With too many, the scope around has no room for its own nodes. */
  LENT_PART_OF_LIMIT = 4,

  /* A device loop hands back to the host after this long, which is how a cancel reaches it. With too little, the trips
   * to the host show. With too much, a cancel is slow, and so is any call that waits for the device. A loop within it
   * goes on for twice as long, since handing back between the outer iterations is cheaper. */
  DEVICE_LOOP_SLICE_NS = 10 * 1000 * 1000,

  /* A body is unrolled up to this many copies, and this many kernels and tests in all. With too few, more of the time
   * goes into the while node. With too many, it goes into the idle copies after the last iteration. A loop must also be
   * able to go through all its copies a few times. */
  MOST_UNROLLED_COPIES = 8,
  MOST_UNROLLED_LAUNCHES = 32,
  FEWEST_UNROLLED_ROUNDS = 2,

  /* The driver compiles a device loop's decisions when the plan is made, and one thread runs each. With too many
   * instructions, both take longer than the host would. */
  MOST_DECISION_INSTRUCTIONS = 20000
};

/* Prepared plans ------------------------------------------------------------------------------------------------ */

/* A variant saves a fraction of a microsecond, and gives up non-coherent loads. So a grid that fills the GPU more often
 * than this runs the plain kernel. With too few waves, medium kernels lose their early start. With too many, a large
 * kernel may lose more than that saves. */
enum { MOST_WAVES_FOR_VARIANT = 8 };

/* Blocks narrower than this, which is a warp for each of a multiprocessor's schedulers, overlap the next kernel only
 * while each has a multiprocessor to itself. A wavefront of up to 512 blocks of 16 threads took a tenth longer when it
 * did, probably since blocks that are placed among waiting ones come to share a scheduler. Wider blocks gained. */
enum { FEWEST_THREADS_TO_SHARE_EVENLY = 128 };

/* Uploading a table costs about as much as patching this many nodes, so a segment with fewer that vary patches them. */
enum { FEWEST_VARYING_FOR_TABLE = 4 };

/* A macro-defined kernel's batch may mix any grids. It keeps its own entry if the indirect variant would launch more
 * than this many blocks for each one that works. With too few, such a batch cannot release. With too many, the blocks
 * that only return cost more than that saves. */
enum { MOST_BLOCKS_FOR_EACH_USED = 4 };

#endif
