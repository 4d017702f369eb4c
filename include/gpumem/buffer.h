/* Allocating, sharing and releasing memory. */
#ifndef GPUMEM_BUFFER_H
#define GPUMEM_BUFFER_H

#include <gpumem/status.h>

enum {
    GPUMEM_ALLOC_ZEROED = 1 << 0,
    GPUMEM_ALLOC_PERSISTENT = 1 << 1, /* lives long, as weights do: kept apart from temporaries */
    GPUMEM_ALLOC_DEDICATED = 1 << 2   /* a plain driver allocation of its own, as IPC needs */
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
     * that none is given memory which another has just freed on the same stream. */
    uint64_t client;
} gpumem_alloc_options;

/* `stream` becomes the buffer's home: work queued there from now on may use the buffer. */
GPUMEM_API gpumem_status gpumem_alloc(gpumem_stream *stream, uint64_t size, gpumem_buffer **out);
GPUMEM_API gpumem_status gpumem_alloc_with(gpumem_stream *stream, uint64_t size,
                                           const gpumem_alloc_options *options,
                                           gpumem_buffer **out);
GPUMEM_API gpumem_buffer *gpumem_buffer_retain(gpumem_buffer *buffer);

/* Does not wait. The memory's next tenant runs behind all that is queued so far on the home stream
 * and on each stream that used the buffer. */
GPUMEM_API void gpumem_buffer_release(gpumem_buffer *buffer);

/* Announces your own work on the buffer on a stream other than its home; transfers announce
 * theirs. `stream` then waits for the memory's previous tenant, and the next tenant waits for
 * `stream`. Any other order between the two streams takes a fence. The first wait can take in all
 * that the home stream has queued by now, so announce early if the two should overlap. */
GPUMEM_API gpumem_status gpumem_buffer_use(gpumem_buffer *buffer, gpumem_stream *stream);

/* The same without the wait for the previous tenant, for a stream that you have already ordered
 * behind the allocation. It may also follow the work that it announces. */
GPUMEM_API gpumem_status gpumem_buffer_record_use(gpumem_buffer *buffer, gpumem_stream *stream);

/* A view of part of the buffer. It keeps the whole allocation alive. */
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

/* Gives the host a staging, uniform or pinned buffer; an empty one gives NULL. It waits for the
 * transfers that gpumem has queued on these bytes, or fails with TIMEOUT. It does not wait for your
 * own kernels, nor for later work. Where a backend maps staging blocks only whole, a slice waits
 * for the transfers on all of its allocation, and so it may anywhere once more than 32 are pending.
 *
 * A staging buffer's pointer lasts until each map has had its unmap, and until then a transfer on
 * its allocation is BAD_STATE. A uniform or pinned buffer's pointer lasts until release, and it may
 * be in transfers meanwhile: map it again to wait for them. */
GPUMEM_API gpumem_status gpumem_buffer_map(gpumem_buffer *buffer, uint64_t timeout_ns, void **out);

/* Makes the host's writes visible to the device. The release of an allocation's last reference or
 * slice does this too. */
GPUMEM_API gpumem_status gpumem_buffer_unmap(gpumem_buffer *buffer);

/* Trades the allocation's only reference for its bare address. A slice must start where its
 * allocation does. An empty buffer gives 0. */
GPUMEM_API gpumem_status gpumem_buffer_leak(gpumem_buffer *buffer, uint64_t *address);

/* Trades a leaked or malloc'd address for a reference again. `size` may be anything up to the size
 * first allocated. */
GPUMEM_API gpumem_status gpumem_buffer_adopt(gpumem_device *device, uint64_t address, uint64_t size,
                                             gpumem_buffer **out);

/* A new reference to all of the leaked or malloc'd allocation that contains `address`. */
GPUMEM_API gpumem_status gpumem_buffer_find(gpumem_device *device, uint64_t address,
                                            gpumem_buffer **out);

/* Borrows storage that gpumem did not allocate, named as gpumem_buffer_native names it. `release`,
 * which may be NULL, runs when the buffer was released and its work has completed. The next sync or
 * trim on the device runs it, and so does a fence wait that finds no other thread busy in the
 * pools. No call waits for a callback that another thread has taken on, so let the callback itself
 * give the memory back. */
GPUMEM_API gpumem_status gpumem_buffer_import(gpumem_stream *stream, uint64_t handle,
                                              uint64_t offset, uint64_t size,
                                              void (*release)(void *), void *context,
                                              gpumem_buffer **out);

/* Stand-ins for cudaMallocAsync and cudaFreeAsync. A free counts as a use on `stream`. Freeing
 * NULL succeeds, and freeing what is not a live allocation is NOT_FOUND. */
GPUMEM_API gpumem_status gpumem_malloc(gpumem_stream *stream, uint64_t size, void **out);
GPUMEM_API gpumem_status gpumem_free(gpumem_stream *stream, void *pointer);

#endif
