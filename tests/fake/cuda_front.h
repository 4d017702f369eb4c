/* What the files of the fake libcuda share. */
#ifndef FAKE_CUDA_FRONT_H
#define FAKE_CUDA_FRONT_H

#include "core.h"
#include "cuda_test_functions.h"

#define CUDA_DECLARE(name, symbol, ...) FAKE_EXPORT CUresult symbol(__VA_ARGS__);
CUDA_FUNCTIONS(CUDA_DECLARE)
CUDA_OLDER_FUNCTIONS(CUDA_DECLARE)
CUDA_NEWER_FUNCTIONS(CUDA_DECLARE)
CUDA_TEST_FUNCTIONS(CUDA_DECLARE)
CUDA_GREEN_FUNCTIONS(CUDA_DECLARE)

/* As fake_begin, for a question about a stream. Only a default stream needs a current context. */
enum fake_error fake_cuda_begin_question(const char *name, CUstream handle,
                                         struct fake_stream **out);

/* Ends the call that fake_begin began. */
CUresult fake_cuda_end(enum fake_error error);

#endif
