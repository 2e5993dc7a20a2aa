#include "text/steps.h"

#include <string.h>

#include "core/error.h"
#include "text/unicode.h"

/* No step may make a text longer than this many times the original, plus some. */
#define MOST_GROWTH 64

typedef struct run {
  ty_context *ctx;
  const ty_text_steps *steps;
  ty_text_sink sink;
  size_t longest;
} run;

ty_status ty_text_steps_add(ty_context *ctx, ty_text_steps *steps, ty_text_action action, ty_span pattern,
                            ty_span text, bool invert) {
  if (steps->count == TY_MOST_TEXT_STEPS)
    return ty_fail(ctx, TY_E_VALUE, "a stage has more than %d steps", TY_MOST_TEXT_STEPS);
  ty_text_step step = {.action = action, .invert = invert};
  if (ty_append_valid(ctx, &step.text, text) != TY_OK ||
      (action >= TY_TEXT_REPLACE && ty_pattern_compile(ctx, &step.pattern, pattern) != TY_OK)) {
    ty_buffer_release(ctx, &step.text);
    return TY_FAILED;
  }
  steps->items[steps->count++] = step;
  return TY_OK;
}

void ty_text_steps_release(ty_context *ctx, ty_text_steps *steps) {
  for (int i = 0; i < steps->count; i++) {
    ty_pattern_release(&steps->items[i].pattern);
    ty_buffer_release(ctx, &steps->items[i].text);
  }
  steps->count = 0;
}

/* A byte that Latin-1 prints stands for itself. The others are numbered in order, from 256. */
static int32_t visible(uint8_t byte) {
  if (byte <= ' ') return 256 + byte;
  if (byte >= 0x7F && byte <= 0xA0) return 256 + 33 + byte - 0x7F;
  return byte == 0xAD ? 256 + 67 : byte;
}

static ty_status spell_bytes(ty_context *ctx, ty_buffer *out, ty_span text) {
  for (size_t i = 0; i < text.size; i++)
    TY_TRY(ty_append_character(ctx, out, visible((uint8_t)text.bytes[i])));
  return TY_OK;
}

static ty_status ensure_start(ty_context *ctx, ty_buffer *out, ty_span text, ty_span start) {
  if (text.size < start.size || memcmp(text.bytes, start.bytes, start.size) != 0)
    TY_TRY(ty_append_text(ctx, out, start));
  return ty_append_text(ctx, out, text);
}

static ty_status substitute(const run *r, const ty_text_step *step, ty_buffer *out, ty_span text) {
  for (size_t at = 0, start, end; at < text.size && out->size <= r->longest; at = end) {
    TY_TRY(ty_pattern_find(r->ctx, &step->pattern, text, at, &start, &end));
    TY_TRY(ty_append_text(r->ctx, out, ty_span_part(text, at, start)));
    if (start == end) break;
    TY_TRY(ty_append_text(r->ctx, out, ty_buffer_text(&step->text)));
    if (step->action == TY_TEXT_REPLACE) continue;
    TY_TRY(ty_append_text(r->ctx, out, ty_span_part(text, start, end)));
    TY_TRY(ty_append_text(r->ctx, out, ty_buffer_text(&step->text)));
  }
  return TY_OK;
}

static ty_status rewrite(const run *r, const ty_text_step *step, ty_buffer *out, ty_span text) {
  switch (step->action) {
  case TY_TEXT_NFD: return ty_append_normal_form(r->ctx, out, text, false, false);
  case TY_TEXT_NFKD: return ty_append_normal_form(r->ctx, out, text, true, false);
  case TY_TEXT_NFC: return ty_append_normal_form(r->ctx, out, text, false, true);
  case TY_TEXT_NFKC: return ty_append_normal_form(r->ctx, out, text, true, true);
  case TY_TEXT_LOWER_CASE: return ty_append_lower_case(r->ctx, out, text);
  case TY_TEXT_SPELL_BYTES: return spell_bytes(r->ctx, out, text);
  case TY_TEXT_ENSURE_START: return ensure_start(r->ctx, out, text, ty_buffer_text(&step->text));
  default: return substitute(r, step, out, text);
  }
}

/* Whether a stretch belongs to the same piece as the one before it. */
static bool joins(ty_text_action action, bool after_match, bool match) {
  switch (action) {
  case TY_TEXT_WITH_PREVIOUS: return match && !after_match;
  case TY_TEXT_WITH_NEXT: return after_match && !match;
  case TY_TEXT_CONTIGUOUS: return match == after_match;
  default: return false;
  }
}

static ty_status run_from(const run *r, int index, ty_span text);

static ty_status cut(const run *r, int index, ty_span text) {
  const ty_text_step *step = &r->steps->items[index];
  size_t piece = 0; /* where the unfinished piece starts */
  bool after_match = false;
  /* Each search gives two stretches: the text before the match, and the match. */
  for (size_t bounds[3] = {0}; bounds[0] < text.size; bounds[0] = bounds[2]) {
    TY_TRY(ty_pattern_find(r->ctx, &step->pattern, text, bounds[0], &bounds[1], &bounds[2]));
    for (int i = 0; i < 2; i++) {
      if (bounds[i] == bounds[i + 1]) continue;
      bool match = (i == 1) != step->invert;
      if (!joins(step->action, after_match, match)) {
        TY_TRY(run_from(r, index + 1, ty_span_part(text, piece, bounds[i])));
        piece = bounds[match && step->action == TY_TEXT_REMOVED ? i + 1 : i];
      }
      after_match = match;
    }
  }
  return run_from(r, index + 1, ty_span_part(text, piece, text.size));
}

static ty_status run_from(const run *r, int index, ty_span text) {
  if (text.size == 0) return TY_OK;
  if (text.size > r->longest)
    return ty_fail(r->ctx, TY_E_OVERFLOW, "the tokenizer makes the text over %d times as long", MOST_GROWTH);
  if (index == r->steps->count) return r->sink.take(r->sink.owner, text);
  const ty_text_step *step = &r->steps->items[index];
  if (step->action >= TY_TEXT_REMOVED) return cut(r, index, text);
  ty_buffer out = {0};
  ty_status status = rewrite(r, step, &out, text);
  if (status == TY_OK) status = run_from(r, index + 1, ty_buffer_text(&out));
  ty_buffer_release(r->ctx, &out);
  return status;
}

ty_status ty_text_steps_run(ty_context *ctx, const ty_text_steps *steps, ty_span text, ty_text_sink sink) {
  return run_from(&(run){ctx, steps, sink, MOST_GROWTH * (text.size + MOST_GROWTH)}, 0, text);
}
