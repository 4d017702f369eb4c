/* What a pool holds, in the public API's terms. */
#include "pool/snapshot.h"

#include "base/error.h"
#include "pool/details.h"
#include "pool/page.h"

#include <stdlib.h>
#include <string.h>

/* Holds the manager's lock, after a sample. */
static gpumem_stats stats_of(pool *pool)
{
    uint64_t peak_live = pool->peak_is_counted
                             ? most(atomic_load(&pool->counted_peak), pool->live_bytes)
                             : most(atomic_load(&pool->peak.bytes), pool->peak_live);
    return (gpumem_stats){.struct_size = sizeof(gpumem_stats),
                          .live_count = pool->live_count,
                          .live_bytes = pool->live_bytes,
                          .padding_bytes = pool->padded_bytes - pool->live_bytes,
                          .reserved_bytes = pool_reserved(pool),
                          .peak_live_bytes = peak_live,
                          .peak_reserved_bytes = pool->peak_reserved,
                          .miss_count = pool->misses,
                          .driver_call_count = pool->driver_calls,
                          .address_bytes = pool->address_bytes,
                          .host_bytes = depot_bytes(&pool->depot)};
}

void snapshot_stats(pool *pool, gpumem_stats *out)
{
    pthread_mutex_lock(&pool->manager->lock);
    pool_sample(pool);
    *out = stats_of(pool);
    pthread_mutex_unlock(&pool->manager->lock);
}

void snapshot_info(pool *pool, gpumem_pool_info *out)
{
    pthread_mutex_lock(&pool->manager->lock);
    *out = (gpumem_pool_info){.struct_size = sizeof *out,
                              .kind = pool->kind,
                              .heap = heap_name(pool->heap),
                              .alignment = pool->alignment,
                              .max_allocation = pool->largest_allocation,
                              .capacity_bytes = pool->capacity,
                              .budget_bytes = pool->budget};
    pthread_mutex_unlock(&pool->manager->lock);
}

typedef struct entry {
    bool is_block;
    union {
        gpumem_block_info block;
        gpumem_range_info range;
    };
} entry;

/* The pool is walked twice under its locks: to count, with no arrays, and to copy. */
typedef struct copy {
    entry *entries;
    size_t count;
    char *text;
    size_t text_size;
} copy;

static void add_entry(copy *copy, entry added)
{
    if (copy->entries)
        copy->entries[copy->count] = added;
    copy->count++;
}

static void add_range(copy *copy, const lane *owner, gpumem_range_info info, const details *details)
{
    char text[TAG_LIMIT + 1];
    size_t length = details_get_text(details, text);
    info.struct_size = sizeof info;
    info.stream = owner && owner->member ? owner->member->number : 0;
    info.tag = "";
    if (length && copy->text)
        info.tag = memcpy(copy->text + copy->text_size, text, length + 1);
    copy->text_size += length ? length + 1 : 0;
    add_entry(copy, (entry){.range = info});
}

static gpumem_range_state state_of_buffer(const range *buffer)
{
    bool released =
        buffer->state == RANGE_DEFERRED || (buffer->details && buffer->details->released);
    return released ? GPUMEM_RANGE_PENDING : GPUMEM_RANGE_LIVE;
}

static gpumem_range_state state_of(const lane *owner, const range *listed)
{
    if (listed->state != RANGE_FREE)
        return state_of_buffer(listed);
    return owner->is_private || (listed->tag && !timeline_reached(owner->timeline, listed->tag))
               ? GPUMEM_RANGE_PENDING
               : GPUMEM_RANGE_FREE;
}

static void add_block(copy *copy, const block *block)
{
    gpumem_block_info info = {.struct_size = sizeof info,
                              .handle = block->native.handle,
                              .address = block->native.address,
                              .size = block->native.size,
                              .reserved_bytes = block->role == BLOCK_HOME ? 0 : block->native.size};
    for (size_t i = 0; i < block->page_count; i++)
        info.reserved_bytes += block->pages[i]->native.size;
    add_entry(copy, (entry){.is_block = true, .block = info});

    const range *first = block->first;
    if (block->role == BLOCK_DEDICATED) {
        add_range(copy, first->state == RANGE_DEFERRED ? NULL : first->lane,
                  (gpumem_range_info){.size = info.size, .state = state_of_buffer(first)},
                  first->details);
        return;
    }
    const lane *owner = NULL;
    for (const range *each = first; each; each = each->next) {
        if (each->state == RANGE_HEAD)
            owner = each->owner->lane;
        else if (owner && each->state != RANGE_TAIL && each->state != RANGE_GAP)
            add_range(copy, owner,
                      (gpumem_range_info){.offset = each->address - info.address,
                                          .size = range_extent(each),
                                          .state = state_of(owner, each)},
                      each->state == RANGE_FREE ? NULL : each->details);
    }
}

/* Views, imports and blocks that are in the driver's hands have no ranges. */
static void add_blocks(copy *copy, const pool *pool)
{
    for (unsigned id = 0; id < pool->blocks.end; id++) {
        const block *each = block_table_get(&pool->blocks, id);
        if (each && each->first)
            add_block(copy, each);
    }
}

gpumem_status snapshot_visit(pool *pool, const gpumem_visitor *visitor)
{
    gpumem_pool_info info;
    snapshot_info(pool, &info);
    bool wants_blocks = visitor->block || visitor->range;
    copy counted = {0};

    pthread_mutex_lock(&pool->manager->lock);
    pool_lock_lanes(pool);
    /* A sample steers later choices, so a walk that needs none leaves the pool as it was. */
    if (visitor->pool)
        pool_sample_locked(pool);
    gpumem_stats stats = stats_of(pool);
    if (wants_blocks)
        add_blocks(&counted, pool);
    copy copy = {.entries = malloc((counted.count + 1) * sizeof(entry)),
                 .text = malloc(counted.text_size + 1)};
    bool copied = copy.entries && copy.text;
    if (copied && wants_blocks)
        add_blocks(&copy, pool);
    pool_unlock_lanes(pool);
    pthread_mutex_unlock(&pool->manager->lock);

    if (copied && visitor->pool)
        visitor->pool(visitor->context, &info, &stats);
    for (size_t i = 0; i < copy.count; i++) {
        const entry *each = &copy.entries[i];
        if (each->is_block && visitor->block)
            visitor->block(visitor->context, &each->block);
        else if (!each->is_block && visitor->range)
            visitor->range(visitor->context, &each->range);
    }
    free(copy.entries);
    free(copy.text);
    return copied ? GPUMEM_OK : FAIL_NO_HOST_MEMORY("a snapshot of the pool");
}
