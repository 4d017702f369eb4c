/* Opens the CUDA driver's library. */
#include "library.h"

#include "../common/symbols.h"

#include <pthread.h>
#include <stdio.h>

#define LIBRARY_NAME "libcuda.so.1"

struct cuda_library cuda_library;

static gpumem_status load_status;
static char load_message[512];

static void load(void)
{
#define CUDA_SYMBOL(name, symbol, ...) {#symbol, offsetof(struct cuda_library, name)},
    static const struct gpu_symbol symbols[] = {CUDA_FUNCTIONS(CUDA_SYMBOL)
                                                    CUDA_OLDER_FUNCTIONS(CUDA_SYMBOL){NULL, 0}};
    static const struct gpu_symbol newer[] = {CUDA_NEWER_FUNCTIONS(CUDA_SYMBOL){NULL, 0}};

    void *library = dlopen(LIBRARY_NAME, GPU_LIBRARY_FLAGS);
    if (!library) {
        load_status = GPUMEM_ERROR_NOT_FOUND;
        (void)snprintf(load_message, sizeof load_message,
                       "cannot load " LIBRARY_NAME ", which comes with the NVIDIA driver: %s",
                       dlerror());
        return;
    }
    (void)gpu_find_symbols(library, newer, &cuda_library);
    const char *missing = gpu_find_symbols(library, symbols, &cuda_library);
    if (missing) {
        load_status = GPUMEM_ERROR_UNSUPPORTED;
        (void)snprintf(load_message, sizeof load_message,
                       LIBRARY_NAME " has no %s; a driver for CUDA 11.4 or later is needed",
                       missing);
    }
}

gpumem_status cuda_library_load(const gpumem_services *services)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_status == GPUMEM_OK ? GPUMEM_OK : services->fail(load_status, "%s", load_message);
}
