/* A buffer's life after its allocation: references, slices, uses and queries. */
#include "objects/buffer.h"

#include "base/error.h"
#include "checking/census.h"
#include "checking/guards.h"
#include "checking/tombs.h"
#include "objects/arena.h"
#include "objects/failures.h"
#include "objects/mapping.h"
#include "objects/process.h"
#include "pool/annex.h"
#include "pool/details.h"
#include "recording/recorder.h"

#include <gpumem/buffer.h>

#include <inttypes.h>
#include <stdlib.h>

gpumem_buffer *gpumem_buffer_retain(gpumem_buffer *buffer)
{
    if (buffer)
        atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

/* A sole holder has nobody to race with, which saves the warm path an atomic operation. */
static inline bool drop_reference(range *buffer)
{
    return atomic_load_explicit(&buffer->references, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1;
}

static range *end_checked(range *handle)
{
    if (handle->state == RANGE_PROXY) {
        guards_check(handle);
        census_remove(handle);
    }
    return tombs_bury(handle);
}

/* Returns true if it was the last handle of a closed lane. */
static bool end_handle(lane *lane, range *handle)
{
    if (buffer_is_visible(handle))
        mapping_forget(handle);
    failures_forget(handle);
    bool checked = device_of(lane)->checker;
    if (LIKELY(!checked && !lane_release_signals(handle)))
        return lane_release(lane, handle);
    DELAY_EXIT(lane);
    return lane_release(lane, checked ? end_checked(handle) : handle);
}

static void release_homeless(range *buffer)
{
    gpumem_device *device = device_of(buffer->lane);
    if (is_buried(buffer)) {
        saved_error saved;
        error_save(&saved);
        (void)tombs_fail(buffer, "released again");
        error_restore(&saved);
        return;
    }
    free(buffer);
    device_release_without_waiting(device);
}

__attribute__((noinline)) static void release_slowly(range *buffer)
{
    lane *lane = buffer->lane;
    if (health_is_inherited(lane->health))
        return;
    if (!lane->member) {
        release_homeless(buffer);
        return;
    }
    /* A slice shares its parent's lane, so it is never the last handle there. */
    if (buffer->state == RANGE_SLICE) {
        range *parent = buffer->parent;
        end_handle(lane, buffer);
        if (!drop_reference(parent))
            return;
        buffer = parent;
    }
    if (UNLIKELY(device_of(lane)->recorder))
        recorder_note_release(buffer);
    if (end_handle(lane, buffer))
        stream_lane_emptied(lane);
}

void gpumem_buffer_release(gpumem_buffer *buffer)
{
    if (!buffer || !drop_reference(buffer))
        return;
    lane *lane = buffer->lane;
    if (UNLIKELY(lane->needs_attending))
        timeline_attend(lane->timeline);
    if (LIKELY(buffer->state == RANGE_LIVE && !buffer->details && spin_try_acquire(&lane->lock))) {
        if (LIKELY(lane_can_put_warm(lane, buffer))) {
            lane_put_warm(lane, buffer);
            spin_release(&lane->lock);
            return;
        }
        bool deferred = lane_try_defer_warm(lane, buffer);
        spin_release(&lane->lock);
        if (deferred)
            return;
    }
    release_slowly(buffer);
}

static void set_tag(range *root, uint64_t tag)
{
    if (!lane_lock_unless_inherited(root->lane))
        return;
    root->tag = tag;
    spin_release(&root->lane->lock);
}

void buffer_expose(const range *buffer)
{
    if (UNLIKELY(buffer_is_visible(buffer) && !buffer->lane->always_exposed))
        set_tag(buffer_root((range *)buffer), EXPOSED);
}

void buffer_conceal(range *root)
{
    set_tag(root, 0);
}

void buffer_count_work_as_tenant(range *root)
{
    if (!buffer_is_visible(root))
        set_tag(root, timeline_now(root->lane->timeline));
}

gpumem_status buffer_check_alive(const range *buffer)
{
    return UNLIKELY(is_buried(buffer)) ? tombs_fail(buffer, "used") : GPUMEM_OK;
}

gpumem_status buffer_check_range(const range *buffer, uint64_t offset, uint64_t size,
                                 const char *what)
{
    if (UNLIKELY(is_buried(buffer)))
        return buffer_check_alive(buffer);
    if (offset <= buffer->size && size <= buffer->size - offset)
        return GPUMEM_OK;
    return FAIL(GPUMEM_ERROR_OUT_OF_BOUNDS,
                "%s, %" PRIu64 " bytes at offset %" PRIu64 ", does not fit a buffer of %" PRIu64
                " bytes",
                what, size, offset, buffer->size);
}

gpumem_status buffer_check_device(const range *buffer, const gpumem_stream *stream)
{
    const gpumem_device *own = device_of(buffer->lane);
    if (own == stream->device)
        return UNLIKELY(is_buried(buffer)) ? buffer_check_alive(buffer)
                                           : health_check(buffer->lane->health);
    return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                "the buffer is on %s:%u but the stream is on another device, %s:%u",
                own->driver.info.backend, own->driver.info.index,
                stream->device->driver.info.backend, stream->device->driver.info.index);
}

static bool shares_arena(const lane *lane, member *annex)
{
    return lane->is_private && annex_arena(lane->member) == annex_arena(annex);
}

gpumem_status buffer_add_use(range *root, member *user, use **out)
{
    lane *lane = root->lane;
    *out = NULL;
    if ((user->origin && !shares_arena(lane, user) &&
         !details_add_gate(lane, root, &user->timeline)) ||
        (member_timeline(user) != lane->timeline &&
         !(*out = details_add_use(lane, root, member_timeline(user)))))
        return FAIL_NO_HOST_MEMORY("the record of a buffer's use");
    return GPUMEM_OK;
}

/* A wait within a graph does nothing for the stream's work after the capture. */
gpumem_status buffer_use(range *buffer, gpumem_stream *stream, bool order)
{
    range *root = buffer_root(buffer);
    lane *lane = root->lane;
    timeline *user = stream_timeline(stream);
    bool in_arena = timeline_is_frozen(user);
    if ((user == lane->timeline && !in_arena) || root->state == RANGE_EMPTY)
        return GPUMEM_OK;

    member *held = arena_hold(stream);
    use *record;
    spin_acquire(&lane->lock);
    gpumem_status status = buffer_add_use(root, held, &record);
    bool ordered = !record || record->ordered;
    uint64_t previous_tenant = root->tag;
    spin_release(&lane->lock);
    arena_drop(held);
    if (!status && UNLIKELY(stream->device->recorder))
        recorder_note_use(root, stream);
    if (status || ordered || !order || buffer_is_visible(root))
        return status;

    status = timeline_follow(user, lane->timeline, previous_tenant);
    if (!status && !in_arena) {
        spin_acquire(&lane->lock);
        record->ordered = true;
        spin_release(&lane->lock);
    }
    return status;
}

gpumem_status gpumem_buffer_use(gpumem_buffer *buffer, gpumem_stream *stream)
{
    if (!buffer || !stream)
        return FAIL_NULL(buffer ? "stream" : "buffer");
    gpumem_status status = buffer_check_device(buffer, stream);
    if (!status)
        status = buffer_use(buffer, stream, true);
    timeline_attend(stream_timeline(stream));
    return status;
}

gpumem_status gpumem_buffer_record_use(gpumem_buffer *buffer, gpumem_stream *stream)
{
    if (!buffer || !stream)
        return FAIL_NULL(buffer ? "stream" : "buffer");
    gpumem_status status = buffer_check_device(buffer, stream);
    timeline_attend(stream_timeline(stream));
    return status ? status : buffer_use(buffer, stream, false);
}

gpumem_status buffer_make_homeless(gpumem_device *device, range **out)
{
    range *empty = calloc(1, sizeof *empty);
    if (!empty)
        return FAIL_NO_HOST_MEMORY("a buffer's record");
    lane_make_buffer(&device->manager.pools[GPUMEM_KIND_STORAGE].common, empty, RANGE_EMPTY, 0);
    device_hold(device);
    *out = empty;
    return GPUMEM_OK;
}

gpumem_status gpumem_buffer_slice(gpumem_buffer *buffer, uint64_t offset, uint64_t size,
                                  gpumem_buffer **out)
{
    if (out)
        *out = NULL;
    if (!buffer || !out)
        return FAIL_NULL(buffer ? "out" : "buffer");
    gpumem_status status = buffer_check_range(buffer, offset, size, "the slice");
    if (status || (status = health_check_process(buffer->lane->health)))
        return status;
    range *root = buffer_root(buffer);
    if (root->state == RANGE_EMPTY) {
        *out = root;
    } else {
        spin_acquire(&root->lane->lock);
        status = lane_make_slice(root->lane, root, buffer->address + offset, size, out);
        spin_release(&root->lane->lock);
    }
    if (!status)
        gpumem_buffer_retain(root);
    return status;
}

uint64_t gpumem_buffer_size(const gpumem_buffer *buffer)
{
    return buffer ? buffer->size : 0;
}

uint64_t gpumem_buffer_address(const gpumem_buffer *buffer)
{
    if (!buffer || buffer_check_alive(buffer) || !buffer_has_address(buffer))
        return 0;
    buffer_expose(buffer);
    return buffer->address;
}

gpumem_status gpumem_buffer_native(const gpumem_buffer *buffer, uint64_t *handle, uint64_t *offset)
{
    if (!buffer || !handle || !offset)
        return FAIL_NULL(!buffer ? "buffer" : handle ? "offset" : "handle");
    gpumem_status status = buffer_check_alive(buffer);
    if (status)
        return status;
    buffer_expose(buffer);
    bool empty = buffer->state == RANGE_EMPTY;
    *handle = empty ? 0 : buffer_block(buffer)->native.handle;
    *offset = empty ? 0 : buffer_offset(buffer);
    return GPUMEM_OK;
}

gpumem_kind gpumem_buffer_kind(const gpumem_buffer *buffer)
{
    return buffer ? buffer->lane->pool->kind : GPUMEM_KIND_STORAGE;
}

uint64_t gpumem_buffer_alignment(const gpumem_buffer *buffer)
{
    return buffer ? (uint64_t)1 << __builtin_ctzll(buffer->address | LARGEST_ALIGNMENT) : 0;
}

gpumem_device *gpumem_buffer_device(const gpumem_buffer *buffer)
{
    return buffer ? device_of(buffer->lane) : NULL;
}

int gpumem_buffer_is_unique(const gpumem_buffer *buffer)
{
    return buffer && atomic_load(&buffer->references) == 1 &&
           (buffer->state != RANGE_SLICE || atomic_load(&buffer->parent->references) == 1);
}
