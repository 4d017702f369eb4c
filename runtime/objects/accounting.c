/* The public calls for statistics, budgets and trimming. */
#include "base/error.h"
#include "base/sized.h"
#include "checking/checker.h"
#include "objects/graphs.h"
#include "pool/snapshot.h"
#include "pool/trim.h"
#include "recording/recorder.h"
#include "report/report.h"

#include <gpumem/bare.h>

gpumem_status gpumem_device_stats(gpumem_device *device, gpumem_kind kind, gpumem_stats *out)
{
    pool *pool = NULL;
    gpumem_status status = device_pool(device, kind, __func__, &pool);
    if (status || !out)
        return status ? status : FAIL_NULL("out");
    gpumem_stats stats;
    snapshot_stats(pool, &stats);
    return sized_write(out, &stats, sizeof stats, SIZE_THROUGH(gpumem_stats, peak_reserved_bytes),
                       "gpumem_stats");
}

gpumem_status gpumem_device_pool_info(gpumem_device *device, gpumem_kind kind,
                                      gpumem_pool_info *out)
{
    pool *pool = NULL;
    gpumem_status status = device_pool(device, kind, __func__, &pool);
    if (status || !out)
        return status ? status : FAIL_NULL("out");
    gpumem_pool_info info;
    snapshot_info(pool, &info);
    return sized_write(out, &info, sizeof info, SIZE_THROUGH(gpumem_pool_info, budget_bytes),
                       "gpumem_pool_info");
}

gpumem_status gpumem_device_reset_peaks(gpumem_device *device)
{
    gpumem_status status = device_check(device, __func__);
    if (status)
        return status;
    if (device->recorder)
        recorder_reset_peak(device);
    pthread_mutex_lock(&device->manager.lock);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        pool *pool = &device->manager.pools[kind];
        peak_reset(&pool->peak);
        pool_sample(pool);
        pool->peak_live = pool->live_bytes;
        pool->peak_reserved = pool_reserved(pool);
    }
    pthread_mutex_unlock(&device->manager.lock);
    return GPUMEM_OK;
}

static gpumem_status trim(gpumem_device *device, trim_reach reach)
{
    gpumem_status status = health_check_driver(&device->manager.health);
    if (status)
        return status;
    if (device->checker)
        inspector_rest(&device->checker->inspector);
    graphs_collect(device, reach);
    return trim_everything(&device->manager, reach);
}

gpumem_status gpumem_device_trim(gpumem_device *device)
{
    return device ? trim(device, TRIM_FULLY) : FAIL_NULL("device");
}

gpumem_status gpumem_device_trim_for(gpumem_device *device, uint64_t client)
{
    return device ? trim(device, (trim_reach){TRIM_CLIENTS_CACHES, client}) : FAIL_NULL("device");
}

gpumem_status gpumem_device_set_budget(gpumem_device *device, gpumem_kind kind, uint64_t bytes)
{
    pool *pool = NULL;
    gpumem_status status = device_pool(device, kind, __func__, &pool);
    if (status || (status = health_check_driver(&device->manager.health)))
        return status;
    pthread_mutex_lock(&device->manager.lock);
    pool->budget = bytes;
    if (pool->reserved > bytes)
        trim_completed(pool, TRIM_FULLY);
    pool_note_budget(pool);
    pthread_mutex_unlock(&device->manager.lock);
    return GPUMEM_OK;
}

gpumem_status gpumem_device_set_oom_callback(gpumem_device *device, gpumem_oom_callback callback,
                                             void *context)
{
    gpumem_status status = device_check(device, __func__);
    if (status)
        return status;
    pthread_mutex_lock(&device->manager.lock);
    device->oom_callback = callback;
    device->oom_context = context;
    pthread_mutex_unlock(&device->manager.lock);
    return GPUMEM_OK;
}

gpumem_status gpumem_device_visit(gpumem_device *device, const gpumem_visitor *visitor)
{
    gpumem_status status = device_check(device, __func__);
    if (status || !visitor)
        return status ? status : FAIL_NULL("visitor");
    gpumem_visitor known;
    status = sized_read(&known, sizeof known, visitor, SIZE_THROUGH(gpumem_visitor, range),
                        "gpumem_visitor");
    for (int kind = 0; kind < KIND_COUNT && !status; kind++)
        status = snapshot_visit(&device->manager.pools[kind], &known);
    return status;
}

gpumem_status gpumem_device_report(gpumem_device *device, gpumem_report_format format, char **out)
{
    if (out)
        *out = NULL;
    gpumem_status status = device_check(device, __func__);
    if (status || !out)
        return status ? status : FAIL_NULL("out");
    if (format != GPUMEM_REPORT_TEXT && format != GPUMEM_REPORT_JSON)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "%d is not a gpumem_report_format", (int)format);
    return report_write(&device->manager, format, out);
}
