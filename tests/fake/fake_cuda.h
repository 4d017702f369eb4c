/* Puts the fake CUDA driver in the real one's place, for tests. control.h has the controls.
 *
 * A whole program runs on it with LD_LIBRARY_PATH=$BUILD_DIR/tests/fake/.libs. */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include "control.h"

#include <dlfcn.h>
#include <stddef.h>

#define FAKE_CUDA_PATH BUILD_DIR "/tests/fake/.libs/libcuda.so.1"

/* Call this before anything loads libcuda.so.1: from then on that name means the fake. NULL if it
 * was not built, and dlerror() says why. */
static inline const struct fake_control *fake_cuda_load(void)
{
    void *library = dlopen(FAKE_CUDA_PATH, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    return library ? dlsym(library, "fake_driver_control") : NULL;
}

#endif
