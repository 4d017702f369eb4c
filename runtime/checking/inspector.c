/* Reads and fills storage for the checking mode, on a queue of its own. */
#include "checking/inspector.h"

#include <string.h>

static const pool *staging(const inspector *inspector)
{
    return &inspector->manager->pools[GPUMEM_KIND_STAGING];
}

void inspector_init(inspector *inspector, manager *manager)
{
    *inspector = (struct inspector){.manager = manager, .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* The next four hold the lock. */

static void stop(inspector *inspector)
{
    if (!inspector->started)
        return;
    timeline_close(&inspector->timeline, NULL);
    (void)timeline_finish(&inspector->timeline);
    atomic_store(&inspector->timeline.completed, UINT64_MAX);
    timeline_destroy(&inspector->timeline);
    staging(inspector)->controller->free(staging(inspector)->device, &inspector->window);
    inspector->started = false;
}

static gpumem_status start(inspector *inspector)
{
    if (inspector->started)
        return GPUMEM_OK;
    manager *manager = inspector->manager;
    const pool *pool = staging(inspector);
    const gpumem_queues *queues = &manager->driver->queues;
    inspector->window = (gpumem_block){.struct_size = sizeof inspector->window,
                                       .kind = pool->kind,
                                       .size = block_size_for(pool, INSPECTED_BYTES)};
    gpumem_status status = pool->controller->allocate(pool->device, &inspector->window);
    if (status)
        return status;
    void *queue = NULL;
    if ((status = queues->create(pool->device, &queue))) {
        pool->controller->free(pool->device, &inspector->window);
        return status;
    }
    timeline_init(&inspector->timeline, queues, queue, &manager->health, &manager->frozen_count);
    inspector->started = true;
    return GPUMEM_OK;
}

static gpumem_status finish(inspector *inspector)
{
    inspector->is_behind = !timeline_finish(&inspector->timeline);
    return inspector->is_behind ? GPUMEM_ERROR_DRIVER : health_check(inspector->timeline.health);
}

static gpumem_status read_window(inspector *inspector, uint8_t out[INSPECTED_BYTES])
{
    const pool *pool = staging(inspector);
    const gpumem_block *window = &inspector->window;
    void *host = NULL;
    gpumem_status status = pool->controller->map(pool->device, window, &host);
    if (status)
        return status;
    if (pool->properties->flags & GPUMEM_MEMORY_NONCOHERENT)
        status = pool->controller->invalidate(pool->device, window, 0, window->size);
    memcpy(out, host, INSPECTED_BYTES);
    if (pool->controller->unmap)
        pool->controller->unmap(pool->device, window);
    return status;
}

gpumem_status inspector_read(inspector *inspector, uint8_t out[INSPECTED_BYTES],
                             const gpumem_block *block, uint64_t offset)
{
    timeline *own = &inspector->timeline;
    pthread_mutex_lock(&inspector->lock);
    gpumem_status status = start(inspector);
    if (!status)
        status =
            own->queues->copy(own->queue, &inspector->window, 0, block, offset, INSPECTED_BYTES);
    if (!status && !(status = finish(inspector)))
        status = read_window(inspector, out);
    pthread_mutex_unlock(&inspector->lock);
    return health_note(&inspector->manager->health, status);
}

gpumem_status inspector_fill(inspector *inspector, const gpumem_block *block, uint64_t offset,
                             uint8_t byte, uint64_t size)
{
    timeline *own = &inspector->timeline;
    pthread_mutex_lock(&inspector->lock);
    gpumem_status status = start(inspector);
    if (!status && !(status = own->queues->fill(own->queue, block, offset, byte, size)))
        status = finish(inspector);
    pthread_mutex_unlock(&inspector->lock);
    return health_note(&inspector->manager->health, status);
}

bool inspector_catch_up(inspector *inspector)
{
    pthread_mutex_lock(&inspector->lock);
    bool idle = !inspector->is_behind || finish(inspector) != GPUMEM_ERROR_DRIVER;
    pthread_mutex_unlock(&inspector->lock);
    return idle;
}

void inspector_stop(inspector *inspector)
{
    pthread_mutex_lock(&inspector->lock);
    stop(inspector);
    pthread_mutex_unlock(&inspector->lock);
}

void inspector_rest(inspector *inspector)
{
    pthread_mutex_lock(&inspector->lock);
    if (inspector->is_behind)
        (void)finish(inspector);
    if (!inspector->is_behind && !atomic_load(&inspector->timeline.pins))
        stop(inspector);
    pthread_mutex_unlock(&inspector->lock);
}
