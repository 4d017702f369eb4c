/* The CUDA plugin under the harness. */
#include "backend_cuda.h"

#include "fake/fake_cuda.h"
#include "latch.h"

const char backend_name[] = "cuda";
struct driver driver;
const struct fake_control *fake;

static CUresult (*launch_host_function)(CUstream, void (*)(void *), void *);

static void *find_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        cr_assert_fail("libcuda.so.1 has no %s", name);
    return symbol;
}

void backend_prepare(void)
{
    const char *choice = secure_getenv("GPUMEM_TEST_GPU");
    if (!choice || strcmp(choice, "1") != 0) {
        fake = fake_cuda_load();
        cr_assert_not_null(fake, "cannot load " FAKE_CUDA_PATH);
        fake->read_pageable_late();
    }
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    cr_assert_not_null(library, "GPUMEM_TEST_GPU=1, but libcuda.so.1 cannot be loaded");
    if (!fake)
        *(void **)&launch_host_function = find_symbol(library, "cuLaunchHostFunc");
#define DRIVER_LOAD(name, symbol, ...) *(void **)&driver.name = find_symbol(library, #symbol);
    CUDA_FUNCTIONS(DRIVER_LOAD)
    CUDA_TEST_FUNCTIONS(DRIVER_LOAD)
}

void need_fake(void)
{
    if (!fake)
        cr_skip_test("needs the fake driver, and GPUMEM_TEST_GPU=1 chose the real one");
}

CUcontext enter_primary(int ordinal)
{
    CUcontext context = NULL;
    DRIVER(cuInit, 0);
    DRIVER(cuDevicePrimaryCtxRetain, &context, ordinal);
    DRIVER(cuCtxPushCurrent, context);
    return context;
}

void leave_primary(int ordinal)
{
    CUcontext context = NULL;
    DRIVER(cuCtxPopCurrent, &context);
    DRIVER(cuDevicePrimaryCtxRelease, ordinal);
}

struct gate *backend_hold(void *queue)
{
    if (fake)
        return (struct gate *)fake->hold(0, queues->native(queue));
    sem_t *latch = latch_create();
    enter_primary(0);
    cr_assert_eq(launch_host_function(queues->native(queue), latch_pass, latch), CUDA_SUCCESS);
    leave_primary(0);
    return (struct gate *)latch;
}

void backend_open_gate(struct gate *gate)
{
    if (fake)
        fake->release((struct fake_gate *)gate);
    else
        sem_post((sem_t *)gate);
}

void backend_check_clean(void)
{
    if (!fake)
        return;
    cr_assert_eq(fake->violations(), 0, "%s", fake->first_violation());
    for (int i = 0; i < FAKE_DEVICE_COUNT; i++) {
        struct fake_usage usage = fake->usage(i);
        cr_assert_eq(memcmp(&usage, &(struct fake_usage){0}, sizeof usage), 0,
                     "something is left on device %d", i);
    }
}
