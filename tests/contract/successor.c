/* The first stream's buffer is freed while the second reads it, so the third must not get it. */
#include "successor.h"

#include "adapter.h"
#include "driver.h"
#include "stamps.h"

enum {
    SIZE = 128 << 10
};

static void replace(struct stream *stream)
{
    void *handle = stream->native;
    DRIVER(cuStreamDestroy_v2, handle);
    stream->native = driver_new_stream();
    if (stream->native != handle)
        give_up("the fake driver", "it gave a new stream another handle");
}

void successor_check(void)
{
    driver_start();
    stamps_start();
    gpumem_device *device = NULL;
    GPUMEM(gpumem_device_open(NULL, "cuda:0", &device));
    struct stream stream = {.native = driver_new_stream(), .is_external = true};
    gpumem_buffer *first = adapter_allocate(device, &stream, PYTORCH, SIZE, NULL);
    uint32_t stamp = stamp_write(first, stream.native, 0);

    /* The allocation tells gpumem that the first stream is gone, and the trim that it is done. */
    replace(&stream);
    gpumem_buffer_release(adapter_allocate(device, &stream, PYTORCH, SIZE, NULL));
    GPUMEM(gpumem_device_trim(device));
    struct fake_gate *gate = driver.control->hold(0, stream.native);
    reading_queue(first, stream.native, stamp);
    gpumem_buffer_release(first);

    replace(&stream);
    gpumem_buffer *third = adapter_allocate(device, &stream, PYTORCH, SIZE, NULL);
    stamp_write(third, stream.native, 0);
    driver.control->run();
    driver.control->release(gate);
    if (readings_wrong())
        give_up("a stream with a destroyed one's handle", "it overwrote what that one was reading");
    gpumem_buffer_release(third);
    gpumem_device_release(device);
}
