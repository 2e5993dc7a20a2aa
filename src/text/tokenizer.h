/* A text passes through: the added tokens that are matched as written; the normaliser; the added tokens that
 * are matched after it; the pre-tokeniser, which cuts what is left into words; and the model. */
#ifndef TY_TEXT_TOKENIZER_H
#define TY_TEXT_TOKENIZER_H

#include "text/model.h"
#include "text/steps.h"

typedef struct ty_added_token {
  int32_t id;
  bool normalized;              /* matched in the normalised text */
  bool single_word;             /* not matched inside a word */
  bool strip_left, strip_right; /* takes the spaces on that side with it */
} ty_added_token;

/* Start from all zeros. Fill in the model and the steps, and then add tokens. */
typedef struct ty_tokenizer {
  ty_text_steps normalizer, pre_tokenizer;
  ty_text_model model;
  ty_buffer added;         /* of ty_added_token */
  ty_trie raw, normalized; /* places in `added` */
} ty_tokenizer;

/* `content` is any bytes. */
ty_status ty_tokenizer_add(ty_context *ctx, ty_tokenizer *tokenizer, ty_span content, ty_added_token token);

/* Appends int32 ids. `bytes` need not be valid UTF-8. */
ty_status ty_tokenizer_encode(ty_context *ctx, const ty_tokenizer *tokenizer, ty_span bytes, ty_buffer *ids);

/* Leaves all zeros. */
void ty_tokenizer_release(ty_context *ctx, ty_tokenizer *tokenizer);

#endif
