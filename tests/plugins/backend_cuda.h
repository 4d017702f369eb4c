/* The CUDA driver under test: the fake, or with GPUMEM_TEST_GPU=1 the real one. */
#ifndef PLUGIN_BACKEND_CUDA_H
#define PLUGIN_BACKEND_CUDA_H

#include "fake/control.h"
#include "fake/cuda_test_functions.h"
#include "harness.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator. */
#define DRIVER_POINTER(name, symbol, ...) CUresult (*name)(__VA_ARGS__);
extern struct driver {
    CUDA_FUNCTIONS(DRIVER_POINTER)
    CUDA_TEST_FUNCTIONS(DRIVER_POINTER)
} driver;

/* NULL on the real driver. */
extern const struct fake_control *fake;

/* Skips the test on the real driver. */
void need_fake(void);

#define DRIVER(name, ...) cr_assert_eq(driver.name(__VA_ARGS__), CUDA_SUCCESS, #name " failed")

/* Make the primary context of a device current, as an application would, and undo that. */
CUcontext enter_primary(int ordinal);
void leave_primary(int ordinal);

#endif
