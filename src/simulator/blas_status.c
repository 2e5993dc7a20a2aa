// cuBLAS's status codes.
#include "gemm.h"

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

SIM_EXPORT const char *cublasLtGetStatusName(sim_blas_status status) {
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
