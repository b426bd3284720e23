/* The verifier's tuning constants. They affect how long it takes, and never what it finds. */
#ifndef KEDGE_VERIFY_TUNING_H
#define KEDGE_VERIFY_TUNING_H

/* dag.c ------------------------------------------------------------------------------------------------------------ */

enum {
  /* A search follows this many edges of one point before the other points get a turn. With more, a point with
   * thousands of edges holds up the search. With fewer, it goes deep before it has seen the near points. */
  EDGES_PER_TURN = 16,
  /* How far a known path is followed, to see where it meets another or to add short cuts. A longer walk takes more
   * time. A shorter one gives witnesses and short cuts that fewer operations can use. */
  MOST_STEPS_ALONG_PATH = 64
};

/* witness.c -------------------------------------------------------------------------------------------------------- */

enum {
  /* A group of accesses keeps a witness for each device, and this many more. More slow a check that none of them suits.
   * With too few, each check loses the witness that a later one needs. */
  SPARE_WITNESSES = 4,
  /* The moments in one witness. More slow the proof of a group whose paths do not meet. With fewer, a group that
   * reaches its readers through several joins gets a witness that no other reader can use. */
  MOST_MOMENTS = 8
};

/* history.c -------------------------------------------------------------------------------------------------------- */

enum {
  /* Fewer accesses than this get no witness. With a lower limit, stencils try witnesses that fail. With a higher one,
   * each check of a long range proves more accesses one by one. */
  FEWEST_TO_WITNESS = 16,
  /* The search steps that witnesses may take, for each proof that they would save. More are wasted on witnesses that
   * fail. With fewer, a good witness is missed. */
  WITNESS_STEPS_PER_PROOF = 8,
  /* How many writes leave an access uncut. With too few, a transposition cuts its rows before they have a shared
   * witness, and a stencil cuts reads that would be superseded. With too many, overwritten accesses are proved again
   * and again. */
  TIMES_SPARED = 9
};

/* patch_map.c ------------------------------------------------------------------------------------------------------ */

/* A map is built anew if it has so many changes waiting, and no more than so many patches for each. Doing that more
 * often repeats work on patches that do not change. Doing it less often lets the changes cut patches that later ones
 * hide. */
enum { FEWEST_CHANGES_TO_REBUILD = 16, MOST_PATCHES_PER_CHANGE = 4 };

/* replay.c --------------------------------------------------------------------------------------------------------- */

/* How long a node searches for the last node that followed the same join. A longer search is wasted if the two are
 * independent. A shorter one makes the node look through long chains of joins again. */
enum { STEPS_TO_FOLLOWER = 256 };

/* replay_callbacks.c ----------------------------------------------------------------------------------------------- */

/* How many unions of sets may be stored, for each operation and edge. More cost memory. With fewer, more programs take
 * one sweep for each word of callbacks. */
enum { UNIONS_PER_ITEM = 16 };

#endif
