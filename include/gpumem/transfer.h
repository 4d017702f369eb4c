/* Moving bytes. Transfers run in stream order and name the destination first, as memcpy does. One
 * that is refused changes nothing. */
#ifndef GPUMEM_TRANSFER_H
#define GPUMEM_TRANSFER_H

#include <gpumem/status.h>

/* `source` is yours again on return. */
GPUMEM_API gpumem_status gpumem_write(gpumem_stream *stream, gpumem_buffer *buffer, uint64_t offset,
                                      const void *source, uint64_t size);

/* Returns once the bytes are in `destination`. */
GPUMEM_API gpumem_status gpumem_read(gpumem_stream *stream, void *destination,
                                     gpumem_buffer *buffer, uint64_t offset, uint64_t size);

/* The buffers may be of any kinds. Ranges that overlap are INVALID_ARGUMENT. */
GPUMEM_API gpumem_status gpumem_copy(gpumem_stream *stream, gpumem_buffer *to, uint64_t to_offset,
                                     gpumem_buffer *from, uint64_t from_offset, uint64_t size);

GPUMEM_API gpumem_status gpumem_fill(gpumem_stream *stream, gpumem_buffer *buffer, uint64_t offset,
                                     uint8_t byte, uint64_t size);

#endif
