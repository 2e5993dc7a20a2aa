/* The steps that normalisers and pre-tokenisers are made of. */
#ifndef TY_TEXT_STEPS_H
#define TY_TEXT_STEPS_H

#include "text/pattern.h"

#define TY_MOST_TEXT_STEPS 32

typedef enum ty_text_action {
  /* These rewrite a text. */
  TY_TEXT_NFD,
  TY_TEXT_NFKD,
  TY_TEXT_NFC,
  TY_TEXT_NFKC,
  TY_TEXT_LOWER_CASE,
  TY_TEXT_SPELL_BYTES,  /* each byte becomes a visible character, as in GPT-2 */
  TY_TEXT_ENSURE_START, /* puts the step's text in front, unless it is there */
  TY_TEXT_REPLACE,      /* each match, by the step's text */
  TY_TEXT_SURROUND,     /* each match, with the step's text */
  /* These cut it at the matches, which are... */
  TY_TEXT_REMOVED,
  TY_TEXT_ISOLATED,
  TY_TEXT_WITH_PREVIOUS,
  TY_TEXT_WITH_NEXT,
  TY_TEXT_CONTIGUOUS,
} ty_text_action;

typedef struct ty_text_step {
  ty_text_action action;
  ty_pattern pattern; /* from TY_TEXT_REPLACE on */
  ty_buffer text;
  bool invert; /* a cut takes what lies between the matches for the matches */
} ty_text_step;

typedef struct ty_text_steps {
  int count;
  ty_text_step items[TY_MOST_TEXT_STEPS];
} ty_text_steps;

/* `pattern` and `text` are any bytes. */
ty_status ty_text_steps_add(ty_context *ctx, ty_text_steps *steps, ty_text_action action, ty_span pattern,
                            ty_span text, bool invert);
void ty_text_steps_release(ty_context *ctx, ty_text_steps *steps);

typedef struct ty_text_sink {
  ty_status (*take)(void *owner, ty_span piece); /* the piece is borrowed, and never empty */
  void *owner;
} ty_text_sink;

/* Passes a text through the steps, and gives the sink each piece that comes out, in order. */
ty_status ty_text_steps_run(ty_context *ctx, const ty_text_steps *steps, ty_span text, ty_text_sink sink);

#endif
