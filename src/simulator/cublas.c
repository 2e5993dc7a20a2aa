// cuBLAS's handle and general matrix products.
#include "gemm.h"

enum { VERSION = 130000, TF32_MATH = 3, MATH_MODE_MASK = 15, WORKSPACE_ALIGNMENT = 256 };

typedef struct {
  bool scales_on_device, allows_tf32;
} blas;

sim_blas_status ty_sim_blas_status(sim_status status) {
  switch (status) {
  case SIM_OK: return SIM_BLAS_OK;
  case SIM_INVALID_VALUE: return SIM_BLAS_INVALID_VALUE;
  case SIM_OUT_OF_MEMORY: return SIM_BLAS_ALLOC_FAILED;
  case SIM_NOT_SUPPORTED: return SIM_BLAS_NOT_SUPPORTED;
  case SIM_INVALID_CONTEXT:
  case SIM_INVALID_HANDLE: return SIM_BLAS_NOT_INITIALIZED;
  default: return SIM_BLAS_EXECUTION_FAILED;
  }
}

SIM_EXPORT const char *cublasGetStatusName(sim_blas_status status) {
  switch (status) {
  case SIM_BLAS_OK: return "CUBLAS_STATUS_SUCCESS";
  case SIM_BLAS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
  case SIM_BLAS_ALLOC_FAILED: return "CUBLAS_STATUS_ALLOC_FAILED";
  case SIM_BLAS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
  case SIM_BLAS_EXECUTION_FAILED: return "CUBLAS_STATUS_EXECUTION_FAILED";
  case SIM_BLAS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
  }
  return "an unknown status";
}

SIM_EXPORT const char *cublasGetStatusString(sim_blas_status status) { return cublasGetStatusName(status); }

SIM_EXPORT sim_blas_status cublasCreate_v2(void **handle) {
  return SIM_BLAS_CALL(ty_sim_new_handle(SIM_BLAS, sizeof(blas), handle));
}

SIM_EXPORT sim_blas_status cublasDestroy_v2(void *handle) {
  return SIM_BLAS_CALL(ty_sim_free_handle(SIM_BLAS, handle));
}

// Evaluates a status if the handle is live.
#define WITH_HANDLE(handle, ...) \
  SIM_BLAS_CALL(ty_sim_check_handle(SIM_BLAS, handle) ? SIM_INVALID_HANDLE : (__VA_ARGS__))

SIM_EXPORT sim_blas_status cublasGetVersion_v2(blas *handle, int *version) {
  (void)handle;
  *version = VERSION;
  return SIM_BLAS_OK;
}

SIM_EXPORT sim_blas_status cublasSetStream_v2(blas *handle, void *stream) {
  return WITH_HANDLE(handle, ty_sim_check_stream(stream));
}

SIM_EXPORT sim_blas_status cublasSetPointerMode_v2(blas *handle, int mode) {
  return WITH_HANDLE(handle, handle->scales_on_device = mode, SIM_OK);
}

SIM_EXPORT sim_blas_status cublasSetMathMode(blas *handle, int mode) {
  return WITH_HANDLE(handle, handle->allows_tf32 = (mode & MATH_MODE_MASK) == TF32_MATH, SIM_OK);
}

sim_status ty_sim_check_workspace(uint64_t address, size_t size) {
  if (!size) return SIM_OK;
  if (address % WORKSPACE_ALIGNMENT)
    return ty_sim_fail(SIM_INVALID_VALUE, "a workspace must be aligned to 256 bytes");
  uint8_t *data = NULL;
  return ty_sim_access(&ty_sim_device.memory, address, size, SIM_COPY, &data) ? SIM_INVALID_VALUE : SIM_OK;
}

SIM_EXPORT sim_blas_status cublasSetWorkspace_v2(blas *handle, uint64_t address, size_t size) {
  return WITH_HANDLE(handle, ty_sim_check_workspace(address, size));
}

static sim_status run(const blas *handle, sim_gemm *gemm) {
  gemm->d = gemm->c;
  gemm->scales_on_device = handle->scales_on_device;
  if (handle->allows_tf32 && gemm->compute == SIM_COMPUTE_32F && gemm->a.type == SIM_R_32F)
    gemm->compute = SIM_COMPUTE_TF32;
  return ty_sim_gemm(gemm);
}

SIM_EXPORT sim_blas_status cublasGemmStridedBatchedEx(blas *handle, int transpose_a, int transpose_b, int m,
                                                      int n, int k, const void *alpha, uint64_t a, int a_type,
                                                      int lda, int64_t a_stride, uint64_t b, int b_type,
                                                      int ldb, int64_t b_stride, const void *beta, uint64_t c,
                                                      int c_type, int ldc, int64_t c_stride, int batch,
                                                      int compute, int algorithm) {
  (void)algorithm;
  sim_gemm gemm = {m,
                   n,
                   k,
                   batch,
                   compute,
                   alpha,
                   beta,
                   .a = {a, a_type, lda, a_stride, transpose_a},
                   .b = {b, b_type, ldb, b_stride, transpose_b},
                   .c = {c, c_type, ldc, c_stride}};
  return WITH_HANDLE(handle, run(handle, &gemm));
}

SIM_EXPORT sim_blas_status cublasGemmBatchedEx(blas *handle, int transpose_a, int transpose_b, int m, int n,
                                               int k, const void *alpha, uint64_t a, int a_type, int lda,
                                               uint64_t b, int b_type, int ldb, const void *beta, uint64_t c,
                                               int c_type, int ldc, int batch, int compute, int algorithm) {
  (void)algorithm;
  sim_gemm gemm = {m,
                   n,
                   k,
                   batch,
                   compute,
                   alpha,
                   beta,
                   .a = {a, a_type, lda, .by_rows = transpose_a, .indirect = true},
                   .b = {b, b_type, ldb, .by_rows = transpose_b, .indirect = true},
                   .c = {c, c_type, ldc, .indirect = true}};
  return WITH_HANDLE(handle, run(handle, &gemm));
}

SIM_EXPORT sim_blas_status cublasGemmEx(blas *handle, int transpose_a, int transpose_b, int m, int n, int k,
                                        const void *alpha, uint64_t a, int a_type, int lda, uint64_t b,
                                        int b_type, int ldb, const void *beta, uint64_t c, int c_type,
                                        int ldc, int compute, int algorithm) {
  return cublasGemmStridedBatchedEx(handle, transpose_a, transpose_b, m, n, k, alpha, a, a_type, lda, 0, b,
                                    b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute, algorithm);
}
