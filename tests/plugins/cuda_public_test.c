/* The CUDA backend's own call, through the library and on the fake driver. */
#include "fake/fake_cuda.h"

#include <gpumem/cuda.h>
#include <gpumem/gpumem.h>

#include <criterion/criterion.h>

#define MUST(call) cr_assert_eq(call, GPUMEM_OK, "%s", gpumem_last_error())

Test(cuda_public, a_peer_is_granted_buffers_old_and_new)
{
    const struct fake_control *fake = fake_cuda_load();
    cr_assert_not_null(fake, "cannot load " FAKE_CUDA_PATH);
    const uint64_t size = UINT64_C(64) << 20;
    gpumem_device *device = NULL;
    gpumem_stream *stream = NULL;
    gpumem_buffer *old = NULL;
    gpumem_buffer *new = NULL;
    MUST(gpumem_device_open(NULL, "cuda:0", &device));
    MUST(gpumem_stream_create(device, &stream));
    MUST(gpumem_alloc(stream, size, &old));
    cr_assert_not(fake->can_use(1, gpumem_buffer_address(old), size));

    MUST(gpumem_cuda_grant_peer(device, 1));
    MUST(gpumem_alloc(stream, size, &new));
    cr_assert(fake->can_use(1, gpumem_buffer_address(old), size));
    cr_assert(fake->can_use(1, gpumem_buffer_address(new), size));
    gpumem_buffer_release(old);
    gpumem_buffer_release(new);
    gpumem_stream_release(stream);
    gpumem_device_release(device);
}

Test(cuda_public, a_grant_needs_a_cuda_device)
{
    gpumem_device *host = NULL;
    MUST(gpumem_device_open(NULL, "host", &host));
    cr_assert_eq(gpumem_cuda_grant_peer(host, 1), GPUMEM_ERROR_UNSUPPORTED);
    cr_assert_eq(gpumem_cuda_grant_peer(NULL, 1), GPUMEM_ERROR_INVALID_ARGUMENT);
    gpumem_device_release(host);
}
