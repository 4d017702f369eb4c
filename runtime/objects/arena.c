/* Arenas: the memory that a captured graph points into. */
#include "objects/arena.h"

#include "base/error.h"
#include "objects/counted.h"
#include "objects/process.h"
#include "pool/annex.h"

#include <gpumem/arena.h>
#include <gpumem/stream.h>

#include <stdlib.h>

/* Its annexes are on the manager's list. */
struct gpumem_arena {
    gpumem_device *device;
    atomic_size_t references;
};

gpumem_status gpumem_arena_create(gpumem_device *device, gpumem_arena **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return FAIL_NULL(device ? "out" : "device");
    gpumem_status status = health_check(&device->manager.health);
    if (status)
        return status;
    gpumem_arena *arena = malloc(sizeof *arena);
    if (!arena)
        return FAIL_NO_HOST_MEMORY("an arena");
    arena->device = device_hold(device);
    atomic_init(&arena->references, 1);
    *out = arena;
    return GPUMEM_OK;
}

gpumem_arena *gpumem_arena_retain(gpumem_arena *arena)
{
    if (arena)
        atomic_fetch_add(&arena->references, 1);
    return arena;
}

/* The arena's annex of `stream`, or with NULL of any. Holds the manager's lock. */
static member *find_annex(const gpumem_arena *arena, const gpumem_stream *stream)
{
    for (member *each = arena->device->manager.members; each; each = each->next)
        if (each->lanes[0].is_private && annex_arena(each) == arena &&
            (!stream || each->origin == &stream->member))
            return each;
    return NULL;
}

static gpumem_status check_pair(gpumem_arena *arena, gpumem_stream *stream, const char *caller)
{
    if (!arena || !stream)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%s: %s is NULL", caller,
                    arena ? "stream" : "arena");
    if (stream->device != arena->device)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT,
                    "%s: the stream and the arena are on different devices", caller);
    return health_check_process(&arena->device->manager.health);
}

/* Holds the manager's lock. */
static gpumem_status find_or_add_annex(gpumem_arena *arena, gpumem_stream *stream, member **out)
{
    if ((*out = find_annex(arena, stream)))
        return GPUMEM_OK;
    if (!(*out = annex_create(&arena->device->manager, &stream->member, arena)))
        return FAIL_NO_HOST_MEMORY("an arena's lanes");
    device_hold(arena->device);
    return GPUMEM_OK;
}

/* Holds the manager's lock. */
static gpumem_status enter(gpumem_arena *arena, gpumem_stream *stream)
{
    manager *manager = &arena->device->manager;
    if (stream->annex)
        return FAIL(GPUMEM_ERROR_BAD_STATE,
                    "the stream is in %s arena already; call gpumem_arena_leave first",
                    annex_arena(stream->annex) == arena ? "this" : "another");
    member *annex = NULL;
    gpumem_status status = find_or_add_annex(arena, stream, &annex);
    if (status)
        return status;
    annex_enter(manager, annex);
    gpumem_stream_retain(stream)->annex = annex;
    return GPUMEM_OK;
}

gpumem_status gpumem_arena_enter(gpumem_arena *arena, gpumem_stream *stream)
{
    gpumem_status status = check_pair(arena, stream, __func__);
    if (status)
        return status;
    manager *manager = &arena->device->manager;
    if ((status = health_check(&manager->health)))
        return status;
    pthread_mutex_lock(&manager->lock);
    status = enter(arena, stream);
    pthread_mutex_unlock(&manager->lock);
    return status;
}

/* Holds the manager's lock. If the stream was in the arena, the caller has it to release. */
static bool leave(gpumem_arena *arena, gpumem_stream *stream)
{
    if (!stream->annex || annex_arena(stream->annex) != arena)
        return false;
    annex_leave(&arena->device->manager, stream->annex);
    stream->annex = NULL;
    return true;
}

gpumem_status gpumem_arena_leave(gpumem_arena *arena, gpumem_stream *stream)
{
    gpumem_status status = check_pair(arena, stream, __func__);
    if (status)
        return status;
    pthread_mutex_lock(&arena->device->manager.lock);
    bool left = leave(arena, stream);
    pthread_mutex_unlock(&arena->device->manager.lock);
    if (!left)
        return FAIL(GPUMEM_ERROR_BAD_STATE, "the stream cannot leave an arena that it is not in");
    gpumem_stream_release(stream);
    return GPUMEM_OK;
}

static bool dissolve_an_annex(gpumem_arena *arena)
{
    gpumem_device *device = arena->device;
    pthread_mutex_lock(&device->manager.lock);
    member *annex = find_annex(arena, NULL);
    gpumem_stream *stream = annex ? (gpumem_stream *)annex->origin : NULL;
    bool left = annex && leave(arena, stream);
    if (annex)
        annex_dissolve(annex);
    pthread_mutex_unlock(&device->manager.lock);
    if (left)
        gpumem_stream_release(stream);
    if (annex)
        stream_drop_hold(device, annex);
    return annex;
}

void gpumem_arena_release(gpumem_arena *arena)
{
    DELAY_EXIT(arena);
    if (!arena || atomic_fetch_sub(&arena->references, 1) != 1 ||
        health_is_cut_off(&arena->device->manager.health))
        return;
    saved_error saved;
    error_save(&saved);
    while (dissolve_an_annex(arena))
        continue;
    device_release_without_waiting(arena->device);
    free(arena);
    error_restore(&saved);
}

member *arena_hold_entered(gpumem_stream *stream)
{
    pthread_mutex_lock(&stream->device->manager.lock);
    member *annex = stream->annex;
    bool held = annex && count_up_unless_zero(&annex_arena(annex)->references);
    pthread_mutex_unlock(&stream->device->manager.lock);
    return held ? annex : &stream->member;
}

gpumem_status arena_hold_annex(gpumem_arena *arena, gpumem_stream *stream, member **out)
{
    gpumem_status status = check_pair(arena, stream, "gpumem_alloc_options.arena");
    if (status)
        return status;
    pthread_mutex_lock(&arena->device->manager.lock);
    status = find_or_add_annex(arena, stream, out);
    pthread_mutex_unlock(&arena->device->manager.lock);
    if (!status)
        gpumem_arena_retain(arena);
    return status;
}
