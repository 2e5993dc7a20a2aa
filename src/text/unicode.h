/* Characters and their normal forms. Each function that has an `out` appends to it. */
#ifndef TY_TEXT_UNICODE_H
#define TY_TEXT_UNICODE_H

#include "text/buffer.h"

/* The character at `*at`, which moves past it; and the one before `*at`, which moves to its start. */
int32_t ty_next_character(ty_span text, size_t *at);
int32_t ty_previous_character(ty_span text, size_t *at);

bool ty_is_space(int32_t character);
bool ty_is_word_character(int32_t character);

ty_status ty_append_character(ty_context *ctx, ty_buffer *out, int32_t character);

/* Takes any bytes. Each one that is no part of a valid character becomes U+FFFD. */
ty_status ty_append_valid(ty_context *ctx, ty_buffer *out, ty_span bytes);

ty_status ty_append_lower_case(ty_context *ctx, ty_buffer *out, ty_span text);

/* NFD; with `compatible`, NFKD; with `composed`, NFC or NFKC. */
ty_status ty_append_normal_form(ty_context *ctx, ty_buffer *out, ty_span text, bool compatible,
                                bool composed);

#endif
