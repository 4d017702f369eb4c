/* Runs the application's own kernels on gpumem buffers, on two streams, and checks the answer. */
#include <gpumem/cuda.h>
#include <gpumem/gpumem.h>

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static const unsigned COUNT = 1U << 24;
static const unsigned THREADS = 256;

__global__ static void saxpy(float a, const float *x, float *y)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] += a * x[i];
}

static void check(gpumem_status status)
{
    if (status != GPUMEM_OK) {
        std::fprintf(stderr, "saxpy: %s\n", gpumem_last_error());
        std::exit(EXIT_FAILURE);
    }
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        std::fprintf(stderr, "saxpy: %s\n", cudaGetErrorString(error));
        std::exit(EXIT_FAILURE);
    }
}

static void launch(gpumem_stream *stream, float a, gpumem_buffer *x, gpumem_buffer *y)
{
    const float *from = static_cast<const float *>(gpumem_cuda_pointer(x));
    float *to = static_cast<float *>(gpumem_cuda_pointer(y));
    /* clang-format off */
    saxpy<<<COUNT / THREADS, THREADS, 0, gpumem_cuda_stream(stream)>>>(a, from, to);
    /* clang-format on */
    check(cudaGetLastError());
}

int main()
{
    gpumem_device *device;
    check(gpumem_device_open(nullptr, "cuda:0", &device));

    /* One stream is the application's, and the other gpumem's. */
    cudaStream_t own;
    gpumem_stream *first;
    gpumem_stream *second;
    check(cudaStreamCreate(&own));
    check(gpumem_stream_wrap(device, own, &first));
    check(gpumem_stream_create(device, &second));

    const uint64_t size = COUNT * sizeof(float);
    std::vector<float> values(COUNT);
    for (unsigned i = 0; i < COUNT; i++)
        values[i] = static_cast<float>(i % 1000);

    gpumem_buffer *x;
    gpumem_buffer *y;
    check(gpumem_alloc(first, size, &x));
    check(gpumem_alloc(first, size, &y));
    check(gpumem_write(first, x, 0, values.data(), size));
    check(gpumem_fill(first, y, 0, 0, size));
    launch(first, 2, x, y);

    /* The fence orders the two kernels. The uses keep the memory from its next tenant. */
    gpumem_fence fence;
    check(gpumem_stream_mark(first, &fence));
    check(gpumem_stream_wait(second, fence));
    check(gpumem_buffer_use(x, second));
    check(gpumem_buffer_use(y, second));
    launch(second, 3, x, y);

    /* So x can go at once, and whatever is allocated next cannot disturb the second kernel. */
    gpumem_buffer *scratch;
    gpumem_buffer_release(x);
    check(gpumem_alloc(first, size, &scratch));
    check(gpumem_fill(first, scratch, 0, 0xFF, size));
    gpumem_buffer_release(scratch);

    check(gpumem_read(second, values.data(), y, 0, size));
    gpumem_buffer_release(y);
    gpumem_stream_release(second);
    gpumem_stream_release(first);
    check(cudaStreamDestroy(own));
    gpumem_device_release(device);

    unsigned wrong = 0;
    for (unsigned i = 0; i < COUNT; i++)
        wrong += values[i] != static_cast<float>(5 * (i % 1000));
    std::printf("%u of %u values are right\n", COUNT - wrong, COUNT);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
