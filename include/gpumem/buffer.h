/* Allocating, sharing and releasing memory. */
#ifndef GPUMEM_BUFFER_H
#define GPUMEM_BUFFER_H

#include <gpumem/status.h>

enum {
    GPUMEM_ALLOC_ZEROED = 1 << 0,
    GPUMEM_ALLOC_PERSISTENT = 1 << 1, /* lives long, as weights do: kept apart from temporaries */
    GPUMEM_ALLOC_DEDICATED = 1 << 2,  /* a plain driver allocation of its own, as IPC needs */
    /* Zeroed storage on pages of its own, in whole units of 2 MiB, for <gpumem/share.h>. */
    GPUMEM_ALLOC_SHAREABLE = 1 << 3
};

typedef struct gpumem_alloc_options {
    size_t struct_size;
    gpumem_kind kind;
    uint32_t flags;     /* GPUMEM_ALLOC_ flags */
    uint64_t alignment; /* a power of two up to 1 GiB; the pool's own is the least that you get */
    const char *tag;    /* names the buffer in reports; the first 255 bytes count */
    /* The rest is read only if struct_size is set. */
    /* Takes the memory from this arena, which the stream need not have entered. */
    gpumem_arena *arena;
    /* For gpumem_alloc_on. Each library that gpumem allocates for picks a number of its own, so
     * that none is given memory which another has just freed on the same stream. A number other
     * than 0 also loosens a rule for graph captures; see <gpumem/bare.h>. */
    uint64_t client;
    /* Takes the memory from this pool, not from the default one of `kind`. Leave `kind` at 0, or
     * set it to the pool's. */
    gpumem_pool *pool;
} gpumem_alloc_options;

/* Allocates storage, or with options any kind of memory. `stream` becomes the buffer's home stream:
 * work that is queued there from now on may use the buffer. */
GPUMEM_API gpumem_status gpumem_alloc(gpumem_stream *stream, uint64_t size, gpumem_buffer **out);
GPUMEM_API gpumem_status gpumem_alloc_with(gpumem_stream *stream, uint64_t size,
                                           const gpumem_alloc_options *options,
                                           gpumem_buffer **out);
GPUMEM_API gpumem_buffer *gpumem_buffer_retain(gpumem_buffer *buffer);

/* Drops a reference, and does not wait. After the last one, any work that reuses the memory runs
 * after all that is queued so far on the home stream, and on each other stream that used the
 * buffer. */
GPUMEM_API void gpumem_buffer_release(gpumem_buffer *buffer);

/* Call this before you queue your own work on the buffer on a stream other than its home. gpumem's
 * transfers need no such call. It makes `stream` wait for the work of whichever buffer had this
 * memory before, and keeps the memory from being reused ahead of the work on `stream`. It does not
 * order your own work on the two streams: use a fence for that. On a stream's first use of the
 * buffer, the wait may cover all that the home stream has queued by now. So call this early if the
 * two streams should run at the same time. `stream` may be another device's, if its kernels can
 * reach the buffer.
 *
 * A graph can wait only for work within its own capture. So during a capture outside an arena,
 * call this after `stream` has joined the capture, and call gpumem_buffer_record_use instead for a
 * buffer that is imported or is older than the capture. Otherwise this may fail with BAD_STATE. */
GPUMEM_API gpumem_status gpumem_buffer_use(gpumem_buffer *buffer, gpumem_stream *stream);

/* As gpumem_buffer_use, but `stream` is not made to wait. Use it if you have already made `stream`
 * wait for a point on the home stream after the allocation. You may call it before or after you
 * queue the work. */
GPUMEM_API gpumem_status gpumem_buffer_record_use(gpumem_buffer *buffer, gpumem_stream *stream);

/* A slice: a new handle for part of the buffer. It keeps the whole allocation alive. */
GPUMEM_API gpumem_status gpumem_buffer_slice(gpumem_buffer *buffer, uint64_t offset, uint64_t size,
                                             gpumem_buffer **out);

GPUMEM_API uint64_t gpumem_buffer_size(const gpumem_buffer *buffer);

/* The device pointer that a kernel takes; it never changes. It is 0 for an allocation of size 0,
 * for an import whose address the backend cannot tell, and on a backend without addresses, where
 * calls that take or give an address are UNSUPPORTED. */
GPUMEM_API uint64_t gpumem_buffer_address(const gpumem_buffer *buffer);

