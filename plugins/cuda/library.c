/* Opens the CUDA driver's library. */
#include "library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY_NAME "libcuda.so.1"

struct cuda_library cuda_library;

static gpumem_status load_status;
static char load_message[512];

static void load(void)
{
#define CUDA_SYMBOL(name, symbol, ...) {#symbol, offsetof(struct cuda_library, name)},
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {CUDA_FUNCTIONS(CUDA_SYMBOL)};

    /* The driver starts threads and registers exit handlers, so it must never be unloaded. */
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        load_status = GPUMEM_ERROR_NOT_FOUND;
        (void)snprintf(load_message, sizeof load_message,
                       "cannot load " LIBRARY_NAME ", which comes with the NVIDIA driver: %s",
                       dlerror());
        return;
    }
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function) {
            load_status = GPUMEM_ERROR_UNSUPPORTED;
            (void)snprintf(load_message, sizeof load_message,
                           LIBRARY_NAME " has no %s; a driver for CUDA 11.4 or later is needed",
                           symbols[i].name);
            return;
        }
        memcpy((char *)&cuda_library + symbols[i].offset, &function, sizeof function);
    }
}

gpumem_status cuda_library_load(const gpumem_services *services)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_status == GPUMEM_OK ? GPUMEM_OK : services->fail(load_status, "%s", load_message);
}
