/* The driver functions that tests call besides the plugin's, in the form of CUDA_FUNCTIONS. */
#ifndef CUDA_TEST_FUNCTIONS_H
#define CUDA_TEST_FUNCTIONS_H

#include "../../plugins/cuda/types.h"

#define CUDA_TEST_FUNCTIONS(X)                                                                     \
    X(cuCtxCreate, cuCtxCreate_v2, CUcontext *, unsigned, CUdevice)                                \
    X(cuCtxDestroy, cuCtxDestroy_v2, CUcontext)

/* The fake ignores the description of a green context's resources. */
#define CUDA_GREEN_FUNCTIONS(X)                                                                    \
    X(cuGreenCtxCreate, cuGreenCtxCreate, CUgreenCtx *, void *, CUdevice, unsigned)                \
    X(cuGreenCtxDestroy, cuGreenCtxDestroy, CUgreenCtx)                                            \
    X(cuCtxFromGreenCtx, cuCtxFromGreenCtx, CUcontext *, CUgreenCtx)                               \
    X(cuGreenCtxStreamCreate, cuGreenCtxStreamCreate, CUstream *, CUgreenCtx, unsigned, int)

#endif
