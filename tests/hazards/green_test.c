/* Hazard 29: CUDA's green contexts, on the fake driver, which runs work as late as it can. */
#include "hazards/graph.h"

#include "fake/cuda_test_functions.h"

#include <dlfcn.h>

#define SIZE (8 * MIB)
#define CUDA(function, ...) EQUAL((uint64_t)cuda.function(__VA_ARGS__), 0)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define CUDA_MEMBER(name, symbol, ...) CUresult (*name)(__VA_ARGS__);
#define CUDA_LOAD(name, symbol, ...) *(void **)&cuda.name = dlsym(library, #symbol);

static struct {
    CUDA_FUNCTIONS(CUDA_MEMBER)
    CUDA_GREEN_FUNCTIONS(CUDA_MEMBER)
} cuda;

static CUgreenCtx make_green(void)
{
    need_fake();
    if (strcmp(backend_name(), "cuda") != 0)
        cr_skip_test("needs CUDA, and this is %s", backend_name());
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CUDA_FUNCTIONS(CUDA_LOAD)
    CUDA_GREEN_FUNCTIONS(CUDA_LOAD)
    CUgreenCtx green = NULL;
    CUDA(cuGreenCtxCreate, &green, NULL, 0, 1);
    fake->set_patience(UINT32_MAX);
    return green;
}

static void push(CUgreenCtx green)
{
    CUcontext context = NULL;
    CUDA(cuCtxFromGreenCtx, &context, green);
    CUDA(cuCtxPushCurrent, context);
}

static uint8_t first_byte(uint64_t address)
{
    uint8_t byte = 0;
    CHECK(fake->peek(&byte, address, 1));
    return byte;
}

HEAP_TEST(green, the_default_stream_follows_the_threads_context)
{
    CUgreenCtx green = make_green();
    gpumem_stream *legacy = NULL;
    MUST(gpumem_stream_wrap(rig->device, NULL, &legacy));
    gpumem_buffer *buffer = TAKE(legacy, SIZE);
    uint64_t address = gpumem_buffer_address(buffer);
    push(green);
    CUDA(cuMemsetD8Async, address, 1, SIZE, NULL);
    MUST(gpumem_stream_sync(legacy));
    EQUAL(first_byte(address), 1);

    PAINT(legacy, buffer, 2);
    CUDA(cuStreamSynchronize, NULL);
    EQUAL(first_byte(address), 2);

    CUDA(cuMemsetD8Async, address, 3, SIZE, NULL);
    gpumem_buffer_release(buffer);
    CUDA(cuCtxPopCurrent, &(CUcontext){NULL});
    CUDA(cuGreenCtxDestroy, green);
    gpumem_buffer *next[] = {TAKE(rig->stream, SIZE), TAKE(legacy, SIZE)};
    PAINT(rig->stream, next[0], 4);
    PAINT(legacy, next[1], 5);
    MUST(gpumem_stream_sync(rig->stream));
    MUST(gpumem_stream_sync(legacy));
    fake->run();
    HOLDS(rig->stream, next[0], 4);
    HOLDS(legacy, next[1], 5);
    release_all(next, COUNT(next));
    gpumem_stream_release(legacy);
}

HEAP_TEST(green, its_streams_can_be_wrapped_or_bare)
{
    CUgreenCtx green = make_green();
    CUstream native = NULL;
    gpumem_stream *wrapped = NULL;
    CUDA(cuGreenCtxStreamCreate, &native, green, CU_STREAM_NON_BLOCKING, 0);
    MUST(gpumem_stream_wrap(rig->device, native, &wrapped));
    gpumem_buffer *buffer = TAKE(wrapped, SIZE);
    PAINT(wrapped, buffer, 1);
    HOLDS(wrapped, buffer, 1);

    void *pointers[3] = {0};
    push(green);
    for (size_t i = 0; i < 2; i++) {
        MUST(gpumem_malloc_on(rig->device, i ? NULL : native, SIZE, 0, &pointers[i]));
        CUDA(cuMemsetD8Async, (uintptr_t)pointers[i], 2, SIZE, i ? NULL : native);
        MUST(gpumem_free_on(rig->device, i ? NULL : native, pointers[i]));
    }
    CUDA(cuCtxPopCurrent, &(CUcontext){NULL});
    MUST(gpumem_malloc_on(rig->device, NULL, SIZE, 0, &pointers[2]));
    CHECK(pointers[0] != pointers[1] && pointers[2] != pointers[0] && pointers[2] != pointers[1]);
    MUST(gpumem_free_on(rig->device, NULL, pointers[2]));
    gpumem_buffer_release(buffer);
    gpumem_stream_release(wrapped);
    native_stream_destroy(native);
}
