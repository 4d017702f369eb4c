/* Blocks: what a pool has from the driver, and the account of it. */
#include "pool/block.h"

#include "base/bytes_text.h"
#include "base/error.h"
#include "pool/manager.h"

#include <inttypes.h>
#include <stdlib.h>

static block **table_slot(const block_table *table, unsigned id)
{
    return &table->rows[id >> BLOCK_ROW_BITS][id % BLOCK_ROW_SIZE];
}

static bool table_add(block_table *table, block *added)
{
    unsigned id = table->first_vacant;
    while (id < table->end && *table_slot(table, id))
        id++;
    if (id > BLOCK_ID_MASK)
        return false;
    if (!table->rows && !(table->rows = calloc(BLOCK_ROW_SIZE, sizeof(block **))))
        return false;
    block ***row = &table->rows[id >> BLOCK_ROW_BITS];
    if (!*row && !(*row = calloc(BLOCK_ROW_SIZE, sizeof(block *))))
        return false;
    *table_slot(table, id) = added;
    added->id = id;
    table->first_vacant = id + 1;
    table->end = (unsigned)most(table->end, id + 1);
    return true;
}

void block_table_destroy(block_table *table)
{
    for (size_t i = 0; table->rows && i < BLOCK_ROW_SIZE; i++)
        free(table->rows[i]);
    free(table->rows);
}

static gpumem_status enlist(pool *pool, block_role role, uint64_t size, block **out)
{
    static const uint32_t flags[] = {[BLOCK_HOME] = GPUMEM_BLOCK_PAGED,
                                     [BLOCK_VIEW] = GPUMEM_BLOCK_PAGED,
                                     [BLOCK_DEDICATED] = GPUMEM_BLOCK_DEDICATED,
                                     [BLOCK_IMPORTED] = GPUMEM_BLOCK_IMPORTED};
    block *added = calloc(1, sizeof *added);
    if (!added || !table_add(&pool->blocks, added)) {
        free(added);
        return FAIL_NO_HOST_MEMORY("a block's record");
    }
    added->role = role;
    added->native = (gpumem_block){.struct_size = sizeof added->native,
                                   .kind = pool->kind,
                                   .flags = flags[role],
                                   .size = size};
    *out = added;
    return GPUMEM_OK;
}

static void delist(pool *pool, block *removed)
{
    *table_slot(&pool->blocks, removed->id) = NULL;
    pool->blocks.first_vacant = (unsigned)least(pool->blocks.first_vacant, removed->id);
    free(removed->pages);
    free(removed);
}

/* Drivers pack blocks that are smaller than their unit together. */
uint64_t block_size_for(const pool *pool, uint64_t size)
{
    uint64_t unit = pool->properties->block_unit;
    uint64_t rounded =
        round_up(size, size > unit / 2 ? most(unit, pool->alignment) : pool->alignment);
    return rounded > pool->largest_block ? round_up(size, pool->alignment) : rounded;
}

uint64_t block_size_within_limit(const pool *pool, uint64_t size, uint64_t needed)
{
    uint64_t room = round_down(excess(pool_limit(pool), pool->reserved), pool->alignment);
    return needed <= room ? least(size, room) : size;
}

uint64_t block_size_floor(const pool *pool)
{
    uint64_t limit = pool->most_blocks;
    if (pool->block_count < limit / 2 || pool->block_count >= limit)
        return 0;
    return excess(pool_limit(pool), pool->reserved) / (limit - pool->block_count);
}

gpumem_status block_charge(pool *pool, uint64_t bytes, uint64_t count)
{
    if (pool->reserved + bytes > pool_limit(pool)) {
        if (pool->budget < pool->capacity)
            return FAIL(GPUMEM_ERROR_OVER_BUDGET, "it would pass the budget of %s",
                        BYTES(pool->budget));
        return FAIL(GPUMEM_ERROR_OUT_OF_MEMORY, "there is only %s in all", BYTES(pool->capacity));
    }
    if (pool->block_count + count > pool->most_blocks)
        return FAIL(GPUMEM_ERROR_OUT_OF_MEMORY, "the driver allows only %" PRIu64 " allocations",
                    pool->most_blocks);
    pool->reserved += bytes;
    pool->block_count += count;
    return GPUMEM_OK;
}

void block_refund(pool *pool, uint64_t bytes, uint64_t count)
{
    pool->reserved -= bytes;
    pool->block_count -= count;
}

