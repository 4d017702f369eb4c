/* The fake libcuda: errors, devices and contexts. */
#include "capture.h"
#include "cuda_front.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_CONTEXT_DEPTH 16

static struct fake_handles made_contexts;
static _Thread_local struct fake_context *context_stack[MAX_CONTEXT_DEPTH];
static _Thread_local size_t context_depth;

struct fake_context *fake_current(void)
{
    return context_depth > 0 ? context_stack[context_depth - 1] : NULL;
}

CUresult fake_cuda_end(enum fake_error error)
{
    static const CUresult results[] = {[FAKE_OK] = CUDA_SUCCESS,
                                       [FAKE_INVALID_VALUE] = CUDA_ERROR_INVALID_VALUE,
                                       [FAKE_OUT_OF_MEMORY] = CUDA_ERROR_OUT_OF_MEMORY,
                                       [FAKE_NOT_INITIALIZED] = CUDA_ERROR_NOT_INITIALIZED,
                                       [FAKE_NO_DEVICE] = CUDA_ERROR_NO_DEVICE,
                                       [FAKE_INVALID_DEVICE] = CUDA_ERROR_INVALID_DEVICE,
                                       [FAKE_INVALID_CONTEXT] = CUDA_ERROR_INVALID_CONTEXT,
                                       [FAKE_INVALID_HANDLE] = CUDA_ERROR_INVALID_HANDLE,
                                       [FAKE_NOT_READY] = CUDA_ERROR_NOT_READY,
                                       [FAKE_NOT_SUPPORTED] = CUDA_ERROR_NOT_SUPPORTED,
                                       [FAKE_LOST] = CUDA_ERROR_ILLEGAL_ADDRESS,
                                       [FAKE_UNKNOWN] = CUDA_ERROR_UNKNOWN,
                                       FAKE_CAPTURE_ERRORS(FAKE_CAPTURE_RESULT)};
    return results[fake_end(error)];
}

