/* The calls that the adapters for PyTorch and CuPy make. */
#include "adapter.h"
#include "driver.h"

const bool adapter_keeps_the_contract = true;

gpumem_buffer *adapter_allocate(gpumem_device *device, struct stream *stream, enum client client,
                                uint64_t size, gpumem_arena *arena)
{
    gpumem_alloc_options options = {
        .struct_size = sizeof options, .arena = arena, .client = 1 + (uint64_t)client};
    gpumem_buffer *buffer = NULL;
    GPUMEM(gpumem_alloc_on(device, stream->native, size, &options, &buffer));
    return buffer;
}

void adapter_record_stream(gpumem_buffer *buffer, struct stream *stream)
{
    if (stream->is_external) {
        GPUMEM(gpumem_buffer_record_use_on(buffer, stream->native));
        return;
    }
    GPUMEM(stream_wrap_once(gpumem_buffer_device(buffer), stream));
    GPUMEM(gpumem_buffer_record_use(buffer, stream->wrapped));
}
