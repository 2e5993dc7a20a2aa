/* The last stage of a tokenizer, which turns one word into ids. */
#ifndef TY_TEXT_MODEL_H
#define TY_TEXT_MODEL_H

#include "text/lookup.h"

typedef struct ty_text_model ty_text_model;

/* Appends the ids of a word that is not empty, as int32. */
typedef ty_status ty_word_encoder(ty_context *ctx, const ty_text_model *model, ty_span word, ty_buffer *ids);

struct ty_text_model {
  ty_word_encoder *encode;
  ty_trie vocabulary;
  int32_t unknown; /* with TY_ABSENT, BPE leaves an unknown character out */

  /* WordPiece */
  ty_buffer continuation; /* starts each piece of a word but the first */
  int64_t longest_word;   /* in characters; a longer one is unknown */

  /* BPE */
  ty_pairs ranks;    /* of the merges, by the two ids */
  ty_buffer merged;  /* the int32 id that each rank gives */
  bool fuse_unknown; /* a run of unknown characters is one token */
  bool whole_words;  /* a word that is in the vocabulary needs no merges */
};

ty_word_encoder ty_wordpiece_encode, ty_bpe_encode;

/* Adds a merge, which ranks after those added before. */
ty_status ty_bpe_add_merge(ty_context *ctx, ty_text_model *model, int32_t left, int32_t right,
                           int32_t merged);

#endif
