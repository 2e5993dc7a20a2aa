/* Finds the known name nearest to a mistyped one. */
#ifndef TY_CORE_SUGGEST_H
#define TY_CORE_SUGGEST_H

typedef struct ty_suggestion {
  const char *given;
  const char *best; /* NULL until a candidate is offered */
  int distance;     /* edits from `given` to `best` */
} ty_suggestion;

/* Start from `{.given = name}`. Of equally near candidates the first offered stays. */
void ty_suggest(ty_suggestion *suggestion, const char *candidate);

#endif