/* No request would ever fit a misaligned block, so the pool would grow without end. */
static gpumem_status make_usable(pool *pool, block *mapped)
{
    if (mapped->native.address % pool->alignment)
        return FAIL(GPUMEM_ERROR_PLUGIN,
                    "the plugin gave a block at 0x%" PRIx64 ", and its alignment and flush_atom "
                    "need a multiple of %" PRIu64,
                    mapped->native.address, pool->alignment);
    if (!pool->stays_mapped)
        return GPUMEM_OK;
    return pool->controller->map(pool->device, &mapped->native, &mapped->host);
}

static void unmap_from_host(pool *pool, block *mapped)
{
    if (mapped->host && pool->controller->unmap)
        pool->controller->unmap(pool->device, &mapped->native);
}

/* The kernel would kill the process rather than refuse, since locking memory touches it. */
static gpumem_status check_container(const pool *pool, uint64_t size)
{
    if (pool->kind == GPUMEM_KIND_STORAGE ||
        size <= cgroup_memory_room(&pool->manager->driver->container))
        return GPUMEM_OK;
    return FAIL(GPUMEM_ERROR_OUT_OF_MEMORY, "it would pass the container's memory limit");
}

static gpumem_status allocate_unlocked(pool *pool, block *added)
{
    uint64_t size = added->native.size;
    pool->requested += size;
    pool->blocks_with_driver++;
    pthread_mutex_unlock(&pool->manager->lock);
    gpumem_status status = check_container(pool, size);
    if (!status)
        status = pool->controller->allocate(pool->device, &added->native);
    if (!status && (status = make_usable(pool, added)))
        pool->controller->free(pool->device, &added->native);
    pthread_mutex_lock(&pool->manager->lock);
    pool->requested -= size;
    pool->blocks_with_driver--;
    pool->driver_calls++;
    return health_note(&pool->manager->health, status);
}

gpumem_status block_allocate(pool *pool, block_role role, uint64_t size, block **out)
{
    if (size > pool->largest_block)
        return FAIL(GPUMEM_ERROR_TOO_BIG, "the driver's largest allocation is %s",
                    BYTES(pool->largest_block));
    gpumem_status status = block_charge(pool, size, 1);
    if (status)
        return status;
    block *added = NULL;
    status = enlist(pool, role, size, &added);
    if (!status && (status = allocate_unlocked(pool, added)))
        delist(pool, added);
    if (status) {
        block_refund(pool, size, 1);
        return status;
    }
    pool->address_bytes += size;
    pool_note_reserved(pool);
    *out = added;
    return GPUMEM_OK;
}

gpumem_status block_reserve(pool *pool, block_role role, uint64_t size, block **out)
{
    block *added = NULL;
    gpumem_status status = enlist(pool, role, size, &added);
    if (status)
        return status;
    pool->driver_calls++;
    status = pool->paging->reserve(pool->device, &added->native);
    if (!status && (status = make_usable(pool, added)))
        pool->paging->unreserve(pool->device, &added->native);
    if (status) {
        delist(pool, added);
        return health_note(&pool->manager->health, status);
    }
    pool->address_bytes += size;
    *out = added;
    return GPUMEM_OK;
}

void block_unreserve(pool *pool, block *reserved)
{
    unmap_from_host(pool, reserved);
    pool->paging->unreserve(pool->device, &reserved->native);
    pool->driver_calls++;
    pool->address_bytes -= reserved->native.size;
    delist(pool, reserved);
}

gpumem_status block_import(pool *pool, uint64_t handle, uint64_t size, block **out)
{
    block *added = NULL;
    gpumem_status status = enlist(pool, BLOCK_IMPORTED, size, &added);
    if (status)
        return status;
    added->native.handle = handle;
    status = pool->controller->import(pool->device, &added->native);
    if (status) {
        delist(pool, added);
        return health_note(&pool->manager->health, status);
    }
    *out = added;
    return GPUMEM_OK;
}

void block_free_all(pool *pool, block *list)
{
    if (!list)
        return;
    pool->blocks_with_driver++;
    pthread_mutex_unlock(&pool->manager->lock);
    for (block *each = list; each; each = each->next) {
        unmap_from_host(pool, each);
        if (each->role != BLOCK_IMPORTED)
            pool->controller->free(pool->device, &each->native);
        else if (pool->controller->forget)
            pool->controller->forget(pool->device, &each->native);
    }
    pthread_mutex_lock(&pool->manager->lock);
    pool->blocks_with_driver--;
    for (block *each = list; each; each = list) {
        list = each->next;
        if (each->role != BLOCK_IMPORTED) {
            block_refund(pool, each->native.size, 1);
            pool->address_bytes -= each->native.size;
            pool->chunk_bytes[each->persistent] -= each->is_chunk ? each->native.size : 0;
            pool->driver_calls++;
        }
        delist(pool, each);
    }
}
