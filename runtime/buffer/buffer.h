/* A buffer's life as the application sees it: what pool/ does, together with the out-of-memory
 * callback, the host's mappings, the marks of failed writes and the hooks of observe/. No caller
 * holds a lock. */
#ifndef GPUMEM_BUFFER_BUFFER_H
#define GPUMEM_BUFFER_BUFFER_H

#include "layout/layout.h"
#include "observe/observe.h"
#include "pool/resources.h"

#include <gpumem/buffer.h>

/* This folder's part of a device. Its locks come before all of pool/'s. */
typedef struct buffer_state {
    pthread_mutex_t callback_lock;
    gpumem_oom_callback oom_callback;
    void *oom_context;
    pthread_mutex_t mapping_lock; /* for blocks that are mapped on demand */
    pthread_mutex_t backups_lock; /* for the backups that sleeping pools have */
    pthread_mutex_t marks_lock;
    atomic_size_t marked_buffers;
    uint64_t failure_count;
} buffer_state;

#define EMPTY_BUFFER_STATE                                                                         \
    ((buffer_state){.callback_lock = PTHREAD_MUTEX_INITIALIZER,                                    \
                    .mapping_lock = PTHREAD_MUTEX_INITIALIZER,                                     \
                    .backups_lock = PTHREAD_MUTEX_INITIALIZER,                                     \
                    .marks_lock = PTHREAD_MUTEX_INITIALIZER})

/* ---- Allocating (allocate.c). The options are checked, and name a pool. ---- */

enum {
    ALLOC_GROWING = 1 << 30 /* among the options' flags, for gpumem_buffer_reserve */
};

/* Fails if the device is out of use, or the pool could never hold a buffer with these flags. */
gpumem_status allocate_check(gpumem_pool *pool, uint64_t size, uint32_t flags);
gpumem_status allocate_check_sharing(gpumem_pool *pool);

/* The lane for a buffer that gpumem did not allocate. The caller drops the arena in any case. */
gpumem_status allocate_lane_for_import(gpumem_stream *stream, gpumem_arena **arena, lane **out);

/* Everything that an allocation may take beyond the warm path. It fills nothing. */
gpumem_status allocate(gpumem_stream *stream, uint64_t size, const gpumem_alloc_options *options,
                       range **out);

/* The same after allocate_check, in an arena that the caller holds, or with NULL in none. */
gpumem_status allocate_in(gpumem_stream *stream, gpumem_arena *arena, uint64_t size,
                          const gpumem_alloc_options *options, range **out);

/* The same as `allocate`, for memory that suits the resource, in the options' pool. */
gpumem_status allocate_for_resource(gpumem_stream *stream, const gpumem_resource *resource,
                                    bool has_alternative, const gpumem_alloc_options *options,
                                    range **out);

/* As gpumem_arena_alloc_at, for a size and an address that are checked. */
gpumem_status allocate_at(gpumem_arena *arena, uint64_t address, uint64_t size, range **out);

/* Ends the filling of a new buffer: other streams that use it will see its bytes. If `status` is a
 * failure, it is released instead. */
gpumem_status allocate_finish(range **buffer, gpumem_status status);

void allocate_set_callback(gpumem_device *device, gpumem_oom_callback callback, void *context);

/* Asks the out-of-memory callback whether to try again. False if this thread may not call
 * it now. */
bool allocate_wants_retry(gpumem_pool *pool, uint64_t size, uint32_t attempt);

/* Plain data: how often one request has been repeated, and why. */
typedef struct retries {
    uint32_t attempts;  /* after the callback, or a move that was in the way */
    uint32_t contested; /* after graphs came or went */
    uint64_t graph_changes;
    uint64_t deadline_ns; /* for those, counted from the first */
} retries;

/* Call it before the first try. */
static inline retries retries_begin(gpumem_pool *pool)
{
    return (retries){.graph_changes = graphs_count_changes(facts_of(pool)->device)};
}

/* For a lack of room: whether graphs that are gone, or that callback, may have made some. */
bool allocate_may_retry(gpumem_pool *pool, uint64_t size, retries *so_far);

/* The same for any outcome. It also waits for a move that was in the way. */
bool allocate_should_repeat(gpumem_pool *pool, uint64_t size, gpumem_status status,
                            retries *so_far);

/* ---- References, checks and uses (life.c) ---- */

/* True if that was the last. A sole holder has nobody to race with, which saves the warm path an
 * atomic operation. */
