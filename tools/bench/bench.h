/* What gpumem bench measures, and the figures that it gathers. */
#ifndef GPUMEM_BENCH_BENCH_H
#define GPUMEM_BENCH_BENCH_H

#include <gpumem/gpumem.h>

#include <stdbool.h>

enum {
    BENCH_SMALLEST_SIZE = 4096,
    BENCH_UNIFORM_SIZE = 256,
    BENCH_SIZE_STEP = 16,
    BENCH_MAX_SIZES = 14 /* that many steps pass 2^64 */
};

typedef enum bench_figure {
    FIGURE_STORAGE_PAIR,
    FIGURE_PINNED_PAIR,
    FIGURE_UNIFORM,
    FIGURE_FRESH_PINNING,
    FIGURE_WRITE, /* from here on, transfers, which are timed at each size */
    FIGURE_READ,
    FIGURE_PINNED_WRITE,
    FIGURE_PINNED_READ,
    FIGURE_STAGED_READ,
    FIGURE_DEVICE_COPY,
    FIGURE_COUNT
} bench_figure;

typedef struct figure_name {
    const char *key;
    const char *label;
} figure_name;

extern const figure_name figure_names[FIGURE_COUNT];

typedef struct figure_result {
    double seconds[BENCH_MAX_SIZES]; /* for each size, or the first alone; 0 if not measured */
    uint64_t skipped_size;           /* the least size that found no room, or 0 */
    char *skipped_reason;
} figure_result;

typedef struct bench_run {
    gpumem_device *device;
    gpumem_stream *stream;
    uint64_t sizes[BENCH_MAX_SIZES];
    size_t size_count;
    uint64_t pinning_size;
    figure_result figures[FIGURE_COUNT];
} bench_run;

/* The median time of step(context), which the caller has warmed up. */
gpumem_status bench_time(gpumem_status (*step)(void *), void *context, double *seconds);

void bench_skip(bench_run *run, bench_figure figure, uint64_t size, const char *reason);

/* Settles a measurement that ended with `status`: a lack of room skips it, and any other failure is
 * printed and gives false. */
bool bench_settle(bench_run *run, bench_figure figure, uint64_t size, gpumem_status status);

/* False, with a message, if the bytes differ. */
bool bench_compare(bench_figure figure, const void *sent, const void *arrived, uint64_t size);

/* False, with a message, for a failure. Transfers come first: they decide how much is pinned. */
bool bench_transfers(bench_run *run);
bool bench_allocations(bench_run *run);

#endif
