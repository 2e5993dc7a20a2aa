// PTX text as tokens, and a cursor over them.
#ifndef TY_SIMULATOR_LEXER_H
#define TY_SIMULATOR_LEXER_H

#include "array.h"
#include "fault.h"
#include "number.h"

// Every dot starts a DOTTED token, so "ld.global.f32" is three tokens and "%tid.x" is two.
typedef enum { SIM_END, SIM_NAME, SIM_DOTTED, SIM_NUMBER, SIM_STRING, SIM_PUNCTUATION } sim_token_kind;

typedef struct {
  const char *text;
  int length, line;
  sim_token_kind kind;
  int span; // for "{", the distance in tokens to its "}"
} sim_token;

// The arguments of "%.*s" for a token, cut to fit a message.
#define SIM_SHOW(token) ((token)->length < 120 ? (token)->length : 120), (token)->text

typedef SIM_ARRAY(sim_token) sim_tokens;

// The tokens point into `text`, end with SIM_END and have balanced braces. The caller frees them, also on
// failure.
sim_status ty_sim_tokenize(const char *text, sim_tokens *tokens);

// The first failure sticks. After it nothing matches, so a parser need only test `status` in its loops.
typedef struct {
  const sim_token *at;
  sim_status status;
} sim_cursor;

// A number as written. `type` is NULL for an integer, and otherwise says how to read `bits`.
typedef struct {
  uint64_t bits;
  const sim_type *type;
} sim_literal;

// Fails at the line of the token read last. It returns false.
SIM_PRINTF(3) bool ty_sim_reject(sim_cursor *cursor, sim_status status, const char *format, ...);

bool ty_sim_accept(sim_cursor *cursor, const char *text);
bool ty_sim_expect(sim_cursor *cursor, const char *text);
const sim_token *ty_sim_next(sim_cursor *cursor);
const sim_token *ty_sim_name(sim_cursor *cursor);
sim_literal ty_sim_literal(sim_cursor *cursor);
uint64_t ty_sim_integer(sim_cursor *cursor, uint64_t most);
void ty_sim_skip_line(sim_cursor *cursor);
void ty_sim_skip_statement(sim_cursor *cursor);

// The bits of a literal as an operand of `type`.
uint64_t ty_sim_literal_bits(sim_literal literal, const sim_type *type);

// The type that a token names, or NULL.
const sim_type *ty_sim_type_named(const sim_token *token);

static inline bool sim_is(const sim_token *token, const char *text) {
  return token->text[0] == text[0] && !strncmp(token->text, text, token->length) && !text[token->length];
}

static inline bool sim_same(const sim_token *a, const sim_token *b) {
  return a->length == b->length && !memcmp(a->text, b->text, a->length);
}

#endif
