#include "lexer.h"

#include <errno.h>
#include <locale.h>

enum { MOST_NESTING = 64, MOST_TEXT = 1 << 28 };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; }
static bool is_word(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }

// Skips blanks and comments. An unclosed comment is left for the caller to reject.
static const char *skip_blanks(const char *at, int *line) {
  for (;;) {
    const char *end = at;
    if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
      end = at + 1;
    } else if (at[0] == '/' && at[1] == '/') {
      end = at + strcspn(at, "\n");
    } else if (at[0] == '/' && at[1] == '*') {
      const char *close = strstr(at + 2, "*/");
      if (close) end = close + 2;
    }
    if (end == at) return at;
    for (; at < end; at++) *line += *at == '\n';
  }
}

static const char *end_of_word(const char *at) {
  for (;;) {
    while (is_word(*at)) at++;
    if (at[0] != ':' || at[1] != ':') return at;
    at += 2;
  }
}

static const char *end_of_number(const char *start) {
  bool decimal = !is_letter(start[1]) || (start[1] | ' ') == 'e';
  const char *at = start + 1;
  while (is_word(*at) || *at == '.' || (decimal && (*at == '+' || *at == '-') && (at[-1] | ' ') == 'e')) at++;
  return at;
}

// The token at `at`. Its length is 0 at the end, and at a character that starts no token.
static sim_token scan(const char *at, int line) {
  sim_token token = {.text = at, .line = line, .kind = SIM_END};
  const char *end = at;
  if (is_digit(*at)) {
    token.kind = SIM_NUMBER;
    end = end_of_number(at);
  } else if (is_word(*at) || *at == '%' || *at == '.') {
    token.kind = *at == '.' ? SIM_DOTTED : SIM_NAME;
    end = end_of_word(at + 1);
  } else if (*at == '"') {
    token.kind = SIM_STRING;
    const char *close = at + 1 + strcspn(at + 1, "\"\n");
    if (*close == '"') end = close + 1;
  } else if (*at && strchr(",;:{}[]()<>+-@!|=", *at)) {
    token.kind = SIM_PUNCTUATION;
    end = at + 1;
  }
  token.length = (int)(end - at);
  return token;
}

static sim_status match_braces(sim_tokens *tokens) {
  sim_token *open[MOST_NESTING];
  int depth = 0;
  for (sim_token *token = tokens->items; token->kind != SIM_END; token++) {
    if (*token->text == '{') {
      if (depth == MOST_NESTING)
        return ty_sim_fail(SIM_INVALID_PTX, "PTX line %d: braces nest too deep", token->line);
      open[depth++] = token;
    } else if (*token->text == '}') {
      if (!depth) return ty_sim_fail(SIM_INVALID_PTX, "PTX line %d: '}' closes nothing", token->line);
      depth--;
      open[depth]->span = (int)(token - open[depth]);
    }
  }
  return depth ? ty_sim_fail(SIM_INVALID_PTX, "PTX line %d: '{' is never closed", open[depth - 1]->line)
               : SIM_OK;
}

sim_status ty_sim_tokenize(const char *text, sim_tokens *tokens) {
  if (strlen(text) > MOST_TEXT)
    return ty_sim_fail(SIM_NOT_SUPPORTED, "the PTX is longer than %d bytes", MOST_TEXT);
  int line = 1;
  for (const char *at = text;;) {
    at = skip_blanks(at, &line);
    sim_token token = scan(at, line);
    if (!token.length && *at) {
      return ty_sim_fail(SIM_INVALID_PTX, "PTX line %d: unexpected character %#04x", line,
                         (unsigned char)*at);
    }
    if (!SIM_PUSH(*tokens, token)) return ty_sim_fail(SIM_OUT_OF_MEMORY, "no room for the PTX");
    if (!*at) return match_braces(tokens);
    at += token.length;
  }
}

bool ty_sim_reject(sim_cursor *cursor, sim_status status, const char *format, ...) {
  if (cursor->status) return false;
  va_list arguments;
  va_start(arguments, format);
  cursor->status = ty_sim_vfail(status, format, arguments);
  va_end(arguments);
  ty_sim_locate("PTX line %d", cursor->at[-1].line);
  return false;
}

