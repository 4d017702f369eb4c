/* The control: an adapter that allocates on wrapped streams. Those need every use to be announced,
 * which the frameworks do not do, so the test must find wrong data. */
#include "adapter.h"
#include "driver.h"

const bool adapter_keeps_the_contract = false;

gpumem_buffer *adapter_allocate(gpumem_device *device, struct stream *stream, enum client client,
                                uint64_t size, gpumem_arena *arena)
{
    (void)client;
    (void)arena;
    gpumem_buffer *buffer = NULL;
    GPUMEM(stream_wrap_once(device, stream));
    GPUMEM(gpumem_alloc(stream->wrapped, size, &buffer));
    return buffer;
}

void adapter_record_stream(gpumem_buffer *buffer, struct stream *stream)
{
    GPUMEM(stream_wrap_once(gpumem_buffer_device(buffer), stream));
    GPUMEM(gpumem_buffer_record_use(buffer, stream->wrapped));
}
