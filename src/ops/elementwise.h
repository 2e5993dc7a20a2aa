/* What the records of elementwise ops share. */
#ifndef TY_OPS_ELEMENTWISE_H
#define TY_OPS_ELEMENTWISE_H

#include "ops/builder.h"
#include "ops/params.h"

/* Shape rules: the first input's dtype and shape; its dtype and the broadcast of all inputs; bool and that.
 */
ty_status ty_shape_of_input(const ty_call *call, ty_spec *outputs);
ty_status ty_shape_of_broadcast(const ty_call *call, ty_spec *outputs);
ty_status ty_shape_of_test(const ty_call *call, ty_spec *outputs);

#define TY_READS_X TY_READS_INPUT(0)
#define TY_READS_Y TY_READS_OUTPUT(0)

/* Defines a function of one tensor. `derivative` is the gradient of the input `x`, from that of the output
 * `y`, which is `g`, in the builder `b`. */
#define TY_UNARY_OP(c_name, op_type, first, dtypes, autocast, text, reads, derivative) \
  static void c_name##_gradient(ty_builder *b, const ty_backward *back) { \
    ty_tensor *g = back->output_grads[0], *x = back->forward.inputs[0], *y = back->forward.outputs[0]; \
    (void)g, (void)x, (void)y; \
    back->input_grads[0] = derivative; \
  } \
  TY_ONNX_OP(c_name, op_type, first, .doc = text, .flags = TY_OP_ELEMENTWISE | (autocast), \
             .inputs = {{"X", dtypes, 0, reads}}, .n_outputs = 1, .shape = ty_shape_of_input, \
             .gradient = c_name##_gradient)

#endif
