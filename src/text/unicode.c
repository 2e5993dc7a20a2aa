#include "text/unicode.h"

#include <string.h>
#include <utf8proc.h>

#define REPLACEMENT 0xFFFD
#define CAPITAL_DOTTED_I 0x130
#define DOT_ABOVE 0x307
#define LONGEST_DECOMPOSITION 32
#define COMBINING_CLASSES 256

int32_t ty_next_character(ty_span text, size_t *at) {
  const uint8_t *bytes = (const uint8_t *)text.bytes + *at;
  int32_t character = *bytes;
  utf8proc_ssize_t size =
      character < 0x80 ? 1 : utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.size - *at), &character);
  *at += size > 0 ? (size_t)size : 1;
  return size > 0 ? character : REPLACEMENT;
}

int32_t ty_previous_character(ty_span text, size_t *at) {
  size_t start = *at - 1;
  while (start > 0 && (text.bytes[start] & 0xC0) == 0x80) start--;
  *at = start;
  return ty_next_character(text, &start);
}

bool ty_is_space(int32_t character) {
  utf8proc_category_t category = utf8proc_category(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Letters, marks, digits, and connectors such as the underscore. */
bool ty_is_word_character(int32_t character) {
  utf8proc_category_t category = utf8proc_category(character);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

ty_status ty_append_character(ty_context *ctx, ty_buffer *out, int32_t character) {
  uint8_t bytes[4];
  return ty_buffer_append(ctx, out, bytes, (size_t)utf8proc_encode_char(character, bytes));
}

static bool is_ascii(ty_span text) {
  for (size_t i = 0; i < text.size; i++)
    if (text.bytes[i] & 0x80) return false;
  return true;
}

ty_status ty_append_valid(ty_context *ctx, ty_buffer *out, ty_span bytes) {
  if (is_ascii(bytes)) return ty_append_text(ctx, out, bytes);
  for (size_t at = 0; at < bytes.size;) TY_TRY(ty_append_character(ctx, out, ty_next_character(bytes, &at)));
  return TY_OK;
}

ty_status ty_append_lower_case(ty_context *ctx, ty_buffer *out, ty_span text) {
  for (size_t at = 0; at < text.size;) {
    int32_t character = ty_next_character(text, &at);
    TY_TRY(ty_append_character(ctx, out, utf8proc_tolower(character)));
    /* The one letter whose lower case is two characters. */
    if (character == CAPITAL_DOTTED_I) TY_TRY(ty_append_character(ctx, out, DOT_ABOVE));
  }
  return TY_OK;
}

static int combining_class(int32_t character) { return utf8proc_get_property(character)->combining_class; }

/* A counting sort. utf8proc's own ordering takes quadratic time over a long run of marks. */
static ty_status sort_marks(ty_context *ctx, int32_t *marks, size_t count) {
  size_t starts[COMBINING_CLASSES + 1] = {0};
  ty_buffer scratch = {0};
  int32_t *sorted = ty_buffer_extend(ctx, &scratch, count * sizeof *marks);
  if (!sorted) return TY_FAILED;
  for (size_t i = 0; i < count; i++) starts[combining_class(marks[i]) + 1]++;
  for (int i = 0; i < COMBINING_CLASSES; i++) starts[i + 1] += starts[i];
  for (size_t i = 0; i < count; i++) sorted[starts[combining_class(marks[i])]++] = marks[i];
  memcpy(marks, sorted, count * sizeof *marks);
  ty_buffer_release(ctx, &scratch);
  return TY_OK;
}

/* Fills `out` with the characters, as int32, in canonical order. */
static ty_status decompose(ty_context *ctx, ty_buffer *out, ty_span text, bool compatible) {
  utf8proc_option_t options = UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0);
  for (size_t at = 0; at < text.size;) {
    int32_t parts[LONGEST_DECOMPOSITION];
    int unused = 0;
    utf8proc_ssize_t count =
        utf8proc_decompose_char(ty_next_character(text, &at), parts, TY_COUNT(parts), options, &unused);
    TY_TRY(ty_buffer_append(ctx, out, parts, (size_t)count * sizeof *parts));
  }
  int32_t *characters = out->data;
  size_t count = out->size / sizeof *characters;
  for (size_t start = 0, end = 0; start < count; start = ++end) {
    while (end < count && combining_class(characters[end]) != 0) end++;
    if (end - start > 1) TY_TRY(sort_marks(ctx, characters + start, end - start));
  }
  return TY_OK;
}

/* Composing overwrites `decomposed`. */
static ty_status append_characters(ty_context *ctx, ty_buffer *out, ty_buffer *decomposed, bool composed) {
  int32_t *characters = decomposed->data;
  utf8proc_ssize_t count = (utf8proc_ssize_t)(decomposed->size / sizeof *characters);
  if (composed) count = utf8proc_normalize_utf32(characters, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (utf8proc_ssize_t i = 0; i < count; i++) TY_TRY(ty_append_character(ctx, out, characters[i]));
  return TY_OK;
}

ty_status ty_append_normal_form(ty_context *ctx, ty_buffer *out, ty_span text, bool compatible,
                                bool composed) {
  if (is_ascii(text)) return ty_append_text(ctx, out, text);
  ty_buffer decomposed = {0};
  ty_status status = decompose(ctx, &decomposed, text, compatible);
  if (status == TY_OK && decomposed.data) status = append_characters(ctx, out, &decomposed, composed);
  ty_buffer_release(ctx, &decomposed);
  return status;
}
