/* The CUDA driver's library, opened on first need and kept for the life of the process. */
#ifndef CUDA_LIBRARY_H
#define CUDA_LIBRARY_H

#include "../common/driver.h"
#include "types.h"

#include <gpumem/plugin.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator. */
#define CUDA_FUNCTION_POINTER(name, symbol, ...) CUresult (*name)(__VA_ARGS__);
struct cuda_library {
    CUDA_FUNCTIONS(CUDA_FUNCTION_POINTER)
    CUDA_OLDER_FUNCTIONS(CUDA_FUNCTION_POINTER)
    CUDA_NEWER_FUNCTIONS(CUDA_FUNCTION_POINTER)
};

/* Complete once cuda_library_load has succeeded. */
extern struct cuda_library cuda_library;

gpumem_status cuda_library_load(const gpumem_services *services);

#define CUDA_CALL(name, ...) ((struct gpu_result){cuda_library.name(__VA_ARGS__), #name})

#endif
