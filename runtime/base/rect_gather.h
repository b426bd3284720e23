/* Gathering lists what a rectangle map has in an area, as a search does. But where an earlier gathering met the same
 * large group of pieces, one summary stands for the group, and the caller says what a summary is. So n areas that each
 * overlap n pieces take about n log n steps in all, if they are alike or overlap whole stretches of the map.
 *
 * The groups are subtrees of the map's tree. With pieces a to h, and summaries of four or more:
 *
 *   Area covers   Parts listed     Why
 *   a to e        a b c d e        The subtree of a to d is met for the first time.
 *   a to f        S e f            It is met again, and gets the summary S.
 *   a to g        S e f g
 *   a to g        a b c d e f g    if b has changed meanwhile */
#ifndef KEDGE_BASE_RECT_GATHER_H
#define KEDGE_BASE_RECT_GATHER_H

#include "base/rect_map.h"

typedef struct part {
  piece_value_t value;
  uint32_t piece; /* NONE for a summary */
  uint32_t clip;  /* in the maps' `clips` */
} part_t;

typedef struct {
  /* Sums up some parts in one value. If it returns false they get no summary. It must not use the maps. */
  bool (*summarize)(void *context, const part_t *, uint32_t count, piece_value_t *summary);
  void *context;
  uint32_t kind;   /* A summary serves only gatherings of the same kind. */
  uint32_t fewest; /* pieces that a summary stands for */
  /* If this is not NULL and returns false, the summary does not say enough, and its parts are listed instead. */
  bool (*suffices)(void *context, piece_value_t summary);
} summarizer_t;

/* Lists in `parts` the pieces that overlap `area`, and summaries of such pieces. It looks through the portals of
 * rect_layers.h, and leaves `found` as it is. With no summarizer, it lists only pieces. */
void rect_gather(rect_maps_t *, uint32_t map, rect_t area, const summarizer_t *);

/* All that can be seen of a part that is no summary, within the gathered area and beyond it. */
static inline rect_t part_area(const rect_maps_t *maps, const part_t *part) {
  return rect_common(maps->pieces.items[part->piece].area, maps->clips.items[part->clip]);
}

/* Is called by the map when a piece's subtree changes. */
void rect_memos_release(rect_maps_t *, uint32_t piece);

#endif
