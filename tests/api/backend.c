/* All that the tests must know about each backend. */
#include "api/backend.h"

#include "../../plugins/cuda/types.h"
#include "fake/fake_cuda.h"

#include <gpumem/host.h>

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NEED(condition) need(condition, #condition)

enum {
    GPU_GATES = 1 << 16,
    CLOSING_POLLS = 10000
};

typedef struct backend {
    const char *name;
    const char *settings;
    bool needs_staging;
    bool prefers_pitched;
    void (*prepare)(bool real);
    void *(*hold)(gpumem_stream *stream);
    void (*let_go)(void *held);
    uint64_t (*memory_create)(uint64_t size);
    void (*memory_destroy)(uint64_t handle);
    /* Optional: */
    void *(*stream_create)(void);
    void (*stream_destroy)(void *stream);
    void *(*context)(void);
    void (*enter)(int device);
    void (*leave)(int device);
} backend;

const struct fake_control *fake;
static const backend *chosen;

static void need(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the test backend needs: %s\n", what);
    abort();
}

/* ---- Host */

static void pass_latch(void *latch)
{
    while (sem_wait(latch) != 0)
        continue;
    sem_destroy(latch);
    free(latch);
}

static void *host_hold(gpumem_stream *stream)
{
    sem_t *latch = malloc(sizeof *latch);
    NEED(latch && sem_init(latch, 0, 0) == 0);
    NEED(gpumem_host_launch(stream, pass_latch, latch) == GPUMEM_OK);
    return latch;
}

static void host_let_go(void *latch)
{
    sem_post(latch);
}

static uint64_t host_memory_create(uint64_t size)
{
    return (uintptr_t)malloc(size);
}

static void host_memory_destroy(uint64_t handle)
{
    free((void *)(uintptr_t)handle);
}

static void strict_prepare(bool real)
{
    (void)real;
    setenv("GPUMEM_PLUGIN_PATH", BUILD_DIR "/tests/strict/.libs", 1);
}

/* ---- CUDA */

#define CUDA(function, ...) need(cuda.function(__VA_ARGS__) == CUDA_SUCCESS, #function)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define CUDA_MEMBER(name, symbol, ...) CUresult (*name)(__VA_ARGS__);
#define CUDA_LOAD(name, symbol, ...) *(void **)&cuda.name = find_symbol(library, #symbol);

static struct {
    CUDA_FUNCTIONS(CUDA_MEMBER)
    CUresult (*cuStreamWaitValue32)(CUstream, CUdeviceptr, uint32_t, unsigned);
    /* Host functions of all streams share one thread, so a real GPU waits on these words. */
    atomic_uint *words;
    atomic_uint words_used;
} cuda;

static void *find_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    need(symbol, name);
    return symbol;
}

static void cuda_enter(int device)
{
    CUcontext context = NULL;
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CUDA(cuCtxPushCurrent, context);
}

static void cuda_leave(int device)
{
    CUcontext context = NULL;
    CUDA(cuCtxPopCurrent, &context);
    CUDA(cuDevicePrimaryCtxRelease, device);
}

static void *cuda_context(void)
{
    CUcontext context = NULL;
    CUDA(cuCtxGetCurrent, &context);
    return context;
}

