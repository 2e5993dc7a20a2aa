/* Every built-in op. X(name) stands for the record `ty_op_<name>`, which the file named above it defines.
 * A suffix such as _1 marks the record for older opsets, from that one on. */
/* clang-format off */
#define TY_OPS(X) \
  /* unary.c */ \
  X(neg) X(abs) X(sign) X(floor) X(ceil) X(round) X(exp) X(log) X(sqrt) X(reciprocal) X(sin) X(cos) \
  X(erf) X(cast) \
  /* activation.c */ \
  X(tanh) X(sigmoid) X(relu) X(relu_grad) X(gelu) X(gelu_grad) X(swish) X(swish_grad) \
  /* binary.c */ \
  X(add) X(sub) X(mul) X(div) X(pow) X(mod) X(min) X(max) X(clip) \
  /* logic.c */ \
  X(equal) X(less) X(less_or_equal) X(greater) X(greater_or_equal) X(and) X(or) X(xor) X(not) \
  X(is_nan) X(is_inf) X(where) \
  /* reduce.c */ \
  X(reduce_sum) X(reduce_mean) X(reduce_max) X(reduce_min) X(arg_max) X(arg_min) \
  X(reduce_sum_1) X(reduce_mean_1) X(reduce_max_1) X(reduce_min_1) \
  /* softmax.c */ \
  X(softmax) X(log_softmax) X(softmax_grad) X(log_softmax_grad) X(softmax_1) X(log_softmax_1) \
  /* reshape.c */ \
  X(identity) X(detach) X(reshape) X(transpose) X(expand) X(squeeze) X(unsqueeze) \
  /* measure.c */ \
  X(shape) X(size) \
  /* control.c */ \
  X(if) X(loop) X(scan) X(scan_8) \
  /* slice.c */ \
  X(slice) X(slice_grad) X(split) X(concat) \
  /* arrange.c */ \
  X(pad) X(tile) X(trilu) X(one_hot) \
  /* order.c */ \
  X(top_k) X(cum_sum) \
  /* einsum.c */ \
  X(einsum) \
  /* index.c */ \
  X(gather) X(gather_grad) X(gather_elements) X(scatter_elements) X(embedding) X(embedding_grad) \
  /* create.c */ \
  X(constant_of_shape) X(range) X(random_uniform) X(random_normal) X(random_int) X(transfer) \
  /* matrix.c */ \
  X(mat_mul) X(gemm) X(linear) X(linear_grad) \
  /* conv.c */ \
  X(conv) X(conv_grad) \
  /* norm.c */ \
  X(layer_norm) X(layer_norm_grad) X(rms_norm) X(rms_norm_grad) \
  /* channel_norm.c */ \
  X(batch_norm) X(batch_norm_grad) X(group_norm) X(group_norm_grad) \
  /* dropout.c */ \
  X(dropout) \
  /* pooling.c */ \
  X(max_pool) X(max_pool_grad) X(average_pool) X(average_pool_grad) \
  /* attention.c */ \
  X(attention) X(attention_grad) \
  /* orthogonalize.c */ \
  X(orthogonalize) \
  /* optimizer.c */ \
  X(sum_squares) X(muon_directions) X(muon_update) X(adamw_update) X(sgd_update) X(average_update) \
  /* loss.c */ \
  X(cross_entropy) X(cross_entropy_grad)
/* clang-format on */
