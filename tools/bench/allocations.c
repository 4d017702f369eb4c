/* The bench's allocation figures: warm pairs, uniforms and fresh pinning. */
#include "bench/bench.h"
#include "output.h"
#include "replay/timing.h"

enum {
    CALLS_A_SAMPLE = 1000, /* one call takes about as long as reading the clock */
    PINNING_SAMPLES = 3
};

typedef struct batch {
    gpumem_stream *stream;
    gpumem_alloc_options options;
    uint8_t parameters[BENCH_UNIFORM_SIZE];
} batch;

static gpumem_status allocate_and_release(void *context)
{
    const batch *work = context;
    for (int i = 0; i < CALLS_A_SAMPLE; i++) {
        gpumem_buffer *buffer;
        gpumem_status status =
            work->options.kind == GPUMEM_KIND_STORAGE
                ? gpumem_alloc(work->stream, BENCH_SMALLEST_SIZE, &buffer)
                : gpumem_alloc_with(work->stream, BENCH_SMALLEST_SIZE, &work->options, &buffer);
        if (status)
            return status;
        gpumem_buffer_release(buffer);
    }
    return GPUMEM_OK;
}

static gpumem_status make_uniforms(void *context)
{
    const batch *work = context;
    for (int i = 0; i < CALLS_A_SAMPLE; i++) {
        gpumem_buffer *buffer;
        gpumem_status status =
            gpumem_uniform(work->stream, work->parameters, BENCH_UNIFORM_SIZE, &buffer);
        if (status)
            return status;
        gpumem_buffer_release(buffer);
    }
    return GPUMEM_OK;
}

static gpumem_status time_batches(gpumem_status (*step)(void *), batch *work, figure_result *out)
{
    gpumem_status status = step(work);
    if (!status)
        status = bench_time(step, work, &out->seconds[0]);
    out->seconds[0] /= CALLS_A_SAMPLE;
    return status;
}

static bool measure_pair(bench_run *run, bench_figure figure, gpumem_kind kind)
{
    batch work = {.stream = run->stream,
                  .options = {.struct_size = sizeof work.options, .kind = kind}};
    gpumem_status status = time_batches(allocate_and_release, &work, &run->figures[figure]);
    return bench_settle(run, figure, BENCH_SMALLEST_SIZE, status);
}

static bool measure_uniform(bench_run *run)
{
    batch work = {.stream = run->stream};
    gpumem_status status = time_batches(make_uniforms, &work, &run->figures[FIGURE_UNIFORM]);

    /* Unlike the zeros that the timed calls left in the pool. */
    for (int i = 0; i < BENCH_UNIFORM_SIZE; i++)
        work.parameters[i] = (uint8_t)(i + 1);
    uint8_t arrived[BENCH_UNIFORM_SIZE] = {0};
    gpumem_buffer *buffer = NULL;
    if (!status)
        status = gpumem_uniform(run->stream, work.parameters, sizeof arrived, &buffer);
    if (!status)
        status = gpumem_read(run->stream, arrived, buffer, 0, sizeof arrived);
    gpumem_buffer_release(buffer);
    if (!status)
        return bench_compare(FIGURE_UNIFORM, work.parameters, arrived, sizeof arrived);
    run->figures[FIGURE_UNIFORM].seconds[0] = 0;
    return bench_settle(run, FIGURE_UNIFORM, sizeof arrived, status);
}

static gpumem_status time_pinning(bench_run *run, uint64_t size, double *seconds)
{
    gpumem_alloc_options options = {.struct_size = sizeof options, .kind = GPUMEM_KIND_PINNED};
    double samples[PINNING_SAMPLES];
    for (int i = 0; i < PINNING_SAMPLES; i++) {
        gpumem_status status = gpumem_device_trim(run->device);
        if (status)
            return status;
        gpumem_buffer *buffer;
        double start = timing_now();
        status = gpumem_alloc_with(run->stream, size, &options, &buffer);
        samples[i] = timing_now() - start;
        if (status)
            return status;
        gpumem_buffer_release(buffer);
    }
    *seconds = timing_median(samples, PINNING_SAMPLES);
    return GPUMEM_OK;
}

/* At the largest size that has room. The pinned transfers have found the sizes that the host can
 * spare, and locking more than that could starve the machine. */
static bool measure_pinning(bench_run *run)
{
    size_t count = run->size_count;
    while (count > 1 && !(run->figures[FIGURE_PINNED_WRITE].seconds[count - 1] > 0))
        count--;
    uint64_t size = run->sizes[count - 1];
    gpumem_status status = time_pinning(run, size, &run->figures[FIGURE_FRESH_PINNING].seconds[0]);
    run->pinning_size = status ? 0 : size;
    return bench_settle(run, FIGURE_FRESH_PINNING, size, status);
}

bool bench_allocations(bench_run *run)
{
    print_progress("allocations");
    return measure_pinning(run) && measure_pair(run, FIGURE_STORAGE_PAIR, GPUMEM_KIND_STORAGE) &&
           measure_pair(run, FIGURE_PINNED_PAIR, GPUMEM_KIND_PINNED) && measure_uniform(run);
}
