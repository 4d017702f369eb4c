/* The fake CUDA driver as a framework sees it: the calls that it makes behind gpumem's back. */
#ifndef CONTRACT_DRIVER_H
#define CONTRACT_DRIVER_H

#include "../../plugins/cuda/types.h"
#include "../fake/control.h"

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit, unsigned)                                                                            \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    X(cuCtxPushCurrent_v2, void *)                                                                 \
    X(cuMemHostAlloc, void **, size_t, unsigned)                                                   \
    X(cuMemcpy2DAsync_v2, const CUDA_MEMCPY2D *, void *)                                           \
    X(cuStreamCreate, void **, unsigned)                                                           \
    X(cuStreamDestroy_v2, void *)                                                                  \
    X(cuStreamSynchronize, void *)                                                                 \
    X(cuStreamWaitEvent, void *, void *, unsigned)                                                 \
    X(cuEventCreate, void **, unsigned)                                                            \
    X(cuEventDestroy_v2, void *)                                                                   \
    X(cuEventRecord, void *, void *)                                                               \
    X(cuEventSynchronize, void *)                                                                  \
    X(cuStreamBeginCapture_v2, void *, int)                                                        \
    X(cuStreamEndCapture, void *, void **)                                                         \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                            \
    X(cuGraphLaunch, void *, void *)                                                               \
    X(cuGraphDestroy, void *)                                                                      \
    X(cuGraphExecDestroy, void *)

struct driver {
    const struct fake_control *control;
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
};

extern struct driver driver;

/* Each ends the process on failure. */
#define DRIVER(name, ...) driver_check(driver.name(__VA_ARGS__), #name)
#define GPUMEM(call) library_check(call, #call)

/* Loads the fake in the real driver's place, and makes device 0 current. */
void driver_start(void);
void *driver_new_stream(void);
void *driver_new_event(void);
void driver_check(int error, const char *call);
void library_check(int status, const char *call);
__attribute__((noreturn)) void give_up(const char *what, const char *cause);

#endif