static inline bool buffer_drop_reference(range *buffer)
{
    return atomic_load_explicit(&buffer->references, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1;
}

/* Ends a handle whose last reference is gone, and with it a slice's reference to its root. */
void buffer_end_handle(range *buffer);

/* As gpumem_buffer_release, without the warm path. */
void buffer_release(range *buffer);

/* Plain data: where the plugin's copies find a buffer's first byte. A resource that is not plain
 * bytes has a block whose `handle` is 0. */
typedef struct location {
    const gpumem_block *block;
    uint64_t offset;
} location;

/* Not for an allocation of size 0. */
static inline location buffer_location(const range *buffer)
{
    const resource *owned = buffer_resource(buffer);
    return owned ? (location){&owned->native.bytes, buffer->address - buffer_root(buffer)->address}
                 : (location){&buffer_block(buffer)->native, buffer_offset(buffer)};
}

/* Whether `address` is the device's. It is false also for an import whose address its backend
 * cannot tell, and for a resource. */
bool buffer_has_address(const range *buffer);

/* Fails if the checking mode knows that it was released, as do the next two. */
static inline gpumem_status buffer_check_alive(const range *buffer)
{
    return UNLIKELY(buffer->state == RANGE_EMPTY) ? quarantine_check(buffer, "used") : GPUMEM_OK;
}

/* Fails unless the range lies within the buffer. `what` names the range for the message. */
gpumem_status buffer_check_range(const range *buffer, uint64_t offset, uint64_t size,
                                 const char *what);
gpumem_status buffer_fail_range(uint64_t buffer_size, uint64_t offset, uint64_t size,
                                const char *what);
gpumem_status buffer_check_device(const range *buffer, const gpumem_stream *stream);

/* Fails if those bytes, which are within the buffer, are asleep or not committed. */
gpumem_status buffer_check_resident(const range *buffer, uint64_t offset, uint64_t size);

/* Records that the submissions which the stream follows, if any, may use the root. */
gpumem_status buffer_add_submissions(range *root, gpumem_stream *stream);

/* Records that `stream` uses the buffer and, if `order`, has it wait for the previous tenant. */
gpumem_status buffer_use(range *buffer, gpumem_stream *stream, bool order);

/* Records a use by every stream of the device. The second also covers the graph that the buffer
 * belongs to, or any graph of its arena. */
gpumem_status buffer_use_on_device(range *buffer);
gpumem_status buffer_use_anywhere(range *buffer);

/* ---- Resources (resource.c) ---- */

/* As gpumem_resource_create, without zeroing. The options are checked, and name a pool. */
gpumem_status resource_allocate(gpumem_stream *stream, const void *description,
                                const gpumem_alloc_options *options, range **out);

/* ---- The host's access to host-visible buffers (mapping.c) ---- */

/* As gpumem_buffer_map and gpumem_buffer_unmap, for a buffer that is checked and not empty. */
gpumem_status mapping_map(range *buffer, uint64_t timeout_ns, void **out);
gpumem_status mapping_unmap(range *buffer);

/* Copies `source` into a new buffer, or with NULL zeroes it. */
gpumem_status mapping_store(range *buffer, const void *source);

/* Refuses a staging buffer that the application has mapped, and flushes any other that it has. */
gpumem_status mapping_before_transfer(range *buffer, uint64_t offset, uint64_t size);

/* Records the transfer that was just queued, for mapping_map to wait for. */
gpumem_status mapping_after_transfer(range *buffer, gpumem_stream *stream, uint64_t offset,
                                     uint64_t size);

/* Undoes the maps of a handle whose last reference is gone. */
void mapping_forget(range *buffer);

/* ---- Marks on bytes that were never written (marks.c). While a device has none, each call here
 * is one load. ---- */

/* Marks the bytes that have no mark yet, or with a NULL cause clears them all. A failure, for lack
 * of host memory, changes nothing. */
gpumem_status marks_set(range *buffer, uint64_t offset, uint64_t size, const char *cause);

/* Gives the destination of a copy the marks of its source. */
gpumem_status marks_copy(range *to, uint64_t to_offset, range *from, uint64_t from_offset,
                         uint64_t size);

/* Fails with the earliest cause among the marks on rows that start at `offset`. */
gpumem_status marks_check(range *buffer, uint64_t offset, rows rows);

/* The handle's last reference is gone. */
void marks_forget(range *handle);

#endif
