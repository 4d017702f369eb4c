/* The text and JSON reports on a device. */
#include "report/report.h"

#include "base/bytes_text.h"
#include "base/error.h"
#include "report/quote.h"

#include <inttypes.h>
#include <stdlib.h>

void report_holder_name(FILE *out, const holder *holder)
{
    if (*holder->tag)
        quote(out, holder->tag);
    else
        (void)fprintf(out, "untagged on stream %" PRIu64, holder->stream);
}

static void write_text(FILE *out, const gpumem_device_info *device, const summary *pools)
{
    static const char row[] = "%-8s %-9s %8s %11s %11s %11s %11s %11s %11s\n";
    (void)fprintf(out, "%s:%u ", device->backend, device->index);
    quote(out, device->name);
    (void)fputc('\n', out);
    (void)fprintf(out, row, "pool", "heap", "buffers", "live", "pending", "free", "reserved",
                  "its peak", "budget");
    for (const summary *pool = pools; pool < pools + KIND_COUNT; pool++) {
        char count[24];
        (void)snprintf(count, sizeof count, "%" PRIu64, pool->stats.live_count);
        (void)fprintf(out, row, gpumem_kind_name(pool->info.kind), pool->info.heap, count,
                      BYTES(pool->stats.live_bytes), BYTES(pool->pending_bytes),
                      BYTES(pool->free_bytes), BYTES(pool->stats.reserved_bytes),
                      BYTES(pool->stats.peak_reserved_bytes),
                      BYTES(least(pool->info.budget_bytes, pool->info.capacity_bytes)));
    }
    for (const summary *pool = pools; pool < pools + KIND_COUNT; pool++) {
        if (pool->holder_count)
            (void)fprintf(out, "largest holders of %s\n", gpumem_kind_name(pool->info.kind));
        for (size_t i = 0; i < pool->holder_count; i++) {
            (void)fprintf(out, "%13s  ", BYTES(pool->holders[i].bytes));
            report_holder_name(out, &pool->holders[i]);
            (void)fputc('\n', out);
        }
    }
}

static void write_json_pool(FILE *out, const summary *pool)
{
    const struct {
        const char *key;
        uint64_t value;
    } figures[] = {
        {"live_count", pool->stats.live_count},
        {"live_bytes", pool->stats.live_bytes},
        {"padding_bytes", pool->stats.padding_bytes},
        {"pending_bytes", pool->pending_bytes},
        {"free_bytes", pool->free_bytes},
        {"largest_hole_bytes", pool->largest_hole},
        {"reserved_bytes", pool->stats.reserved_bytes},
        {"peak_live_bytes", pool->stats.peak_live_bytes},
        {"peak_reserved_bytes", pool->stats.peak_reserved_bytes},
        {"budget_bytes", least(pool->info.budget_bytes, pool->info.capacity_bytes)},
        {"block_count", pool->block_count},
    };
    (void)fprintf(out, "\"%s\":{\"heap\":\"%s\"", gpumem_kind_name(pool->info.kind),
                  pool->info.heap);
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        (void)fprintf(out, ",\"%s\":%" PRIu64, figures[i].key, figures[i].value);
    (void)fputs(",\"holders\":[", out);
    for (size_t i = 0; i < pool->holder_count; i++) {
        const holder *holder = &pool->holders[i];
        (void)fprintf(out, "%s{\"bytes\":%" PRIu64 ",\"stream\":%" PRIu64 ",\"tag\":", i ? "," : "",
                      holder->bytes, holder->stream);
        quote(out, holder->tag);
        (void)fputc('}', out);
    }
    (void)fputs("]}", out);
}

static void write_json(FILE *out, const gpumem_device_info *device, const summary *pools)
{
    (void)fputs("{\"backend\":", out);
    quote(out, device->backend);
    (void)fprintf(out, ",\"index\":%u,\"name\":", device->index);
    quote(out, device->name);
    (void)fputs(",\"pools\":{", out);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        (void)fputs(kind ? "," : "", out);
        write_json_pool(out, &pools[kind]);
    }
    (void)fputs("}}\n", out);
}

gpumem_status report_write(manager *manager, gpumem_report_format format, char **out)
{
    summary pools[KIND_COUNT];
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        gpumem_status status = summary_make(&manager->pools[kind], &pools[kind]);
        if (status)
            return status;
    }
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return FAIL_NO_HOST_MEMORY("a report");
    (format == GPUMEM_REPORT_JSON ? write_json : write_text)(stream, &manager->driver->info, pools);
    bool failed = ferror(stream);
    if (fclose(stream) || failed || !text) {
        free(text);
        return FAIL_NO_HOST_MEMORY("a report");
    }
    *out = text;
    return GPUMEM_OK;
}
