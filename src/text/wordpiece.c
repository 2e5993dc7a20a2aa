/* WordPiece takes the longest piece again and again. A word that cannot be finished is unknown as a whole. */
#include "text/model.h"
#include "text/unicode.h"

static bool is_too_long(const ty_text_model *model, ty_span word) {
  int64_t characters = 0;
  for (size_t at = 0; at < word.size; ty_next_character(word, &at))
    if (++characters > model->longest_word) return true;
  return false;
}

ty_status ty_wordpiece_encode(ty_context *ctx, const ty_text_model *model, ty_span word, ty_buffer *ids) {
  if (is_too_long(model, word)) return ty_append_id(ctx, ids, model->unknown);
  size_t before = ids->size;
  for (size_t at = 0, size = 0; at < word.size; at += size) {
    ty_span prefix = at > 0 ? ty_buffer_text(&model->continuation) : (ty_span){0};
    int32_t id = ty_trie_longest(&model->vocabulary, prefix, ty_span_part(word, at, word.size), &size);
    if (id == TY_ABSENT) {
      ids->size = before;
      return ty_append_id(ctx, ids, model->unknown);
    }
    TY_TRY(ty_append_id(ctx, ids, id));
  }
  return TY_OK;
}
