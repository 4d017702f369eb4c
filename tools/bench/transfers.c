/* The bench's transfer figures: each route at each size, checked once it has been timed. */
#include "base/cgroup.h"
#include "bench/bench.h"
#include "output.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    /* A size takes up to six buffers in the host's memory, and the system needs some too. */
    HOST_MEMORY_SHARES = 8
};

typedef enum place {
    PLACE_ORDINARY,
    PLACE_STORAGE,
    PLACE_PINNED,
    PLACE_STAGING
} place;

static const struct {
    place from;
    place to;
} routes[FIGURE_COUNT] = {
    [FIGURE_WRITE] = {PLACE_ORDINARY, PLACE_STORAGE},
    [FIGURE_READ] = {PLACE_STORAGE, PLACE_ORDINARY},
    [FIGURE_PINNED_WRITE] = {PLACE_PINNED, PLACE_STORAGE},
    [FIGURE_PINNED_READ] = {PLACE_STORAGE, PLACE_PINNED},
    [FIGURE_STAGED_READ] = {PLACE_STORAGE, PLACE_STAGING},
    [FIGURE_DEVICE_COPY] = {PLACE_STORAGE, PLACE_STORAGE},
};

typedef struct transfer {
    gpumem_stream *stream;
    bench_figure figure;
    uint64_t size;
    uint64_t *sent; /* ordinary memory, rounded up to whole words */
    void *arrived;  /* the same */
    gpumem_buffer *from;
    gpumem_buffer *to;
} transfer;

static gpumem_status read_staged(transfer *work)
{
    gpumem_buffer_release(work->to);
    void *bytes;
    gpumem_status status = gpumem_read_staged(work->stream, work->from, 0, work->size, &work->to);
    if (!status)
        status = gpumem_buffer_map(work->to, GPUMEM_FOREVER, &bytes);
    return status ? status : gpumem_buffer_unmap(work->to);
}

/* Returns once the bytes have arrived. */
static gpumem_status move_once(void *context)
{
    transfer *work = context;
    if (work->figure == FIGURE_READ)
        return gpumem_read(work->stream, work->arrived, work->from, 0, work->size);
    if (work->figure == FIGURE_STAGED_READ)
        return read_staged(work);
    gpumem_status status = work->figure == FIGURE_WRITE
                               ? gpumem_write(work->stream, work->to, 0, work->sent, work->size)
                               : gpumem_copy(work->stream, work->to, 0, work->from, 0, work->size);
    return status ? status : gpumem_stream_sync(work->stream);
}

static gpumem_status allocate_at(const transfer *work, place where, gpumem_buffer **out)
{
    if (where != PLACE_STORAGE && where != PLACE_PINNED)
        return GPUMEM_OK;
    gpumem_alloc_options options = {
        .struct_size = sizeof options,
        .kind = where == PLACE_PINNED ? GPUMEM_KIND_PINNED : GPUMEM_KIND_STORAGE,
        .tag = "bench",
    };
    return gpumem_alloc_with(work->stream, work->size, &options, out);
}

/* No two words are alike, within a pattern or between patterns, so neither bytes in the wrong place
 * nor those that an earlier transfer left can pass the check. */
static gpumem_status load_new_pattern(transfer *work)
{
    static uint64_t words_made;
    uint64_t count = (work->size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    uint64_t first = words_made + 1;
    words_made += count;
    for (uint64_t i = 0; i < count; i++)
        work->sent[i] = (first + i) * UINT64_C(0x9e3779b97f4a7c15);
    if (!work->from)
        return GPUMEM_OK;
    gpumem_status status = gpumem_write(work->stream, work->from, 0, work->sent, work->size);
    return status ? status : gpumem_stream_sync(work->stream);
}

static bool measure_route(bench_run *run, transfer work, double *out)
{
    double seconds = 0;
    gpumem_status status = allocate_at(&work, routes[work.figure].from, &work.from);
    if (!status)
        status = allocate_at(&work, routes[work.figure].to, &work.to);
    /* The pattern follows the warm-up, so that what is checked came by a timed transfer. */
    if (!status)
        status = move_once(&work);
    if (!status)
        status = load_new_pattern(&work);
    if (!status)
        status = bench_time(move_once, &work, &seconds);
    if (!status && work.to)
        status = gpumem_read(work.stream, work.arrived, work.to, 0, work.size);
    gpumem_buffer_release(work.from);
    gpumem_buffer_release(work.to);
    if (status)
        return bench_settle(run, work.figure, work.size, status);
    *out = seconds;
    return bench_compare(work.figure, work.sent, work.arrived, work.size);
}

/* malloc alone would promise more than there is, and the system would end the process later. */
static void *allocate_ordinary(uint64_t size)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    cgroup container;
    cgroup_find("memory", &container);
    uint64_t share = cgroup_memory_share(&container);
    memory = share < memory ? share : memory;
    return size <= memory / HOST_MEMORY_SHARES ? calloc(1, size + sizeof(uint64_t)) : NULL;
}

static bool measure_size(bench_run *run, size_t index)
{
    transfer work = {.stream = run->stream, .size = run->sizes[index]};
    work.sent = allocate_ordinary(work.size);
    work.arrived = allocate_ordinary(work.size);
    /* Where the pools share one memory, as on the host, what each size leaves would add up. */
    bool sound = bench_settle(run, FIGURE_WRITE, work.size, gpumem_device_trim(run->device));
    for (work.figure = FIGURE_WRITE; sound && work.figure < FIGURE_COUNT; work.figure++) {
        figure_result *result = &run->figures[work.figure];
        if (result->skipped_size)
            continue;
        if (!work.sent || !work.arrived) {
            bench_skip(run, work.figure, work.size, "the host has too little memory to check it");
            continue;
        }
        print_progress("%s, %s", figure_names[work.figure].label, size_text(work.size).text);
        sound = measure_route(run, work, &result->seconds[index]);
    }
    free(work.sent);
    free(work.arrived);
    return sound;
}

bool bench_transfers(bench_run *run)
{
    for (size_t i = 0; i < run->size_count; i++)
        if (!measure_size(run, i))
            return false;
    return true;
}
