/* Copies of what was written, kept until the stream has read them.
 *
 * NVIDIA promises only of its synchronous calls that they have read a pageable source on return. A
 * write that is not to wait therefore gives the driver a copy, which outlives the call. */
#ifndef GPU_SOURCES_H
#define GPU_SOURCES_H

#include "queue.h"

/* Sets device->sources. */
gpumem_status gpu_sources_open(struct gpu_device *device);
/* No queued work is left on the device. Does nothing if device->sources is NULL. */
void gpu_sources_close(struct gpu_device *device);

/* Queues a write of host memory, and stores the result in the scope, which is well so far. False
 * if nothing was done, for lack of memory for the copy. */
bool gpu_sources_write(struct gpu_scope *scope, struct gpu_queue *queue, uint64_t to,
                       const void *source, uint64_t size);

#endif
