/* Memory that no pool recycles: dedicated blocks and imports.
 *
 * A collection frees what has finished, and lists the imports' callbacks as due. Any thread then
 * takes them from that list one at a time, so a callback that blocks holds up no other. */
#include "pool/foreign.h"

#include "base/error.h"
#include "pool/details.h"
#include "pool/pending.h"

enum {
    FEW = 64
};

/* Numbers the batches of callbacks as they fall due, on all devices. */
static _Atomic uint64_t batches;

/* Inside a callback: the last batch that was due when it began. Its own calls leave those to the
 * call that it runs in, or a long list of callbacks that sync would nest as deep as it is long. */
static _Thread_local uint64_t enclosing_batch;

static _Thread_local bool postponed;
static _Thread_local bool passed_over; /* callbacks were due while they were postponed */

gpumem_status foreign_dedicate(lane *lane, const request *request, range **out)
{
    pool *pool = lane->pool;
    block *own = NULL;
    uint64_t span = request_span(lane, request);
    uint64_t size = block_size_within_limit(pool, block_size_for(pool, span), span);
    gpumem_status status = block_allocate(pool, BLOCK_DEDICATED, size, &own);
    if (status)
        return status;
    spin_acquire(&lane->lock);
    if (stock_ensure(&lane->stock, CELLS_FOR_A_BUFFER))
        own->first =
            lane_make_proxy(lane, request, NULL, own->id, own->native.address, own->native.size);
    spin_release(&lane->lock);
    *out = own->first;
    if (*out)
        return GPUMEM_OK;
    block_free_all(pool, own);
    return FAIL_NO_HOST_MEMORY("a buffer's record");
}

gpumem_status foreign_import(lane *lane, uint64_t handle, uint64_t offset, uint64_t size,
                             void (*release)(void *), void *context, range **out)
{
    pool *pool = lane->pool;
    block *borrowed = NULL;
    foreign_collect(pool->manager, COLLECT_IF_CHEAP);
    pthread_mutex_lock(&pool->manager->lock);
    gpumem_status status = block_import(pool, handle, offset + size, &borrowed);
    if (!status && (status = lane_make_handle(lane, RANGE_PROXY, size, out)))
        block_free_all(pool, borrowed);
    if (!status) {
        range *proxy = *out;
        proxy->address = borrowed->native.address + offset;
        proxy->block = borrowed->id & BLOCK_ID_MASK;
        proxy->tag = timeline_now(lane->timeline); /* its owner's work so far is the last tenant */
        proxy->details->release = release;
        proxy->details->context = context;
    }
    pthread_mutex_unlock(&pool->manager->lock);
    return status;
}

/* Holds the lane's lock. */
static bool is_finished(lane *lane, const range *buffer)
{
    return !lane->is_private && !lane->lacks_gate &&
           timeline_reached(lane->timeline, buffer->tag) && uses_are_over(buffer->details);
}

bool foreign_any_finished(pool *pool)
{
    bool any = false;
    for (lane *lane = pool_first_lane(pool); lane && !any; lane = pool_next_lane(lane)) {
        spin_acquire(&lane->lock);
        for (const range *buffer = lane->foreign.first; buffer && !any; buffer = buffer->chain)
            any = is_finished(lane, buffer);
        spin_release(&lane->lock);
    }
    return any;
}

/* Moves the lane's finished buffers to `finished`, with their blocks and callbacks alone. */
static void take_finished(lane *lane, bool imports_only, range_queue *finished)
{
    range *kept = NULL;
    spin_acquire(&lane->lock);
    for (range *buffer = lane->foreign.first; buffer;
         buffer = kept ? kept->chain : lane->foreign.first) {
        if ((!imports_only || buffer->details->imported) && is_finished(lane, buffer)) {
            details_clear(lane, buffer->details);
            block_of(lane->pool, buffer)->first = NULL;
            queue_append(finished, queue_remove(&lane->foreign, kept));
        } else {
            kept = buffer;
        }
    }
    spin_release(&lane->lock);
}

static void discard(manager *manager, stock *spent, range *buffer)
{
    atomic_fetch_sub(&manager->foreign_count, 1);
    stock_put(spent, buffer->details);
    stock_put(spent, buffer);
}

