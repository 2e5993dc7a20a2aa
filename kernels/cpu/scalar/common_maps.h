/* The functions that all the 64-bit types share. The including file defines `number`, plus, larger and
 * smaller. */

#define MAP(...) TY_SCALAR_MAP(number, __VA_ARGS__)

#define FOLD(name, combine) \
  static void fold_##name(void *result, bool resume, const void *in, int64_t n) { \
    const number *x = in; \
    number all = x[0]; \
    for (int64_t i = 1; i < n; i++) all = combine(all, x[i]); \
    *(number *)result = resume ? combine(*(number *)result, all) : all; \
  }

FOLD(sum, plus)
FOLD(min, smaller)
FOLD(max, larger)
TY_DEFINE_FIND(number)

MAP(add, 2, plus(a, b))
MAP(relu_grad, 2, b > 0 ? a : 0)
MAP(equal, 2, a == b)
MAP(unequal, 2, a != b)
MAP(less, 2, a < b)
MAP(less_or_equal, 2, a <= b)
MAP(greater, 2, a > b)
MAP(greater_or_equal, 2, a >= b)
MAP(is_zero, 1, a == 0)
MAP(where, 3, a != 0 ? b : c)
MAP(relu, 1, larger(a, 0))
MAP(min, 2, smaller(a, b))
MAP(max, 2, larger(a, b))
MAP(clip, 3, smaller(larger(a, b), c))
