/* Includes HIP for its NVIDIA platform, where HIP's headers are older than CUDA 13.
 *
 * Their inline wrappers name things that CUDA 13 changed. forward.c calls none of those wrappers,
 * so they only have to compile. */
#ifndef HIP_NVIDIA_COMPATIBILITY_H
#define HIP_NVIDIA_COMPATIBILITY_H

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <string.h>

#define cudaMemAdvise(...) cudaErrorNotSupported
#define cudaMemPrefetchAsync(...) cudaErrorNotSupported
#undef cuCtxCreate
#define cuCtxCreate(...) CUDA_ERROR_NOT_SUPPORTED
#define cudaDevAttrCooperativeMultiDeviceLaunch cudaDevAttrMax

/* Members that cudaDeviceProp lost become ones that it has and hipDeviceProp_t has not. */
#define clockRate asyncEngineCount
#define memoryClockRate unifiedAddressing
#define computeMode streamPrioritiesSupported
#define cooperativeMultiDeviceLaunch globalL1CacheSupported
#define kernelExecTimeoutEnabled localL1CacheSupported

#include <hip/hip_runtime_api.h>

#endif
