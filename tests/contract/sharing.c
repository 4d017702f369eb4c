/* Shows that one buffer's worth of memory serves a busy stream, and then every owner in turn. */
#include "sharing.h"

#include "adapter.h"
#include "driver.h"
#include "stamps.h"

#define SIZE (UINT64_C(64) << 20)

static void use_once(gpumem_device *device, struct stream *stream, enum client client)
{
    gpumem_buffer *buffer = adapter_allocate(device, stream, client, SIZE, NULL);
    reading_queue(buffer, stream->native, stamp_write(buffer, stream->native, 0));
    gpumem_buffer_release(buffer);
}

static void require_one_buffer(gpumem_device *device, const char *what)
{
    gpumem_stats stats = {.struct_size = sizeof stats};
    GPUMEM(gpumem_device_stats(device, GPUMEM_KIND_STORAGE, &stats));
    if (stats.peak_reserved_bytes >= 2 * SIZE)
        give_up(what, "it took new memory, though freed memory was safe to use");
}

void sharing_check(void)
{
    driver_start();
    stamps_start();
    gpumem_device *device = NULL;
    GPUMEM(gpumem_device_open(NULL, "cuda:0", &device));

    struct stream busy = {.native = driver_new_stream()};
    struct fake_gate *gate = driver.control->hold(0, busy.native);
    for (int i = 0; i < 4; i++)
        use_once(device, &busy, PYTORCH);
    require_one_buffer(device, "a busy stream");
    driver.control->release(gate);
    driver.control->run();

    for (int i = 0; i < 4; i++) {
        struct stream stream = {.native = driver_new_stream(), .is_external = true};
        for (enum client client = PYTORCH; client < CLIENT_COUNT; client++) {
            use_once(device, &stream, client);
            DRIVER(cuStreamSynchronize, stream.native);
        }
        if (i % 2)
            DRIVER(cuStreamDestroy_v2, stream.native);
    }
    require_one_buffer(device, "another stream or client");

    gpumem_stream *uploads = NULL;
    gpumem_buffer *buffer = NULL;
    GPUMEM(gpumem_stream_create(device, &uploads));
    GPUMEM(gpumem_alloc(uploads, SIZE, &buffer));
    require_one_buffer(device, "a stream of gpumem's own");
    if (readings_wrong())
        give_up("sharing", "a reading was wrong");
    gpumem_buffer_release(buffer);
    gpumem_stream_release(uploads);
    gpumem_device_release(device);
}