const sim_token *ty_sim_next(sim_cursor *cursor) {
  if (cursor->at->kind == SIM_END) ty_sim_reject(cursor, SIM_INVALID_PTX, "the text ends too soon");
  return cursor->status ? cursor->at : cursor->at++;
}

bool ty_sim_accept(sim_cursor *cursor, const char *text) {
  if (cursor->status || !sim_is(cursor->at, text)) return false;
  cursor->at++;
  return true;
}

bool ty_sim_expect(sim_cursor *cursor, const char *text) {
  if (ty_sim_accept(cursor, text)) return true;
  const sim_token *found = ty_sim_next(cursor);
  return ty_sim_reject(cursor, SIM_INVALID_PTX, "expected '%s', got '%.*s'", text, SIM_SHOW(found));
}

const sim_token *ty_sim_name(sim_cursor *cursor) {
  const sim_token *token = ty_sim_next(cursor);
  if (token->kind != SIM_NAME)
    ty_sim_reject(cursor, SIM_INVALID_PTX, "expected a name, got '%.*s'", SIM_SHOW(token));
  return token;
}

// strtod follows the host program's locale, and PTX does not.
static double read_decimal(const char *text, char **end) {
  locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
  locale_t previous = uselocale(plain);
  double value = strtod(text, end);
  uselocale(previous);
  if (plain) freelocale(plain);
  return value;
}

static bool read_number(const sim_token *token, sim_literal *literal) {
  const char *text = token->text;
  char prefix = (char)(text[0] == '0' && token->length > 2 ? text[1] | ' ' : 0);
  char *end;
  errno = 0;
  if (prefix == 'f' || prefix == 'd') {
    *literal = (sim_literal){strtoull(text + 2, &end, 16), prefix == 'f' ? SIM_TYPE(F32) : SIM_TYPE(F64)};
    return end == text + token->length && token->length == 2 + literal->type->bits / 4;
  }
  literal->bits = prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0);
  if (end + (*end == 'U') == text + token->length) return !errno;
  *literal = (sim_literal){sim_f64_bits(read_decimal(text, &end)), SIM_TYPE(F64)};
  return end == text + token->length;
}

sim_literal ty_sim_literal(sim_cursor *cursor) {
  bool negative = ty_sim_accept(cursor, "-");
  const sim_token *token = ty_sim_next(cursor);
  sim_literal literal = {0};
  if (token->kind != SIM_NUMBER || !read_number(token, &literal)) {
    ty_sim_reject(cursor, SIM_INVALID_PTX, "expected a number, got '%.*s'", SIM_SHOW(token));
  }
  if (negative)
    literal.bits = literal.type ? literal.bits ^ UINT64_C(1) << (literal.type->bits - 1) : -literal.bits;
  return literal;
}

uint64_t ty_sim_integer(sim_cursor *cursor, uint64_t most) {
  sim_literal literal = ty_sim_literal(cursor);
  if (literal.type || literal.bits > most) {
    ty_sim_reject(cursor, SIM_INVALID_PTX, "expected an integer up to %llu", (unsigned long long)most);
  }
  return cursor->status ? 0 : literal.bits;
}

uint64_t ty_sim_literal_bits(sim_literal literal, const sim_type *type) {
  if (type->kind == SIM_PREDICATE) return literal.bits != 0;
  if (type->kind != SIM_FLOAT || literal.type == type) return literal.bits;
  return ty_sim_encode(type, sim_decode(literal.type ? literal.type : SIM_TYPE(S64), literal.bits),
                       SIM_NEAREST);
}

void ty_sim_skip_line(sim_cursor *cursor) {
  int line = cursor->at[-1].line;
  while (cursor->at->kind != SIM_END && cursor->at->line == line && !strchr("{}", *cursor->at->text))
    cursor->at++;
}

void ty_sim_skip_statement(sim_cursor *cursor) {
  while (!strchr(";{}", *cursor->at->text)) cursor->at++;
  ty_sim_expect(cursor, ";");
}

const sim_type *ty_sim_type_named(const sim_token *token) {
  for (int i = 0; i < SIM_TYPE_COUNT; i++) {
    if (sim_is(token, ty_sim_types[i].name)) return &ty_sim_types[i];
  }
  return NULL;
}
