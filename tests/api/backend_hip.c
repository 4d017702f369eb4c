/* The HIP backend as the tests see it, on the fake runtime or a real GPU. */
#include "api/backend_entry.h"

#include "../../plugins/hip/types.h"
#include "fake/fake_hip.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    GPU_GATES = 1 << 16
};

#define HIP(function, ...) backend_need(hip.function(__VA_ARGS__) == hipSuccess, #function)
#define HIP_LOAD(result, name, ...) *(void **)&hip.name = backend_symbol(library, #name);

static struct {
    HIP_FUNCTIONS(HIP_FUNCTION_POINTER)
    hipError_t (*hipStreamWaitValue32)(hipStream_t, void *, uint32_t, unsigned, uint32_t);
    atomic_uint *words; /* a real GPU's streams are held by waiting on these */
    atomic_uint words_used;
} hip;

static _Thread_local int previous_device;

static void hip_enter(int device)
{
    HIP(hipGetDevice, &previous_device);
    HIP(hipSetDevice, device);
}

static void hip_leave(int device)
{
    (void)device;
    HIP(hipSetDevice, previous_device);
}

/* All that a thread has in HIP: its device and its last error. */
static void *hip_context(void)
{
    uintptr_t error = (uintptr_t)hip.hipPeekAtLastError();
    int device = 0;
    HIP(hipGetDevice, &device);
    return (void *)(error << 16 | (uintptr_t)device);
}

static void hip_prepare(bool real)
{
    /* Streams that share a hardware queue would be held together. */
    setenv("GPU_MAX_HW_QUEUES", "32", 0);
    void *library = hip_runtime_load(real);
    backend_need(library, real ? "libamdhip64" : FAKE_HIP_PATH);
    HIP_FUNCTIONS(HIP_LOAD)
    HIP(hipInit, 0);
    if (!real) {
        fake = backend_symbol(library, "fake_driver_control");
        return;
    }
    HIP_LOAD(hipError_t, hipStreamWaitValue32, )
    HIP(hipHostMalloc, (void **)&hip.words, GPU_GATES * sizeof *hip.words,
        hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent);
}

static void *hip_hold(gpumem_stream *stream)
{
    if (fake)
        return fake->hold(0, gpumem_stream_native(stream));
    unsigned index = atomic_fetch_add(&hip.words_used, 1);
    NEED(index < GPU_GATES);
    atomic_uint *word = &hip.words[index];
    atomic_store(word, 0);
    HIP(hipStreamWaitValue32, gpumem_stream_native(stream), word, 1, 0, UINT32_MAX);
    return word;
}

static void hip_let_go(void *held)
{
    if (fake)
        fake->release(held);
    else
        atomic_store((atomic_uint *)held, 1);
}

static uint64_t hip_memory_create(uint64_t size)
{
    void *memory = NULL;
    HIP(hipMalloc, &memory, size);
    return (uintptr_t)memory;
}

static void hip_memory_destroy(uint64_t handle)
{
    HIP(hipFree, (void *)(uintptr_t)handle);
}

static void *hip_stream_create(void)
{
    hipStream_t stream = NULL;
    HIP(hipStreamCreateWithFlags, &stream, hipStreamNonBlocking);
    return stream;
}

static void hip_stream_destroy(void *stream)
{
    HIP(hipStreamDestroy, stream);
}

static bool hip_lacks_paging(void)
{
    int version = 0;
    HIP(hipRuntimeGetVersion, &version);
    return version < HIP_FIRST_PAGING_RELEASE;
}

const backend hip_backend = {
    .name = "hip",
    .settings = "",
    .needs_staging = true,
    .prefers_pitched = true,
    .prepare = hip_prepare,
    .hold = hip_hold,
    .let_go = hip_let_go,
    .memory_create = hip_memory_create,
    .memory_destroy = hip_memory_destroy,
    .stream_create = hip_stream_create,
    .stream_destroy = hip_stream_destroy,
    .context = hip_context,
    .enter = hip_enter,
    .leave = hip_leave,
    .lacks_paging = hip_lacks_paging,
};
