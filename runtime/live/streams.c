#include "live/streams.h"

#include "live/chunks.h"

static bool same_stream(kedge_stream a, kedge_stream b) { return a.handle == b.handle && a.device == b.device; }

void streams_lend(const access_t *access, kedge_stream stream) {
  FOR_PIECES (piece, &access->buffer->lent, access->area) {
    if (!same_stream(piece->stream, stream) || !rect_equal(piece->area, access->area)) continue;
    piece->mode |= access->mode;
    return;
  }
  piece_t *piece = pieces_add(&access->buffer->lent, access->area, NULL);
  piece->stream = stream;
  piece->mode = access->mode;
}

/* A chunk with no work stands for the stream's access. */
static void follow_stream(live_t *live, const access_t *access, const kedge_stream *stream) {
  chunk_t *chunk = chunk_new(live);
  chunk_follow_users(live, chunk, access);
  uint32_t member = chunk_add_join(live, chunk, NO_NUMBER);
  users_note(&access->buffer->admitted, access->area, access_stores(access), &chunk->owner, member);
  chunk_start(live, chunk, stream);
}

void streams_follow(live_t *live, const access_t *access, bool takes_back, const kedge_stream *except) {
  FOR_PIECES (piece, &access->buffer->lent, access->area) {
    if (!((access->mode | piece->mode) & MODES_THAT_STORE) || (except && same_stream(*except, piece->stream))) continue;
    follow_stream(live, &(access_t){access->buffer, piece->area, .mode = piece->mode}, &piece->stream);
    if (takes_back) pieces_remove(piece);
  }
}
