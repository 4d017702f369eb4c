/* gpumem through gpumem_malloc_on and gpumem_free_on, on CUDA streams that it has not wrapped. */
#include "replayer.h"

#include <gpumem/gpumem.h>

#include <dlfcn.h>
#include <stdlib.h>

enum {
    STREAM_NON_BLOCKING = 1
};

/* The driver is opened by name, so that this builds without the CUDA toolkit. */
static struct {
    int (*get_device)(int *device, int index);
    int (*retain_context)(void **context, int device);
    int (*push_context)(void *context);
    int (*create_stream)(void **stream, unsigned flags);
    int (*synchronize)(void *stream);
    int (*name_error)(int error, const char **name);
} cuda;

static const trace *played;
static gpumem_device *device;
static int device_index;
static void **streams;
static void **slots;

static void check(gpumem_status status)
{
    if (status != GPUMEM_OK)
        replayer_fail("gpumem", gpumem_last_error());
}

static void check_cuda(int error)
{
    if (!error)
        return;
    const char *name = NULL;
    cuda.name_error(error, &name);
    replayer_fail("CUDA", name ? name : "an unknown error");
}

static void *find(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function)
        replayer_fail(name, dlerror());
    return function;
}

static void start_cuda(int index)
{
    *(void **)&cuda.get_device = find("cuDeviceGet");
    *(void **)&cuda.retain_context = find("cuDevicePrimaryCtxRetain");
    *(void **)&cuda.push_context = find("cuCtxPushCurrent_v2");
    *(void **)&cuda.create_stream = find("cuStreamCreate");
    *(void **)&cuda.synchronize = find("cuStreamSynchronize");
    *(void **)&cuda.name_error = find("cuGetErrorName");
    int handle;
    void *context;
    check_cuda(cuda.get_device(&handle, index));
    check_cuda(cuda.retain_context(&context, handle));
    check_cuda(cuda.push_context(context));
}

static bool allocate(void *context, const trace_event *event, void **slot)
{
    (void)context;
    check(gpumem_malloc_on(device, streams[event->stream], event->size, 0, slot));
    return true;
}

static bool release(void *context, const trace_event *event, void **slot)
{
    (void)context;
    check(gpumem_free_on(device, streams[event->stream], *slot));
    return true;
}

static bool use(void *context, const trace_event *event, void **slot)
{
    (void)context;
    if (!*slot)
        return true;
    gpumem_buffer *buffer;
    check(gpumem_buffer_find(device, (uintptr_t)*slot, &buffer));
    check(gpumem_buffer_record_use_on(buffer, streams[event->stream]));
    gpumem_buffer_release(buffer);
    return true;
}

static bool synchronize(void *context, const trace_event *event)
{
    (void)context;
    check_cuda(cuda.synchronize(streams[event->stream]));
    return true;
}

void replayer_open(const char *variant, const trace *recording)
{
    (void)variant;
    played = recording;
    gpumem_device_info info = {.struct_size = sizeof info};
    check(gpumem_device_open(NULL, NULL, &device));
    check(gpumem_device_get_info(device, &info));
    device_index = (int)info.index;
    start_cuda(device_index);
    streams = calloc(recording->stream_count, sizeof *streams);
    slots = calloc(recording->slot_count, sizeof *slots);
    if (!streams || !slots)
        replayer_fail("calloc", "out of host memory");
    for (uint32_t i = 0; i < recording->stream_count; i++) {
        check_cuda(cuda.create_stream(&streams[i], STREAM_NON_BLOCKING));
        check_cuda(cuda.synchronize(streams[i]));
    }
}

void replayer_run(void)
{
    static const replay_calls calls = {allocate, release, use, synchronize};
    replay_loop(played, slots, &calls, NULL);
}

replayer_usage replayer_read_usage(void)
{
    gpumem_stats stats = {.struct_size = sizeof stats};
    check(gpumem_device_stats(device, GPUMEM_KIND_STORAGE, &stats));
    return (replayer_usage){.peak_reserved_bytes = stats.peak_reserved_bytes,
                            .counts_driver_calls = true,
                            .driver_call_count = stats.driver_call_count};
}

replayer_stream replayer_find_stream(uint32_t index)
{
    return (replayer_stream){.on_cuda = streams[index], .cuda_device = device_index};
}
