/* Allocating on a bare stream: a driver's handle, such as a cudaStream_t, that gpumem has not
 * wrapped and that its owner may destroy at any time. That is how cuda::mr, RMM, PyTorch and CuPy
 * pass streams to an allocator. A client is one such library: see `client` in gpumem_alloc_options.
 *
 * gpumem uses the handle only during the call that you pass it to. When storage from these calls is
 * freed, the same client can allocate it again on the same stream at once. It goes to another
 * stream, to another client or back to the driver only after all work that was queued before the
 * free, on any stream of the device, has completed. So a program that is correct on an allocator
 * with a separate cache for each stream is correct here. Memory that was allocated on a
 * gpumem_stream follows the rules of gpumem_buffer_release, even if one of these calls frees it.
 *
 * A graph may point to memory that has been freed. So once the process has made any graph, freed
 * memory stays with its stream until a trim, or until the pool would otherwise run out. In both
 * cases gpumem then waits for the whole device, as cudaFree does. The same holds in a process that
 * uses two GPUs, and on a driver that has no fence which covers all streams. An allocation there
 * also waits once there is much freed memory of which only the whole device can tell that its work
 * is over: that of destroyed streams, and that of the two record_use calls below. These waits have
 * no time limit.
 *
 * If a new stream reuses a destroyed stream's handle, it gets none of that stream's memory until
 * the old work has finished. From then on the two may count as the same stream.
 *
 * Once a graph is gone, memory that was allocated in its capture can serve a later graph. After
 * gpumem_free_on it first waits for the freeing stream's work. A buffer's release names no stream,
 * so a buffer's memory waits for the whole device. But a `client` other than 0 gets the rule of the
 * frameworks' caches: its next capture on the same handle may reuse that memory at once.
 *
 * On a backend that cannot wait for all of a device's streams, these calls are UNSUPPORTED, and
 * gpumem_device_end_stream does nothing. */
#ifndef GPUMEM_BARE_H
#define GPUMEM_BARE_H

#include <gpumem/buffer.h>

/* As gpumem_malloc. `native_stream` is what gpumem_stream_wrap takes. `alignment` is 0 or a power
 * of two up to 1 GiB. */
GPUMEM_API gpumem_status gpumem_malloc_on(gpumem_device *device, void *native_stream, uint64_t size,
                                          uint64_t alignment, void **out);

/* As gpumem_free. It is fastest if `native_stream` is the stream that allocated the memory, and you
 * may pass that handle even after the stream was destroyed, unless the memory was allocated in a
 * capture. Otherwise the stream must still exist, as for cudaFreeAsync. If a capturing stream frees
 * another stream's memory, or another graph's, nothing outside the graph being captured gets it
 * before that graph is gone and the whole device's work has completed. What the stream itself
 * allocated outside a capture is free at once, so the graph must not use that. */
GPUMEM_API gpumem_status gpumem_free_on(gpumem_device *device, void *native_stream, void *pointer);

/* As gpumem_alloc_with, for a caller that wants a buffer handle or options; `options` may be NULL.
 * Storage cannot be ZEROED, because gpumem queues no work on a bare stream. Releasing the buffer
 * counts as a free on the stream that allocated it. Staging, uniform and pinned memory is reused
 * once that stream's work has completed. */
GPUMEM_API gpumem_status gpumem_alloc_on(gpumem_device *device, void *native_stream, uint64_t size,
                                         const gpumem_alloc_options *options, gpumem_buffer **out);

/* As gpumem_buffer_record_use, for a bare stream of the buffer's device. The stream may be
 * destroyed before the buffer's release, so the release queues no fence on it. The next call of
 * this function for the stream does, and until then the memory waits for the whole device. A use on
 * a capturing stream, or of memory other than storage, counts as a use on every stream. So may a
 * use on a stream whose handle was last that of a stream which was destroyed without notice. Unless
 * some stream is in an arena, a use in a capture also holds the memory until that graph is gone.
 * Leave the call out for the stream that allocated the buffer, where it only delays reuse. */
GPUMEM_API gpumem_status gpumem_buffer_record_use_on(gpumem_buffer *buffer, void *native_stream);

/* As gpumem_buffer_record_use for every stream of the buffer's device, bare ones included. The use
 * may be in a graph. So memory from a capture is held until its graph is gone, and memory from an
 * arena until that is released, unless some stream is in an arena during this call. */
GPUMEM_API gpumem_status gpumem_buffer_record_use_anywhere(gpumem_buffer *buffer);

/* Gives notice that the stream gets no more work and is about to be destroyed. The call is
 * optional, and does not wait. The next stream with the same handle then gets this one's freed
 * memory even while other streams are busy, provided that this one's work is over when it first
 * allocates. Buffers stay valid, but what gpumem_free_on frees after the notice may be reused only
 * after the whole device's work. The call does nothing on a stream that is capturing, or that has
 * not allocated or used this device's memory outside a capture. */
GPUMEM_API gpumem_status gpumem_device_end_stream(gpumem_device *device, void *native_stream);

/* As gpumem_device_trim for storage alone. It keeps memory that clients other than `client` have
 * freed, if a graph or a second GPU may still use it. A library calls this to empty its own cache.
 * Allocations by gpumem_malloc_on belong to client 0. */
GPUMEM_API gpumem_status gpumem_device_trim_for(gpumem_device *device, uint64_t client);

/* Blocks until all that is queued so far on any stream of the device has completed. Unlike
 * cudaDeviceSynchronize, it leaves a capture that is under way valid. */
GPUMEM_API gpumem_status gpumem_device_sync(gpumem_device *device);

#endif