/* Holds the manager's lock, and releases it while the driver works. */
static void finish(pool *pool, range_queue *finished)
{
    manager *manager = pool->manager;
    block *blocks = NULL;
    for (const range *buffer = finished->first; buffer; buffer = buffer->chain) {
        block *own = block_of(pool, buffer);
        own->next = blocks;
        blocks = own;
    }
    manager->collectors++;
    block_free_all(pool, blocks);
    if (--manager->collectors == 0)
        pthread_cond_broadcast(&manager->collected);

    stock spent = {.depot = &pool->depot};
    uint64_t batch = atomic_fetch_add(&batches, 1) + 1;
    range **link = &manager->callbacks_due;
    while (finished->first) {
        range *buffer = queue_remove(finished, NULL);
        if (buffer->details->imported && buffer->details->release) {
            buffer->tag = batch;
            buffer->chain = *link;
            *link = buffer;
            link = &buffer->chain;
        } else {
            discard(manager, &spent, buffer);
        }
    }
    stock_return(&spent, SIZE_MAX);
}

/* Holds the manager's lock, and releases it for each callback. False if none ran. */
static bool run_callbacks(manager *manager)
{
    if (postponed) {
        passed_over = passed_over || manager->callbacks_due;
        return false;
    }
    uint64_t outer_batch = enclosing_batch;
    stock spent = {.depot = &manager->pools[GPUMEM_KIND_STORAGE].depot};
    bool any = false;
    while (manager->callbacks_due && manager->callbacks_due->tag > outer_batch) {
        range *buffer = manager->callbacks_due;
        manager->callbacks_due = buffer->chain;
        enclosing_batch = atomic_load(&batches);
        pthread_mutex_unlock(&manager->lock);
        saved_error saved;
        error_save(&saved);
        buffer->details->release(buffer->details->context);
        error_restore(&saved);
        pthread_mutex_lock(&manager->lock);
        discard(manager, &spent, buffer);
        any = true;
    }
    enclosing_batch = outer_batch;
    if (any)
        stock_return(&spent, SIZE_MAX);
    return any;
}

void foreign_collect(manager *manager, collection how)
{
    size_t count = atomic_load(&manager->foreign_count);
    size_t left = atomic_load(&manager->foreign_left);
    if (!count || (how == COLLECT_IF_CHEAP && left > FEW && count < left + left / 4))
        return;
    if (how != COLLECT_IMPORTS)
        pthread_mutex_lock(&manager->lock);
    else if (pthread_mutex_trylock(&manager->lock) != 0)
        return;
    for (member *each = manager->members; each; each = each->next)
        for (int kind = 0; kind < KIND_COUNT; kind++)
            pending_want_queue(&each->lanes[kind], &each->lanes[kind].foreign, true);
    pending_probe(manager);

    for (int kind = 0; kind < KIND_COUNT; kind++) {
        pool *pool = &manager->pools[kind];
        range_queue finished = {0};
        for (lane *lane = pool_first_lane(pool); lane; lane = pool_next_lane(lane))
            take_finished(lane, how == COLLECT_IMPORTS, &finished);
        if (finished.first)
            finish(pool, &finished);
    }
    while (how == COLLECT_THOROUGHLY && manager->collectors)
        pthread_cond_wait(&manager->collected, &manager->lock);
    run_callbacks(manager);
    /* Dedicated buffers that were passed over may have finished, so they must not count as left. */
    left = how == COLLECT_IMPORTS ? left : SIZE_MAX;
    atomic_store(&manager->foreign_left, least(left, atomic_load(&manager->foreign_count)));
    pthread_mutex_unlock(&manager->lock);
}

void foreign_postpone_callbacks(void)
{
    postponed = true;
}

bool foreign_callbacks_are_postponed(void)
{
    return postponed;
}

bool foreign_resume_callbacks(manager *manager)
{
    postponed = false;
    if (!passed_over)
        return false;
    passed_over = false;
    pthread_mutex_lock(&manager->lock);
    bool any = run_callbacks(manager);
    pthread_mutex_unlock(&manager->lock);
    return any;
}