static void cuda_prepare(bool real)
{
    if (!real) {
        fake = fake_cuda_load();
        need(fake, FAKE_CUDA_PATH);
    }
    /* Streams that share a hardware queue would be held together. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    need(library, "libcuda.so.1");
    CUDA_FUNCTIONS(CUDA_LOAD)
    if (!real)
        return;
    CUDA_LOAD(cuStreamWaitValue32, cuStreamWaitValue32_v2, )
    /* The context is never released, which also saves starting it again for each heap. */
    cuda_enter(0);
    CUDA(cuMemHostAlloc, (void **)&cuda.words, GPU_GATES * sizeof *cuda.words,
         CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    CUDA(cuCtxPopCurrent, &(CUcontext){NULL});
}

static void *cuda_hold(gpumem_stream *stream)
{
    if (fake)
        return fake->hold(0, gpumem_stream_native(stream));
    unsigned index = atomic_fetch_add(&cuda.words_used, 1);
    NEED(index < GPU_GATES);
    atomic_store(&cuda.words[index], 0);
    CUdeviceptr address = 0;
    cuda_enter(0);
    CUDA(cuMemHostGetDevicePointer, &address, &cuda.words[index], 0);
    CUDA(cuStreamWaitValue32, gpumem_stream_native(stream), address, 1, 0);
    cuda_leave(0);
    return &cuda.words[index];
}

static void cuda_let_go(void *held)
{
    if (fake)
        fake->release(held);
    else
        atomic_store((atomic_uint *)held, 1);
}

static uint64_t cuda_memory_create(uint64_t size)
{
    CUdeviceptr memory = 0;
    cuda_enter(0);
    CUDA(cuMemAlloc, &memory, size);
    cuda_leave(0);
    return memory;
}

static void cuda_memory_destroy(uint64_t handle)
{
    cuda_enter(0);
    CUDA(cuMemFree, handle);
    cuda_leave(0);
}

static void *cuda_stream_create(void)
{
    CUstream stream = NULL;
    cuda_enter(0);
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    cuda_leave(0);
    return stream;
}

static void cuda_stream_destroy(void *stream)
{
    cuda_enter(0);
    CUDA(cuStreamDestroy, stream);
    cuda_leave(0);
}

static const backend backends[] = {
    {.name = "host",
     .settings = "[host]\ndevices = 2\n",
     .hold = host_hold,
     .let_go = host_let_go,
     .memory_create = host_memory_create,
     .memory_destroy = host_memory_destroy},
    {.name = "strict",
     .settings = "[strict]\ndevices = 2\n",
     .needs_staging = true,
     .prepare = strict_prepare,
     .hold = host_hold,
     .let_go = host_let_go,
     .memory_create = host_memory_create,
     .memory_destroy = host_memory_destroy},
    {.name = "cuda",
     .settings = "",
     .prefers_pitched = true,
     .prepare = cuda_prepare,
     .hold = cuda_hold,
     .let_go = cuda_let_go,
     .memory_create = cuda_memory_create,
     .memory_destroy = cuda_memory_destroy,
     .stream_create = cuda_stream_create,
     .stream_destroy = cuda_stream_destroy,
     .context = cuda_context,
     .enter = cuda_enter,
     .leave = cuda_leave},
};

/* ---- Any backend */

void backend_prepare(void)
{
    const char *name = secure_getenv("GPUMEM_TEST_BACKEND");
    const char *real = secure_getenv("GPUMEM_TEST_GPU");
    for (size_t i = 0; i < sizeof backends / sizeof *backends; i++)
        if (strcmp(backends[i].name, name && *name ? name : "host") == 0)
            chosen = &backends[i];
    need(chosen, "a GPUMEM_TEST_BACKEND that " __FILE__ " knows");
    if (chosen->prepare)
        chosen->prepare(real && strcmp(real, "1") == 0);
}

const char *backend_name(void)
{
    return chosen->name;
}

const char *backend_settings(void)
{
    return chosen->settings;
}

bool backend_needs_staging(void)
{
    return chosen->needs_staging;
}

bool backend_prefers_pitched(void)
{
    return chosen->prefers_pitched;
}

/* A device that had work left closes on a thread of its own. */
const char *backend_complaint(void)
{
    for (int device = 0, polls = 0; fake && device < FAKE_DEVICE_COUNT;) {
        struct fake_usage usage = fake->usage(device);
        if (fake->violations())
            return fake->first_violation();
        if (memcmp(&usage, &(struct fake_usage){0}, sizeof usage) == 0)
            device++;
        else if (++polls == CLOSING_POLLS)
            return "the driver still holds memory, streams, events or contexts";
        else
            usleep(1000);
    }
    return NULL;
}

struct gate {
    void *held;
    struct timespec deadline;
    sem_t wanted;
    pthread_t keeper;
    bool expired;
};

static void *keep_gate(void *argument)
{
    gate *gate = argument;
    while (!gate->expired && sem_timedwait(&gate->wanted, &gate->deadline) != 0)
        gate->expired = errno == ETIMEDOUT;
    chosen->let_go(gate->held);
    return NULL;
}

gate *gate_close(gpumem_stream *stream, unsigned patience_ms)
{
    gate *gate = calloc(1, sizeof *gate);
    NEED(gate && sem_init(&gate->wanted, 0, 0) == 0);
    gate->held = chosen->hold(stream);
    NEED(gate->held);
    clock_gettime(CLOCK_REALTIME, &gate->deadline);
    long long nanoseconds = gate->deadline.tv_nsec + patience_ms * 1000000LL;
    gate->deadline.tv_sec += nanoseconds / 1000000000;
    gate->deadline.tv_nsec = nanoseconds % 1000000000;
    NEED(pthread_create(&gate->keeper, NULL, keep_gate, gate) == 0);
    return gate;
}

bool gate_open(gate *gate)
{
    sem_post(&gate->wanted);
    pthread_join(gate->keeper, NULL);
    bool in_time = !gate->expired;
    sem_destroy(&gate->wanted);
    free(gate);
    return in_time;
}

void *native_stream_create(void)
{
    return chosen->stream_create ? chosen->stream_create() : NULL;
}

void native_stream_destroy(void *stream)
{
    if (stream)
        chosen->stream_destroy(stream);
}

uint64_t native_memory_create(uint64_t size)
{
    uint64_t handle = chosen->memory_create(size);
    NEED(handle);
    return handle;
}

void native_memory_destroy(uint64_t handle)
{
    chosen->memory_destroy(handle);
}

void *native_context(void)
{
    return chosen->context ? chosen->context() : NULL;
}

void native_context_enter(int device)
{
    if (chosen->enter)
        chosen->enter(device);
}

void native_context_leave(int device)
{
    if (chosen->leave)
        chosen->leave(device);
}
