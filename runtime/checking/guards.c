/* The checking mode's guard bytes around a buffer, and the poison within it. */
#include "checking/guards.h"

#include "base/error.h"
#include "objects/mapping.h"
#include "pool/details.h"
#include "pool/obstacle.h"

#include <inttypes.h>
#include <string.h>

/* A front guard costs a whole alignment. */
#define LARGEST_GUARDED_ALIGNMENT (64 * KIB)
/* Work that takes longer may be waiting for the very thread that releases. */
#define PATIENCE_NS UINT64_C(2000000000)

enum {
    GUARD_BYTES = INSPECTED_BYTES,
    FRESH = 0xFF, /* a NaN in every common floating-point format */
    FREED = 0xFE,
    GUARD = 0xFD
};

/* A graph would repeat the fills at each launch, so an arena's buffers have none. A dedicated
 * buffer starts where its block does. */
void guards_plan(const lane *lane, request *request)
{
    const pool *pool = lane->pool;
    request->checked = true;
    uint64_t lead = request->dedicated || request->alignment > LARGEST_GUARDED_ALIGNMENT
                        ? 0
                        : most(request->alignment, GUARD_BYTES);
    uint64_t extent = round_up(lead + request->size + GUARD_BYTES, lane->alignment);
    if (lane->member->origin ||
        extent > (request->dedicated ? pool->largest_block : pool->largest_allocation))
        return;
    request->guarded = true;
    request->lead = lead;
    request->extent = extent;
}

/* Offsets are from the buffer's start, and those in front of it wrap. */
static uint64_t front_offset(void)
{
    return -(uint64_t)GUARD_BYTES;
}

static char *host_place(void *start, uint64_t offset)
{
    return (char *)start + (ptrdiff_t)offset;
}

static gpumem_status paint_visible(range *buffer, uint64_t offset, uint8_t byte, uint64_t size)
{
    void *start;
    gpumem_status status = mapping_open(buffer, &start);
    if (status)
        return status;
    memset(host_place(start, offset), byte, (size_t)size);
    status = mapping_flush(buffer, offset, size);
    mapping_close(buffer);
    return status;
}

static gpumem_status paint_new(range *buffer, uint64_t offset, uint8_t byte, uint64_t size)
{
    if (buffer_is_visible(buffer))
        return paint_visible(buffer, offset, byte, size);
    timeline *home = buffer->lane->timeline;
    if (home->covers_device)
        return inspector_fill(&device_of(buffer->lane)->checker->inspector,
                              &buffer_block(buffer)->native, buffer_offset(buffer) + offset, byte,
                              size);
    return health_note(home->health,
                       home->queues->fill(home->queue, &buffer_block(buffer)->native,
                                          buffer_offset(buffer) + offset, byte, size));
}

static gpumem_status paint_all(range *buffer, const request *request)
{
    gpumem_status status = paint_new(buffer, 0, FRESH, buffer->size);
    if (!status)
        status = paint_new(buffer, buffer->size, GUARD, GUARD_BYTES);
    if (!status && request->lead)
        status = paint_new(buffer, front_offset(), GUARD, GUARD_BYTES);
    buffer->details->has_rear_guard = !status;
    buffer->details->has_front_guard = !status && request->lead;
    return status;
}

/* A stream that has outlasted the patience is not waited for again until it has caught up. */
static gpumem_status await(timeline *timeline)
{
    uint64_t stalled_at = atomic_load(&timeline->stalled_at);
    if (!timeline_probe(timeline, stalled_at))
        return GPUMEM_ERROR_BAD_STATE;
    uint64_t value = timeline_now(timeline);
    gpumem_status status = timeline_wait(timeline, value, PATIENCE_NS);
    if (status == GPUMEM_ERROR_TIMEOUT)
        atomic_store(&timeline->stalled_at, value);
    return status;
}

/* Storage goes without guards where their fills could spoil a capture. The lock keeps an arena from
 * being entered between the look and the fills. Nothing is queued on a bare stream, so there the
 * host waits for the memory's last tenant, and the inspector fills. */
