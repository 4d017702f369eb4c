/* What keeps a device open, and the ways from it to its pools and timelines. */
#include "pool/internal.h"

#include "base/process.h"

gpumem_pool *pool_default(const gpumem_device *device, gpumem_kind kind)
{
    return device->manager->kinds[kind].first;
}

gpumem_pool *pool_next(const gpumem_pool *pool)
{
    return pool->next;
}

gpumem_pool *pool_next_child(const gpumem_pool *parent, const gpumem_pool *after)
{
    return after ? after->sibling : parent->children;
}

timeline_set *device_timelines(gpumem_device *device)
{
    return &device->manager->timelines;
}

gpumem_status device_timeline(gpumem_device *device, timeline **out)
{
    if (device->driver.queues.create_device_queue || health_is_lost(device->health))
        return timelines_make_device(&device->manager->timelines, out);
    return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                "the %s backend cannot wait for all of a device's streams, which bare streams "
                "need; use gpumem_stream_create or gpumem_stream_wrap",
                device->driver.info.backend);
}

bool device_is_frozen(gpumem_device *device)
{
    return timelines_are_frozen(&device->manager->timelines);
}

gpumem_device *device_hold(gpumem_device *device)
{
    atomic_fetch_add(&device->manager->holds, 1);
    return device;
}

bool device_try_hold(gpumem_device *device)
{
    return count_up_unless_zero(&device->manager->holds);
}

/* Has each lane of a bare stream that has buffers hold the device until it has none. False if none
 * began to. */
static bool hold_for_bare_streams(gpumem_device *device)
{
    bool any = false;
    FOR_EACH (stream_state, state, &device->manager->bare_streams, link) {
        FOR_EACH_LANE_OF (each, state) {
            HOLD_LANE(each);
            if (lane_begin_holding_device(each))
                any = device_hold(device);
        }
    }
    return any;
}

/* A bare stream is never released, so its buffers hold the device only from the moment when nothing
 * else does. The lock keeps the device open while they are looked for. */
bool device_drop_is_last(gpumem_device *device)
{
    manager *manager = device->manager;
    for (size_t seen = atomic_load(&manager->holds); seen > 1;)
        if (atomic_compare_exchange_weak(&manager->holds, &seen, seen - 1))
            return false;
    HOLD_LOCK(&manager->lock);
    /* The first look keeps the count above 0, where an opener would miss the device. The second is
     * for an opener that came, allocated and went in between. */
    if (atomic_load(&manager->holds) == 1)
        hold_for_bare_streams(device);
    return atomic_fetch_sub(&manager->holds, 1) == 1 && !hold_for_bare_streams(device);
}

void device_drop(gpumem_device *device)
{
    DELAY_EXIT(device);
    if (!health_is_cut_off(device->health) && device_drop_is_last(device))
        device->close(device);
}
