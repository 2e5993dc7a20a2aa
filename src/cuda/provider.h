/* The CUDA provider. Where it cannot serve, opening a device fails with the reason. */
#ifndef TY_CUDA_PROVIDER_H
#define TY_CUDA_PROVIDER_H

#include "core/device.h"

extern const ty_provider ty_cuda_provider;

#endif
