/* The HIP backend through the library, on the fake runtime. */
#include "backend.h"

#include <gpumem/gpumem.h>
#include <gpumem/hip.h>

#include <stdlib.h>

#define MUST(call) cr_assert_eq(call, GPUMEM_OK, "%s", gpumem_last_error())

static gpumem_status open_paged(gpumem_device **out)
{
    gpumem_runtime *runtime = NULL;
    gpumem_runtime_options options = {.struct_size = sizeof options,
                                      .config_text = "[storage]\nheap = paged\n"};
    MUST(gpumem_runtime_create(&options, &runtime));
    gpumem_status status = gpumem_device_open(runtime, "hip:0", out);
    gpumem_runtime_release(runtime);
    return status;
}

Test(hip_public, the_paged_heap_is_refused_before_rocm_6_4, .init = backend_prepare)
{
    gpumem_device *gpu = NULL;
    set_release(HIP_RELEASE(6, 3));
    cr_assert_eq(open_paged(&gpu), GPUMEM_ERROR_CONFIG);
    cr_assert_not_null(strstr(gpumem_last_error(), "cannot page"), "%s", gpumem_last_error());
}

Test(hip_public, a_large_upload_works_with_xnack, .init = backend_prepare)
{
    gpumem_device *gpu = NULL;
    gpumem_stream *stream = NULL;
    gpumem_buffer *buffer = NULL;
    set_release(HIP_RELEASE(5, 2));
    enable_xnack();
    uint8_t *sent = new_pattern(MIB, 1);
    uint8_t *received = new_pattern(MIB, 2);
    MUST(gpumem_device_open(NULL, "hip:0", &gpu));
    MUST(gpumem_stream_create(gpu, &stream));
    MUST(gpumem_upload(stream, sent, MIB, &buffer));
    MUST(gpumem_read(stream, received, buffer, 0, MIB));
    cr_assert_arr_eq(received, sent, MIB);
    gpumem_buffer_release(buffer);
    gpumem_stream_release(stream);
    gpumem_device_release(gpu);
    free(sent);
    free(received);
}

Test(hip_public, a_peer_is_granted_on_a_hip_device_alone, .init = backend_prepare)
{
    gpumem_device *gpu = NULL;
    gpumem_stream *stream = NULL;
    gpumem_buffer *buffer = NULL;
    MUST(open_paged(&gpu));
    MUST(gpumem_stream_create(gpu, &stream));
    MUST(gpumem_alloc(stream, 8 * MIB, &buffer));
    cr_assert_not(fake->can_use(1, gpumem_buffer_address(buffer), 8 * MIB));
    MUST(gpumem_hip_grant_peer(gpu, 1));
    cr_assert(fake->can_use(1, gpumem_buffer_address(buffer), 8 * MIB));
    gpumem_buffer_release(buffer);
    gpumem_stream_release(stream);
    gpumem_device_release(gpu);

    gpumem_device *host = NULL;
    MUST(gpumem_device_open(NULL, "host", &host));
    cr_assert_eq(gpumem_hip_grant_peer(host, 1), GPUMEM_ERROR_UNSUPPORTED);
    cr_assert_eq(gpumem_hip_grant_peer(NULL, 1), GPUMEM_ERROR_INVALID_ARGUMENT);
    gpumem_device_release(host);
}
