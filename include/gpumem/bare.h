/* Allocating on a bare stream: a native handle that gpumem has not wrapped, and that its owner may
 * destroy at any time. That is how cuda::mr, RMM, PyTorch and CuPy pass streams to an allocator.
 *
 * gpumem uses the handle only during the call that you pass it to. Storage that these calls
 * allocate serves the same stream again as soon as it is freed. It reaches anything else (another
 * stream, another client, the driver) only after all work that was queued before the free, on any
 * stream of the device, has completed. So whatever is right on an allocator with a cache for each
 * stream is right here. Memory from a gpumem_stream keeps its own rules, whichever call frees it.
 *
 * A graph may name memory that has been freed. So once the process has made any graph, a stream
 * keeps its freed memory until a trim, or until the pool would otherwise run out. Both then wait
 * for the whole device, as cudaFree does. It is the same in a process that uses two GPUs, and where
 * the driver has no fence over all of its streams.
 *
 * If a new stream reuses a destroyed stream's handle, it gets none of that stream's memory until
 * the old work has finished.
 *
 * These calls are UNSUPPORTED on a backend that cannot wait for all of a device's streams. */
#ifndef GPUMEM_BARE_H
#define GPUMEM_BARE_H

#include <gpumem/buffer.h>

/* As gpumem_malloc. `native_stream` is what gpumem_stream_wrap takes. `alignment` is 0 or a power
 * of two up to 1 GiB. */
GPUMEM_API gpumem_status gpumem_malloc_on(gpumem_device *device, void *native_stream, uint64_t size,
                                          uint64_t alignment, void **out);

/* As gpumem_free. It is fastest on the stream of the allocation, which may have been destroyed. Any
 * other stream must exist. */
GPUMEM_API gpumem_status gpumem_free_on(gpumem_device *device, void *native_stream, void *pointer);

/* As gpumem_alloc_with, for a caller that wants a handle or options, which may be NULL. Storage
 * cannot be ZEROED. The buffer's release is a free on the stream of the allocation. Memory that
 * the host sees serves again once that stream's work has completed. */
GPUMEM_API gpumem_status gpumem_alloc_on(gpumem_device *device, void *native_stream, uint64_t size,
                                         const gpumem_alloc_options *options, gpumem_buffer **out);

/* As gpumem_buffer_record_use for every stream of the buffer's device, bare ones included. */
GPUMEM_API gpumem_status gpumem_buffer_record_use_anywhere(gpumem_buffer *buffer);

/* As gpumem_device_trim, but it spares other clients' freed memory where a graph or a second GPU
 * may still use it. A library calls this to empty its own cache. gpumem_malloc_on's client is 0. */
GPUMEM_API gpumem_status gpumem_device_trim_for(gpumem_device *device, uint64_t client);

/* Blocks until all that is queued so far on any stream of the device has completed. Unlike
 * cudaDeviceSynchronize, it leaves a capture that is under way valid. */
GPUMEM_API gpumem_status gpumem_device_sync(gpumem_device *device);

#endif
