/* What the files of the fake libcuda share. */
#ifndef FAKE_CUDA_FRONT_H
#define FAKE_CUDA_FRONT_H

#include "core.h"
#include "cuda_test_functions.h"

#define CUDA_DECLARE(name, symbol, ...) FAKE_EXPORT CUresult symbol(__VA_ARGS__);
CUDA_FUNCTIONS(CUDA_DECLARE)
CUDA_TEST_FUNCTIONS(CUDA_DECLARE)

/* Ends the call that fake_begin began. */
CUresult fake_cuda_end(enum fake_error error);

#endif
