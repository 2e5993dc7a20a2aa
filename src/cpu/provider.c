#include "cpu/provider.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)TY_FORMAT_F32 == TY_FLOAT32 && (int)TY_FORMAT_F16 == TY_FLOAT16 &&
                   (int)TY_FORMAT_BF16 == TY_BFLOAT16,
               "a format is a dtype");

static const char *const isa_names[TY_ISA_COUNT] = {"baseline", "avx2", "avx512", "avx512bf16"};

#if defined(__x86_64__)

static ty_isa highest_isa(void) {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return TY_ISA_BASELINE;
#if defined(TY_BUILD_STANDIN)
  return TY_ISA_AVX512BF16;
#else
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
    return TY_ISA_AVX2;
  return __builtin_cpu_supports("avx512bf16") ? TY_ISA_AVX512BF16 : TY_ISA_AVX512;
#endif
}

/* The bfloat16 dot product runs at twice the float32 rate on AMD's processors, and at no more than that rate
 * on Intel's. */
static ty_isa fastest_isa(void) {
  ty_isa highest = highest_isa();
  return highest == TY_ISA_AVX512BF16 && !__builtin_cpu_is("amd") ? TY_ISA_AVX512 : highest;
}

#else

static ty_isa highest_isa(void) { return TY_ISA_BASELINE; }
static ty_isa fastest_isa(void) { return TY_ISA_BASELINE; }

#endif

static ty_status parse_isa(ty_context *ctx, const char *name, ty_isa *isa) {
  int found = 0;
  while (found < TY_ISA_COUNT && strcmp(name, isa_names[found]) != 0) found++;
  if (found == TY_ISA_COUNT)
    return ty_fail(ctx, TY_E_VALUE, "TYCHO_ISA must be baseline, avx2, avx512 or avx512bf16, got '%s'", name);
  if (found > (int)highest_isa())
    return ty_fail(ctx, TY_E_VALUE, "TYCHO_ISA is %s, but this processor runs nothing above %s", name,
                   isa_names[highest_isa()]);
  *isa = (ty_isa)found;
  return TY_OK;
}

static ty_status open_cpu(ty_device *device) {
  ty_isa isa = fastest_isa();
  const char *forced = getenv("TYCHO_ISA");
  if (forced && *forced) TY_TRY(parse_isa(device->ctx, forced, &isa));
  device->state = (void *)(uintptr_t)isa;
  return TY_OK;
}

const char *ty_cpu_isa_name(const ty_device *device) { return isa_names[ty_cpu_isa(device)]; }

#define FAMILY(name) ty_cpu_##name##_kernels,
static const ty_kernel *const families[] = {TY_CPU_FAMILIES(FAMILY) NULL};

const ty_provider ty_cpu_provider = {
    .name = "cpu",
    .open = open_cpu,
    .reserve = ty_host_reserve,
    .unreserve = ty_host_unreserve,
    .kernels = families,
};
