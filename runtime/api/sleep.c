/* The public calls for sleep and compaction. */
#include "transfer/sleep.h"
#include "api/api.h"
#include "base/quote.h"

#include <stdlib.h>

/* Puts what was tried, and on which pool, in front of a failure's cause. */
static gpumem_status explain(gpumem_pool *pool, const char *deed, gpumem_status status)
{
    if (!status || health_is_inherited(facts_of(pool)->device->health))
        return status;
    char name[TAG_LIMIT + 1];
    char quoted[TAG_LIMIT + 1];
    pool_get_name(pool, name);
    quote_into(quoted, sizeof quoted, name);
    return FAIL(status, "the pool %s cannot %s: %s", quoted, deed, gpumem_last_error());
}

static gpumem_status check_mode(gpumem_sleep_mode mode)
{
    return mode == GPUMEM_SLEEP_KEEP || mode == GPUMEM_SLEEP_DISCARD
               ? GPUMEM_OK
               : FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%d is not a gpumem_sleep_mode", (int)mode);
}

/* Memory of the plugin's other types is not paged, so such a pool can only be empty. */
static gpumem_status empty_unpaged(gpumem_pool *pool)
{
    gpumem_status status = pools_trim(facts_of(pool)->device, pool, TRIM_FULLY);
    if (status || !pool_look(pool, false).stats.reserved_bytes)
        return status;
    return explain(pool, "sleep", pool_check_paging(pool, true, "sleep"));
}

static bool is_unpaged(const gpumem_pool *pool)
{
    return facts_of(pool)->limits->memory_type;
}

/* All that can be known to keep the pool from sleeping, before anything is changed. */
static gpumem_status prepare_sleep(gpumem_pool *pool)
{
    gpumem_status status = pool_check_paging(pool, true, "sleep");
    if (status || pool_is_asleep(pool))
        return status;
    graphs_collect(facts_of(pool)->device, TRIM_SPARINGLY);
    if (!(status = pool_finish_work(pool)))
        status = pool_check_buffers_can_sleep(pool);
    return explain(pool, "sleep", status);
}

gpumem_status gpumem_pool_sleep(gpumem_pool *pool, gpumem_sleep_mode mode)
{
    gpumem_status status = pool ? check_mode(mode) : FAIL_NULL("pool");
    if (status || (status = prepare_sleep(pool)))
        return status;
    FOR_EACH_CHILD (child, pool)
        if (facts_of(child)->limits->kind == GPUMEM_KIND_STORAGE && (status = empty_unpaged(child)))
            return status;
    return explain(pool, "sleep", sleep_pool(pool, mode == GPUMEM_SLEEP_DISCARD));
}

/* As at any limit, the free memory goes that a bare stream keeps in case a graph names it. False if
 * there was none. */
static bool shed_cache(gpumem_pool *pool)
{
    KEEP_ERROR();
    uint64_t before = pool_absent_bytes(pool);
    (void)pools_trim(facts_of(pool)->device, pool, TRIM_FULLY);
    return pool_absent_bytes(pool) < before;
}

gpumem_status gpumem_pool_wake(gpumem_pool *pool)
{
    gpumem_status status =
        pool ? pool_check_paging(pool, true, "sleep and wake") : FAIL_NULL("pool");
    if (status || !pool_await_awake(pool))
        return status;
    graphs_collect(facts_of(pool)->device, TRIM_SPARINGLY);
    retries so_far = retries_begin(pool);
    while (is_lack_of_room(status = wake_pool(pool)) &&
           (shed_cache(pool) || allocate_may_retry(pool, pool_absent_bytes(pool), &so_far)))
        continue;
    uint64_t needed = is_lack_of_room(status) ? pool_absent_bytes(pool) : 0;
    if (needed)
        explain_failed_allocation(pool, needed, status);
    if (needed && needed / 8 * 7 > pool_look(pool, false).stats.live_bytes)
        error_set(status, "%s, or compact the pool, which has much free memory",
                  gpumem_last_error());
    return explain(pool, "wake", status);
}

int gpumem_pool_is_asleep(const gpumem_pool *pool)
{
    return pool && pool_is_asleep(pool);
}

/* Puts the pools from `first` on to sleep, and wakes those again that it can if one fails. */
static gpumem_status sleep_from(gpumem_pool *first, gpumem_sleep_mode mode)
{
    size_t count = 1;
    for (const gpumem_pool *each = pool_next(first); each; each = pool_next(each))
        count++;
    gpumem_pool **slept = calloc(count, sizeof(gpumem_pool *));
    gpumem_status status = slept ? GPUMEM_OK : FAIL_NO_HOST_MEMORY("a list of pools");
    gpumem_pool *each = first;
    for (size_t i = 0; i < count && !status; i++, each = pool_next(each)) {
        if (is_unpaged(each))
            continue;
        slept[i] = pool_is_asleep(each) || mode == GPUMEM_SLEEP_DISCARD ? NULL : each;
        status = explain(each, "sleep", sleep_pool(each, mode == GPUMEM_SLEEP_DISCARD));
    }
    KEEP_ERROR();
    for (size_t i = 0; status && slept && i < count; i++)
        if (slept[i])
            (void)gpumem_pool_wake(slept[i]);
    free(slept);
    return status;
}

gpumem_status gpumem_device_sleep(gpumem_device *device, gpumem_sleep_mode mode)
{
    gpumem_status status = device ? check_mode(mode) : FAIL_NULL("device");
    if (status)
        return status;
    FOR_EACH_POOL (each, device, GPUMEM_KIND_STORAGE)
        if ((status = is_unpaged(each) ? empty_unpaged(each) : prepare_sleep(each)))
            return status;
    return sleep_from(pool_default(device, GPUMEM_KIND_STORAGE), mode);
}

gpumem_status gpumem_device_wake(gpumem_device *device)
{
    if (!device)
        return FAIL_NULL("device");
    gpumem_status first = GPUMEM_OK;
    saved_error cause;
    FOR_EACH_POOL (each, device, GPUMEM_KIND_STORAGE) {
        gpumem_status status = is_unpaged(each) ? GPUMEM_OK : gpumem_pool_wake(each);
        if (!first && (first = status))
            error_save(&cause);
    }
    if (first)
        error_restore(&cause);
    return first;
}

gpumem_status gpumem_pool_compact(gpumem_pool *pool)
{
    gpumem_status status = pool ? pool_check_paging(pool, true, "be compacted") : FAIL_NULL("pool");
    if (status)
        return status;
    if (!(status = pool_finish_work(pool)) && !(status = gpumem_pool_trim(pool)))
        status = compact_pool(pool);
    return explain(pool, "be compacted", status);
}
