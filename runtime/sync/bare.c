/* Signalling a bare stream, which is safe only within a call that was given it. */
#include "sync/internal.h"

/* The default stream takes no signal while that could spoil another stream's capture. */
uint64_t timeline_signal_bare(timeline *bare, void *native)
{
    const gpumem_queues *queues = bare->queues;
    HOLD_LOCK(&bare->signal_lock);
    if (!bare->has_queue && queues->wrap(bare->set->device, native, &bare->queue))
        return 0;
    bare->has_queue = true;
    bool is_default = timeline_is_default_stream(bare);
    if (is_default && (atomic_load(&bare->set->frozen_count) || timeline_asks_capturing(bare)))
        return 0;
    if (is_default && queues->attend)
        queues->attend(bare->queue);
    /* The count is cleared first, so that it keeps every release that the signal misses. */
    atomic_store(&bare->unsignalled_bytes, 0);
    uint64_t value = atomic_fetch_add(&bare->next, 1);
    return timeline_send_signal(bare, value) ? 0 : value;
}

bool timeline_note_release(timeline *user, uint64_t bytes)
{
    if (user->source != OF_BARE_STREAM)
        return user->source == OF_WHOLE_DEVICE;
    atomic_fetch_add(&user->unsignalled_bytes, bytes);
    return atomic_load(&user->is_orphaned);
}

bool timeline_owes_signal(timeline *bare)
{
    return atomic_load(&bare->unsignalled_bytes);
}

uint64_t timeline_set_orphaned(timeline *bare, bool is_orphaned)
{
    atomic_store(&bare->is_orphaned, is_orphaned);
    return atomic_load(&bare->unsignalled_bytes);
}
