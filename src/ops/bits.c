/* Ops on the bits of elements. */
#include "ops/elementwise.h"
#include "ops/rules.h"

#define BITWISE_OP(c_name, op_type, first, text, ...) \
  TY_ONNX_OP(c_name, op_type, first, .doc = text, .flags = TY_OP_ELEMENTWISE, .n_outputs = 1, \
             .shape = ty_shape_of_broadcast, __VA_ARGS__)
#define PAIR .inputs = {{"A", TY_INTEGERS, TY_IN_T}, {"B", TY_INTEGERS, TY_IN_T}}

BITWISE_OP(bitwise_and, "BitwiseAnd", 18, "The bits that are set in both.", PAIR);
BITWISE_OP(bitwise_or, "BitwiseOr", 18, "The bits that are set in either.", PAIR);
BITWISE_OP(bitwise_xor, "BitwiseXor", 18, "The bits that are set in exactly one.", PAIR);
BITWISE_OP(bitwise_not, "BitwiseNot", 18, "Each bit inverted.", .inputs = {{"X", TY_INTEGERS}});

static const ty_attr_rule shift_attrs[] = {
    {"direction", TY_ATTR_CHOICE, .required = true, .choices = (const char *const[]){"LEFT", "RIGHT", NULL}}};

BITWISE_OP(bit_shift, "BitShift", 11,
           "A shifted by B bits. Shifting right keeps the sign, and a negative B shifts every bit out.", PAIR,
           TY_ATTR_RULES(shift_attrs));

static ty_status bit_cast_shape(const ty_call *call, ty_spec *outputs) {
  ty_dtype from = call->inputs[0]->dtype;
  ty_spec_of(call->inputs[0], outputs);
  TY_TRY(ty_read_dtype(call, 0, TY_ANY_DTYPE, &outputs->dtype));
  if (ty_dtype_size(outputs->dtype) == ty_dtype_size(from)) return TY_OK;
  return ty_fail(call->ctx, TY_E_DTYPE, "%s and %s have different numbers of bits", ty_dtype_name(from),
                 ty_dtype_name(outputs->dtype));
}

static const ty_attr_rule bit_cast_attrs[] = {{"to", TY_ATTR_INT, .required = true}};

TY_ONNX_OP(bit_cast, "BitCast", 26,
           .doc = "The same bits as another dtype of their width. As bool, any byte but 0 is true.",
           .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1, TY_ATTR_RULES(bit_cast_attrs),
           .shape = bit_cast_shape);
