/* How a framework's calls reach gpumem. Each test program links one of the adapters. */
#ifndef CONTRACT_ADAPTER_H
#define CONTRACT_ADAPTER_H

#include <gpumem/gpumem.h>

#include <stdbool.h>

enum client {
    PYTORCH,
    CUPY,
    CLIENT_COUNT
};

struct stream {
    void *native;
    bool is_external;       /* the application may destroy it at any time */
    gpumem_stream *wrapped; /* made when first needed; release it before destroying `native` */
};

/* False for the adapter that is there to show that the test can fail. */
extern const bool adapter_keeps_the_contract;

/* `arena` is NULL, or the one that the stream has entered. */
gpumem_buffer *adapter_allocate(gpumem_device *device, struct stream *stream, enum client client,
                                uint64_t size, gpumem_arena *arena);
void adapter_record_stream(gpumem_buffer *buffer, struct stream *stream);

static inline gpumem_status stream_wrap_once(gpumem_device *device, struct stream *stream)
{
    return stream->wrapped ? GPUMEM_OK
                           : gpumem_stream_wrap(device, stream->native, &stream->wrapped);
}

#endif
