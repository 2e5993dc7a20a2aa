#include "ops/params.h"

#include <inttypes.h>
#include <stdio.h>

const char *const ty_scatter_reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};

bool ty_has_one_dtype(const ty_call *call) { return call->inputs[0]->dtype == call->inputs[1]->dtype; }

bool ty_scatters_in_one_pass(const ty_call *call) {
  return call->attrs[TY_SCATTER_REDUCTION].i != TY_SCATTER_MEAN;
}

uint32_t ty_reduced_axes(const ty_call *call) {
  const ty_tensor *axes = ty_input(call, 1);
  int rank = call->inputs[0]->rank;
  if (!axes || axes->numel == 0) return call->attrs[TY_REDUCE_NOOP].i ? 0 : (1u << rank) - 1;
  uint32_t reduced = 0;
  for (int64_t i = 0; i < axes->numel; i++) {
    int64_t axis = ty_value_at(axes, i).i;
    reduced |= 1u << (axis < 0 ? axis + rank : axis);
  }
  return reduced;
}

/* Where an element is, as Lua would index it: "ids[2][1]". */
static ty_shape_text subscripts(const char *name, const ty_tensor *t, int64_t position) {
  ty_shape_text out;
  int64_t below = t->numel;
  int used = snprintf(out.text, sizeof out.text, "%s", name);
  for (int i = 0; i < t->rank && below > 0; i++) {
    below /= t->shape[i];
    used += snprintf(out.text + used, sizeof out.text - (size_t)used, "[%" PRId64 "]",
                     position / below % t->shape[i] + 1);
  }
  return out;
}

ty_status ty_fail_vocabulary(ty_context *ctx, const char *operation, const char *what, const ty_tensor *ids,
                             int64_t id, int64_t position, int64_t vocab_size) {
  bool is_label = what[0] == 'l';
  ty_shape_text place;
  char range[48] = "there are none";
  if (ids)
    place = subscripts(is_label ? "targets" : "ids", ids, position);
  else
    (void)snprintf(place.text, sizeof place.text, "position %" PRId64, position);
  if (vocab_size > 0) (void)snprintf(range, sizeof range, "0 to %" PRId64, vocab_size - 1);
  ty_error_start(ctx, TY_E_OUT_OF_VOCABULARY, "%s: %s %" PRId64 " at %s is outside the %s (%s)", operation,
                 what, id, place.text, is_label ? "classes" : "vocabulary", range);
  ty_error_int(ctx, "id", id);
  ty_error_int(ctx, "vocab_size", vocab_size);
  ty_error_int(ctx, "position", position);
  return TY_FAILED;
}

ty_status ty_fail_index(ty_context *ctx, int64_t index, int64_t position, int64_t length) {
  ty_error_start(ctx, TY_E_INDEX,
                 "index %" PRId64 " at position %" PRId64 " is out of range for an axis of length %" PRId64
                 "; indices held in a tensor count from 0",
                 index, position, length);
  ty_error_int(ctx, "index", index);
  ty_error_int(ctx, "position", position);
  ty_error_int(ctx, "length", length);
  return TY_FAILED;
}
