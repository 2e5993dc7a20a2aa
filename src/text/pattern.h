/* Regular expressions over UTF-8, in PCRE2's syntax. */
#ifndef TY_TEXT_PATTERN_H
#define TY_TEXT_PATTERN_H

#include "text/buffer.h"

/* All zeros is none. */
typedef struct ty_pattern {
  struct pcre2_real_code_8 *code;
  struct pcre2_real_match_data_8 *match;
} ty_pattern;

/* `source` is any bytes. After a failure the pattern is none. */
ty_status ty_pattern_compile(ty_context *ctx, ty_pattern *pattern, ty_span source);
void ty_pattern_release(ty_pattern *pattern);

/* Finds the first match at or after `from` that is not empty. Without one, both ends are the text's size. */
ty_status ty_pattern_find(ty_context *ctx, const ty_pattern *pattern, ty_span text, size_t from,
                          size_t *start, size_t *end);

#endif