/* The backend's handle for the memory (a base pointer, a VkBuffer) and the offset into it. */
GPUMEM_API gpumem_status gpumem_buffer_native(const gpumem_buffer *buffer, uint64_t *handle,
                                              uint64_t *offset);
GPUMEM_API gpumem_kind gpumem_buffer_kind(const gpumem_buffer *buffer);

/* The largest power of two, up to 1 GiB, that the buffer's start is a multiple of. */
GPUMEM_API uint64_t gpumem_buffer_alignment(const gpumem_buffer *buffer);

/* The buffer's device, not retained. */
GPUMEM_API gpumem_device *gpumem_buffer_device(const gpumem_buffer *buffer);

/* 1 if no other reference or slice shares the allocation, so that it can be changed in place. */
GPUMEM_API int gpumem_buffer_is_unique(const gpumem_buffer *buffer);

/* Gives a host pointer to a staging, uniform, pinned or mappable storage buffer, or NULL if the
 * buffer is empty. It waits for the transfers that gpumem has queued on these bytes, or fails with
 * TIMEOUT. It does not wait for your own kernels, nor for later work other than transfers that the
 * backend has batched with a small one. Mapping a slice may wait for the transfers on its whole
 * allocation in two cases: on a backend that can map staging memory only a whole block at a time,
 * and when more than 32 transfers on the allocation are pending.
 *
 * A staging buffer's pointer is valid until it has been unmapped as often as it was mapped. Until
 * then, a transfer on its allocation fails with BAD_STATE. Any other buffer's pointer is
 * valid until release. Such a buffer may be in transfers meanwhile: map it again to wait for
 * them. */
GPUMEM_API gpumem_status gpumem_buffer_map(gpumem_buffer *buffer, uint64_t timeout_ns, void **out);

/* Makes the host's writes visible to the device. The release of an allocation's last reference or
 * slice does this too. */
GPUMEM_API gpumem_status gpumem_buffer_unmap(gpumem_buffer *buffer);

/* Gives up the handle in exchange for the buffer's address. The memory stays allocated until you
 * pass that address to gpumem_free or gpumem_buffer_adopt. The handle must be the allocation's only
 * reference, and if it is a slice it must start where the allocation does. An empty buffer gives
 * 0. */
GPUMEM_API gpumem_status gpumem_buffer_leak(gpumem_buffer *buffer, uint64_t *address);

/* Turns an address from gpumem_buffer_leak or gpumem_malloc into a handle, which then owns the
 * allocation. `size` may be anything up to the size first allocated. */
GPUMEM_API gpumem_status gpumem_buffer_adopt(gpumem_device *device, uint64_t address, uint64_t size,
                                             gpumem_buffer **out);

/* Finds the allocation that contains `address`, among those from gpumem_buffer_leak and
 * gpumem_malloc, and gives a new reference to all of it. */
GPUMEM_API gpumem_status gpumem_buffer_find(gpumem_device *device, uint64_t address,
                                            gpumem_buffer **out);

/* Makes a buffer of storage that gpumem did not allocate. `handle` and `offset` have the form that
 * gpumem_buffer_native gives. `release`, which may be NULL, is due once the buffer has been
 * released and its work has completed. The next sync or trim on the device then runs it, and so
 * does a fence wait if no other thread is busy in the pools. That call may be on another thread, so
 * your own sync can return while the callback is still running. Free the memory in the callback
 * itself, not after the sync. */
GPUMEM_API gpumem_status gpumem_buffer_import(gpumem_stream *stream, uint64_t handle,
                                              uint64_t offset, uint64_t size,
                                              void (*release)(void *), void *context,
                                              gpumem_buffer **out);

/* Stand-ins for cudaMallocAsync and cudaFreeAsync. Freed memory is reused only after the work that
 * is queued so far on the `stream` of the free, as well as on the home stream. Freeing NULL
 * succeeds, and freeing what is not a live allocation is NOT_FOUND. What a captured graph gets
 * from gpumem_malloc and does not free counts as allocated anew at each launch, so it may be freed
 * again for as long as the graph exists. */
GPUMEM_API gpumem_status gpumem_malloc(gpumem_stream *stream, uint64_t size, void **out);
GPUMEM_API gpumem_status gpumem_free(gpumem_stream *stream, void *pointer);

#endif
