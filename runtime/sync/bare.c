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
    uint64_t value = atomic_fetch_add(&bare->next, 1);
    return timeline_send_signal(bare, value) ? 0 : value;
}

void timeline_drop_queue(timeline *bare)
{
    KEEP_ERROR();
    (void)timeline_poll(bare);
    HOLD_LOCK(&bare->signal_lock);
    if (!bare->has_queue || !timeline_reached(bare, atomic_load(&bare->signalled)))
        return;
    timeline_await_queue_users(bare);
    timeline_retire(bare);
    bare->queues->destroy(bare->queue);
    bare->queue = NULL;
    bare->has_queue = false;
}

void timeline_note_release(timeline *user, uint64_t bytes)
{
    if (user->source != OF_BARE_STREAM)
        return;
    uint64_t completed = timeline_completed(user->stand_in);
    if (atomic_exchange(&user->reliance.unsignalled_since, completed) != completed)
        atomic_store(&user->reliance.unsignalled_bytes, 0);
    atomic_fetch_add(&user->reliance.unsignalled_bytes, bytes);
}

bool timeline_take_unsignalled(timeline *bare, uint64_t *bytes)
{
    uint64_t noted = atomic_exchange(&bare->reliance.unsignalled_bytes, 0);
    *bytes = bare->reliance.unsignalled_since == timeline_completed(bare->stand_in) ? noted : 0;
    return noted;
}
