/* What all of the bench's measurements share: timing, checking and giving up. */
#include "bench/bench.h"
#include "output.h"
#include "replay/timing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SECONDS_A_FIGURE 0.03

enum {
    LEAST_SAMPLES = 3,
    MOST_SAMPLES = 1001
};

const figure_name figure_names[FIGURE_COUNT] = {
    [FIGURE_STORAGE_PAIR] = {"warm_storage_pair_ns", "warm allocate and release"},
    [FIGURE_PINNED_PAIR] = {"warm_pinned_pair_ns", "warm pinned allocate and release"},
    [FIGURE_UNIFORM] = {"uniform_ns", "256-byte uniform"},
    [FIGURE_FRESH_PINNING] = {"fresh_pinning_seconds", "fresh pinning"},
    [FIGURE_WRITE] = {"write_seconds", "write"},
    [FIGURE_READ] = {"read_seconds", "read"},
    [FIGURE_PINNED_WRITE] = {"pinned_write_seconds", "pinned up"},
    [FIGURE_PINNED_READ] = {"pinned_read_seconds", "pinned down"},
    [FIGURE_STAGED_READ] = {"staged_read_seconds", "staged read"},
    [FIGURE_DEVICE_COPY] = {"device_copy_seconds", "device copy"},
};

gpumem_status bench_time(gpumem_status (*step)(void *), void *context, double *seconds)
{
    double samples[MOST_SAMPLES];
    size_t count = 0;
    double total = 0;
    while (count < LEAST_SAMPLES || (count < MOST_SAMPLES && total < SECONDS_A_FIGURE)) {
        double start = timing_now();
        gpumem_status status = step(context);
        if (status)
            return status;
        samples[count] = timing_now() - start;
        total += samples[count++];
    }
    *seconds = timing_median(samples, count);
    return GPUMEM_OK;
}

void bench_skip(bench_run *run, bench_figure figure, uint64_t size, const char *reason)
{
    figure_result *result = &run->figures[figure];
    free(result->skipped_reason);
    result->skipped_reason = format_text("%s", reason);
    result->skipped_size = size;
}

bool bench_settle(bench_run *run, bench_figure figure, uint64_t size, gpumem_status status)
{
    if (status == GPUMEM_ERROR_OUT_OF_MEMORY || status == GPUMEM_ERROR_OVER_BUDGET ||
        status == GPUMEM_ERROR_TOO_BIG) {
        bench_skip(run, figure, size, gpumem_last_error());
        return true;
    }
    if (status)
        print_problem("%s, %s: %s", figure_names[figure].label, size_text(size).text,
                      gpumem_last_error());
    return !status;
}

bool bench_compare(bench_figure figure, const void *sent, const void *arrived, uint64_t size)
{
    if (memcmp(sent, arrived, size) == 0)
        return true;
    const uint8_t *expected = sent;
    const uint8_t *found = arrived;
    uint64_t offset = 0;
    while (expected[offset] == found[offset])
        offset++;
    print_problem("%s, %s: the byte at offset %" PRIu64 " arrived as 0x%02x, not 0x%02x",
                  figure_names[figure].label, size_text(size).text, offset, found[offset],
                  expected[offset]);
    return false;
}
