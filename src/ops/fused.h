/* What the records of the fused ops share. */
#ifndef TY_OPS_FUSED_H
#define TY_OPS_FUSED_H

#include "ops/builder.h"

/* `x` in the dtype in which sums are kept. NULL, for an input that is left out, stays NULL. */
ty_tensor *ty_emit_widened(ty_builder *b, ty_tensor *x);

/* For a gradient rule whose op returns statistics after its result: the result's gradient. It fails the
 * builder, and returns NULL, if a gradient arrived at a statistic. */
ty_tensor *ty_result_grad(ty_builder *b, const ty_backward *back);

/* `t`, or zeros in its shape if it was not saved, since a kernel may look at any of its inputs. */
ty_tensor *ty_emit_saved_or_zeros(ty_builder *b, ty_tensor *t);

/* Emits a backward op whose outputs are the gradients of the first `count` inputs, for those needed. */
void ty_emit_input_grads(ty_builder *b, const ty_backward *back, int count, const ty_op *op,
                         ty_tensor *const *inputs, int n_inputs);

/* Raises OutOfVocabulary as a kernel would, for the first id outside 0 to `limit` - 1 other than `*ignored`,
 * which may be NULL. It waits for the device. */
void ty_emit_check_ids(ty_builder *b, const char *operation, const char *what, ty_tensor *ids, int64_t limit,
                       const int64_t *ignored);

#endif
