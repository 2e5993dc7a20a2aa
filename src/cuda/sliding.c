#include "cuda/sliding.h"

bool ty_cuda_sliding(const ty_window *window, ty_sliding *sliding) {
  ty_sliding_axis axes[TY_WINDOW_AXES];
  int64_t in = 1, out = 1, taps = 1;
  for (int i = 0, first = TY_WINDOW_AXES - window->rank; i < TY_WINDOW_AXES; i++) {
    ty_window_axis a = i < first ? (ty_window_axis){1, 1, 1, 1, 1} : window->axes[i - first];
    if (a.before + a.in + a.after + a.stride > INT32_MAX) return false;
    in *= a.in;
    out *= a.out;
    taps *= a.kernel;
    if (ty_max(ty_max(in, out), taps) > INT32_MAX) return false;
    axes[i] = (ty_sliding_axis){a.in, a.out, a.kernel, a.stride, a.dilation, a.before, a.after};
  }
  *sliding = (ty_sliding){axes[0], axes[1], axes[2], in, out, taps};
  return true;
}

ty_status ty_cuda_slide(ty_device *device, const char *name, ty_dtype dtype, int64_t count,
                        const void *params) {
  return ty_cuda_launch(device, ty_cuda_cover(count, TY_CUDA_THREADS), params, "ty_%s_%s", name,
                        dtype == TY_FLOAT64 ? "double" : "float");
}