gpumem_status guards_set(range *buffer, const request *request)
{
    if (!request->guarded)
        return GPUMEM_OK;
    if (buffer_is_visible(buffer))
        return paint_all(buffer, request);
    timeline *home = buffer->lane->timeline;
    if (home->covers_device)
        return await(home) ? GPUMEM_OK : paint_all(buffer, request);
    pthread_mutex_lock(&home->signal_lock);
    gpumem_status status = obstacle_find(home) ? GPUMEM_OK : paint_all(buffer, request);
    pthread_mutex_unlock(&home->signal_lock);
    return status;
}

static gpumem_status await_work(const range *buffer)
{
    gpumem_status status = await(buffer->lane->timeline);
    for (const use *each = buffer->details->uses; each && !status; each = each->next)
        status = await(each->timeline);
    return status;
}

static gpumem_status read_guard(range *buffer, uint64_t offset, uint8_t out[GUARD_BYTES])
{
    if (!buffer_is_visible(buffer))
        return inspector_read(&device_of(buffer->lane)->checker->inspector, out,
                              &buffer_block(buffer)->native, buffer_offset(buffer) + offset);
    void *start;
    gpumem_status status = mapping_open(buffer, &start);
    if (status)
        return status;
    if (!(status = mapping_invalidate(buffer, offset, GUARD_BYTES)))
        memcpy(out, host_place(start, offset), GUARD_BYTES);
    mapping_close(buffer);
    return status;
}

static void name_of(const range *buffer, char name[NAME_SIZE])
{
    char tag[TAG_LIMIT + 1];
    details_get_text(buffer->details, tag);
    checker_name(name, buffer->lane->pool->kind, tag, buffer->size);
}

static gpumem_status check_guard(range *buffer, bool front)
{
    uint64_t offset = front ? front_offset() : buffer->size;
    uint8_t seen[GUARD_BYTES];
    gpumem_status status = read_guard(buffer, offset, seen);
    if (status)
        return status;
    size_t changed = 0;
    size_t first = 0;
    for (size_t i = GUARD_BYTES; i--;) {
        changed += seen[i] != GUARD;
        first = seen[i] != GUARD ? i : first;
    }
    if (!changed)
        return GPUMEM_OK;
    char name[NAME_SIZE];
    name_of(buffer, name);
    (void)checker_find(device_of(buffer->lane),
                       FAIL(GPUMEM_ERROR_OUT_OF_BOUNDS,
                            "something wrote %s of %s at 0x%" PRIx64 ": %zu of the %d guard bytes "
                            "there have changed, the first at offset %" PRId64 " to 0x%02X",
                            front ? "before the start" : "past the end", name, buffer->address,
                            changed, GUARD_BYTES, (int64_t)(offset + first), seen[first]));
    return GPUMEM_OK;
}

static gpumem_status poison(range *buffer)
{
    if (buffer_is_visible(buffer))
        return paint_visible(buffer, 0, FREED, buffer->size);
    return inspector_fill(&device_of(buffer->lane)->checker->inspector,
                          &buffer_block(buffer)->native, buffer_offset(buffer), FREED,
                          buffer->size);
}

/* Poison that is still queued must not land on the next tenant. */
static void keep_for_inspector(range *buffer)
{
    inspector *inspector = &device_of(buffer->lane)->checker->inspector;
    if (inspector_catch_up(inspector))
        return;
    spin_acquire(&buffer->lane->lock);
    (void)details_add_use(buffer->lane, buffer, &inspector->timeline);
    spin_release(&buffer->lane->lock);
}

/* BAD_STATE means that the buffer's work cannot be waited for, as in a graph. */
void guards_check(range *buffer)
{
    const details *details = buffer->details;
    if (!details->has_rear_guard || health_is_lost(buffer->lane->health))
        return;
    saved_error saved;
    error_save(&saved);
    gpumem_status status = await_work(buffer);
    if (!status && details->has_front_guard)
        status = check_guard(buffer, true);
    if (!status && !(status = check_guard(buffer, false)))
        status = poison(buffer);
    if (status && status != GPUMEM_ERROR_BAD_STATE) {
        char name[NAME_SIZE];
        name_of(buffer, name);
        checker_say(device_of(buffer->lane), GPUMEM_LOG_WARNING, "%s was released unchecked: %s",
                    name, gpumem_last_error());
        keep_for_inspector(buffer);
    }
    error_restore(&saved);
}