CUresult cuGetErrorName(CUresult result, const char **name)
{
#define CUDA_CAPTURE_NAME(error, value, cuda, hip)                                                 \
    if (result == (value)) {                                                                       \
        *name = "CUDA_ERROR_" cuda;                                                                \
        return CUDA_SUCCESS;                                                                       \
    }
    FAKE_CAPTURE_ERRORS(CUDA_CAPTURE_NAME)
#define CUDA_NAME_CASE(constant, value)                                                            \
    case constant:                                                                                 \
        *name = #constant;                                                                         \
        return CUDA_SUCCESS;
    switch (result) {
        CUDA_ERRORS(CUDA_NAME_CASE)
        CUDA_STICKY_ERRORS(CUDA_NAME_CASE)
    default:
        *name = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuInit(unsigned flags)
{
    enum fake_error error = fake_begin("cuInit", FAKE_NEEDS_NOTHING);
    if (!error && flags != 0)
        error = fake_reject(FAKE_INVALID_VALUE, "the flags must be 0");
    if (!error)
        fake_initialize();
    return fake_cuda_end(error);
}

static enum fake_error begin_on(const char *name, unsigned needs, CUdevice device)
{
    enum fake_error error = fake_begin(name, FAKE_NEEDS_INIT | needs);
    return error ? error : fake_check_device(device);
}

CUresult cuDeviceGetCount(int *count)
{
    enum fake_error error = fake_begin("cuDeviceGetCount", FAKE_NEEDS_INIT);
    if (!error)
        *count = FAKE_DEVICE_COUNT;
    return fake_cuda_end(error);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    enum fake_error error = begin_on("cuDeviceGet", 0, ordinal);
    if (!error)
        *device = ordinal;
    return fake_cuda_end(error);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    enum fake_error error = begin_on("cuDeviceGetName", 0, device);
    if (!error)
        (void)snprintf(name, (size_t)size, "Fake GPU %d", device);
    return fake_cuda_end(error);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    enum fake_error error = begin_on("cuDeviceGetUuid", 0, device);
    if (!error)
        memset(uuid->bytes, 0x10 + device, sizeof uuid->bytes);
    return fake_cuda_end(error);
}

CUresult cuDeviceTotalMem_v2(size_t *size, CUdevice device)
{
    enum fake_error error = begin_on("cuDeviceTotalMem", 0, device);
    if (!error)
        *size = fake.devices[device].capacity;
    return fake_cuda_end(error);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    enum fake_error error = begin_on("cuDeviceGetAttribute", 0, device);
    if (error)
        return fake_cuda_end(error);
    if (attribute == CU_DEVICE_ATTRIBUTE_MAX_PITCH)
        *value = FAKE_MAX_PITCH;
    else if (attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)
        *value = 1;
    else if (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
        *value = fake.virtual_memory;
    else if (attribute == CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)
        *value = FAKE_TEXTURE_ALIGNMENT;
    else if (attribute == CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT)
        *value = FAKE_TEXTURE_PITCH_ALIGNMENT;
    else if (attribute == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)
        *value = (fake.offered_sharing & FAKE_EXPORTABLE) != 0;
    else if (attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)
        *value = (fake.offered_sharing & FAKE_RDMA_CAPABLE) != 0;
    else
        error = fake_reject(FAKE_INVALID_VALUE, "attribute %d is not modelled", attribute);
    return fake_cuda_end(error);
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    enum fake_error error = begin_on("cuDeviceCanAccessPeer", 0, device);
    if (!error)
        error = fake_check_device(peer);
    if (!error)
        *can = device != peer && fake.peers_linked;
    return fake_cuda_end(error);
}

static void retain_context(struct fake_context *context)
{
    context->references++;
    fake.devices[context->device].usage.contexts++;
}

/* What was made in a dead context stays counted, so that tests see it as a leak. */
static enum fake_error release_context(struct fake_context *context)
{
    if (!context || context->references == 0)
        return fake_reject(FAKE_INVALID_CONTEXT, "the context is dead");
    if (--context->references == 0)
        fake_audit_work();
    fake.devices[context->device].usage.contexts--;
    return FAKE_OK;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    enum fake_error error = begin_on("cuDevicePrimaryCtxRetain", 0, device);
    if (!error) {
        retain_context(&fake.primary[device]);
        *context = (CUcontext)&fake.primary[device];
    }
    return fake_cuda_end(error);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    enum fake_error error = begin_on("cuDevicePrimaryCtxRelease", FAKE_RELIABLE, device);
    return fake_cuda_end(error ? error : release_context(&fake.primary[device]));
}

static enum fake_error push(struct fake_context *context)
{
    if (!context || context->references == 0)
        return fake_reject(FAKE_INVALID_CONTEXT, "the context is dead");
    if (context_depth == MAX_CONTEXT_DEPTH)
        return fake_reject(FAKE_INVALID_VALUE, "contexts are pushed and never popped");
    context_stack[context_depth++] = context;
    return FAKE_OK;
}

/* A context is never freed, so that a dead one can be recognized. */
CUresult cuCtxCreate_v2(CUcontext *out, unsigned flags, CUdevice device)
{
    (void)flags;
    enum fake_error error = begin_on("cuCtxCreate", 0, device);
    if (error)
        return fake_cuda_end(error);
    struct fake_context *context = fake_checked(calloc(1, sizeof *context));
    context->device = device;
    fake_handle_add(&made_contexts, context);
    retain_context(context);
    *out = (CUcontext)context;
    return fake_cuda_end(push(context));
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    enum fake_error error = fake_begin("cuCtxDestroy", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    if (!error)
        error = release_context((struct fake_context *)context);
    if (!error && (CUcontext)fake_current() == context)
        context_depth--;
    return fake_cuda_end(error);
}

CUresult cuGreenCtxCreate(CUgreenCtx *out, void *resources, CUdevice device, unsigned flags)
{
    (void)resources, (void)flags;
    enum fake_error error = begin_on("cuGreenCtxCreate", 0, device);
    if (error)
        return fake_cuda_end(error);
    struct fake_context *green = fake_checked(malloc(sizeof *green));
    *green = (struct fake_context){device, 1, &fake.primary[device]};
    fake_handle_add(&made_contexts, green);
    *out = (CUgreenCtx)green;
    return fake_cuda_end(FAKE_OK);
}

CUresult cuGreenCtxDestroy(CUgreenCtx green)
{
    enum fake_error error = fake_begin("cuGreenCtxDestroy", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    ((struct fake_context *)green)->references = 0;
    return fake_cuda_end(error);
}

CUresult cuCtxFromGreenCtx(CUcontext *out, CUgreenCtx green)
{
    *out = (CUcontext)green;
    return fake_cuda_end(fake_begin("cuCtxFromGreenCtx", FAKE_NEEDS_INIT));
}

CUresult cuGreenCtxStreamCreate(CUstream *out, CUgreenCtx green, unsigned flags, int priority)
{
    (void)priority;
    uint64_t handle = 0;
    enum fake_error error = fake_begin("cuGreenCtxStreamCreate", FAKE_NEEDS_INIT);
    if (!error && !(error = push((struct fake_context *)green))) {
        error = fake_stream_create(!(flags & CU_STREAM_NON_BLOCKING), &handle);
        context_depth--;
    }
    *out = fake_pointer(handle);
    return fake_cuda_end(error);
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    enum fake_error error = fake_begin("cuCtxRecordEvent", FAKE_NEEDS_CONTEXT);
    if (!error)
        error = fake_event_record_context((uintptr_t)event, (struct fake_context *)context);
    return fake_cuda_end(error);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    enum fake_error error = fake_begin("cuCtxGetCurrent", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    if (!error)
        *context = (CUcontext)fake_current();
    return fake_cuda_end(error);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    enum fake_error error = fake_begin("cuCtxGetDevice", FAKE_NEEDS_CONTEXT);
    if (!error)
        *device = fake_current()->device;
    return fake_cuda_end(error);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    enum fake_error error = fake_begin("cuCtxPushCurrent", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    return fake_cuda_end(error ? error : push((struct fake_context *)context));
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    enum fake_error error = fake_begin("cuCtxPopCurrent", FAKE_NEEDS_INIT | FAKE_RELIABLE);
    if (error)
        return fake_cuda_end(error);
    if (context_depth == 0)
        return fake_cuda_end(fake_reject(FAKE_INVALID_CONTEXT, "no context is current"));
    if (context)
        *context = (CUcontext)fake_current();
    context_depth--;
    return fake_cuda_end(FAKE_OK);
}
