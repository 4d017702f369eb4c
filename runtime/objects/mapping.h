/* The host's access to staging, uniform and pinned buffers. Nothing here holds a lock on entry. */
#ifndef GPUMEM_OBJECTS_MAPPING_H
#define GPUMEM_OBJECTS_MAPPING_H

#include "objects/buffer.h"

/* For the runtime's own access to a buffer that is not empty and that nobody else holds. The two
 * come in pairs. */
gpumem_status mapping_open(range *buffer, void **out);
void mapping_close(range *buffer);

/* Between those two, these make the host's writes visible to the device, and the reverse. */
gpumem_status mapping_flush(const range *buffer, uint64_t offset, uint64_t size);
gpumem_status mapping_invalidate(const range *buffer, uint64_t offset, uint64_t size);

/* Copies `source` into a new buffer, or with NULL zeroes it. */
gpumem_status mapping_store(range *buffer, const void *source);

/* Refuses a staging buffer that the application has mapped, and flushes any other that it has. */
gpumem_status mapping_before_transfer(range *buffer, uint64_t offset, uint64_t size);

/* Records the transfer that was just queued, for gpumem_buffer_map to wait for. */
gpumem_status mapping_after_transfer(range *buffer, gpumem_stream *stream, uint64_t offset,
                                     uint64_t size);

/* Undoes the maps of a handle whose last reference is gone. */
void mapping_forget(range *buffer);

#endif
