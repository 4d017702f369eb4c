/* Allocation, for the calls that are built on it. */
#ifndef GPUMEM_OBJECTS_ALLOCATE_H
#define GPUMEM_OBJECTS_ALLOCATE_H

#include "objects/stream.h"

#include <gpumem/buffer.h>

/* Copies the caller's options, which may be NULL, and checks them. */
gpumem_status allocate_read_options(const gpumem_alloc_options *theirs, gpumem_alloc_options *ours);

/* Everything that an allocation with checked options may take, beyond the warm path. */
gpumem_status allocate(gpumem_stream *stream, uint64_t size, const gpumem_alloc_options *options,
                       gpumem_buffer **out);

/* The same in the lanes of a member that the caller holds, after allocate_check. It fills nothing.
 */
gpumem_status allocate_in(member *held, uint64_t size, const gpumem_alloc_options *options,
                          gpumem_buffer **out);

/* Fails if the device is out of use, or could never hold such a buffer. */
gpumem_status allocate_check(gpumem_device *device, uint64_t size,
                             const gpumem_alloc_options *options);

/* Asks the out-of-memory callback whether to try again. False if this thread may not call it now.
 */
bool allocate_wants_retry(lane *lane, uint64_t size, uint32_t attempt);

gpumem_status allocate_check_size(const pool *pool, uint64_t size, bool dedicated);

/* Ends the filling of a new buffer: other streams that use it will see its bytes. If `status` is a
 * failure, it is released instead. */
gpumem_status allocate_finish(gpumem_buffer **buffer, gpumem_status status);

#endif
