/* Loads the fake driver's functions, and ends a process whose call has failed. */
#include "driver.h"

#include "../fake/fake_cuda.h"

#include <gpumem/gpumem.h>

#include <stdio.h>
#include <stdlib.h>

struct driver driver;

void give_up(const char *what, const char *cause)
{
    (void)fprintf(stderr, "%s: %s\n", what, cause);
    _Exit(EXIT_FAILURE);
}

void driver_check(int error, const char *call)
{
    if (error)
        give_up(call, driver.control->first_violation());
}

void library_check(int status, const char *call)
{
    if (status != GPUMEM_OK)
        give_up(call, gpumem_last_error());
}

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        give_up(name, "the fake driver lacks it");
    return function;
}

void driver_start(void)
{
    driver.control = fake_cuda_load();
    if (!driver.control)
        give_up(FAKE_CUDA_PATH, dlerror());
    void *library = dlopen(FAKE_CUDA_PATH, RTLD_NOW);
#define FIND(name, ...) *(void **)&driver.name = find(library, #name);
    DRIVER_FUNCTIONS(FIND)
#undef FIND
    void *context = NULL;
    DRIVER(cuInit, 0);
    DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
    DRIVER(cuCtxPushCurrent_v2, context);
}

void *driver_new_stream(void)
{
    void *stream = NULL;
    DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

void *driver_new_event(void)
{
    void *event = NULL;
    DRIVER(cuEventCreate, &event, 0);
    return event;
}
