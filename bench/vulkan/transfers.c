/* gpumem's transfers from and to ordinary memory beside a bare Vulkan copy, as JSON for
 * bench/run.py: the median seconds that either takes. Every round trip is checked.
 *
 *     transfers MIB
 */
#include "bare_copy.h"

#include "replay/timing.h"

#include <gpumem/gpumem.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 6, /* of which the first is a warm-up */
    PAGE_WORDS = 512,
    MOST_MIB = 2048
};

typedef struct samples {
    double own[ROUNDS];
    double bare[ROUNDS];
} samples;

__attribute__((noreturn)) static void fail(const char *cause)
{
    (void)fprintf(stderr, "%s\n", cause);
    _Exit(EXIT_FAILURE);
}

static void check(gpumem_status status)
{
    if (status != GPUMEM_OK)
        fail(gpumem_last_error());
}

/* Later rounds change a word in each page, so that what an earlier one left cannot pass for them.
 */
static void write_pattern(uint64_t *words, uint64_t size, uint64_t round)
{
    for (uint64_t i = 0; i < size / sizeof *words; i += round ? PAGE_WORDS : 1)
        words[i] = (i + 1) * 0x9E3779B97F4A7C15 + round;
}

static double lap(double *start)
{
    double before = *start;
    *start = timing_now();
    return *start - before;
}

/* The two take turns, so that a change in the machine's pace falls on both. */
static void measure(gpumem_stream *stream, const bare_copy *bare, uint64_t size, samples *up,
                    samples *down)
{
    uint64_t *source = malloc(size);
    uint64_t *destination = calloc(1, size);
    if (!source || !destination)
        fail("out of host memory");
    gpumem_buffer *storage;
    check(gpumem_alloc(stream, size, &storage));
    for (uint64_t round = 0; round < ROUNDS; round++) {
        write_pattern(source, size, round);
        write_pattern(bare->source, size, round);
        double start = timing_now();
        check(gpumem_write(stream, storage, 0, source, size));
        check(gpumem_stream_sync(stream));
        up->own[round] = lap(&start);
        bare_copy_run(bare, bare->upload);
        up->bare[round] = lap(&start);
        check(gpumem_read(stream, destination, storage, 0, size));
        down->own[round] = lap(&start);
        bare_copy_run(bare, bare->download);
        down->bare[round] = lap(&start);
        if (memcmp(destination, source, size) != 0)
            fail("wrong bytes came back through gpumem");
        if (memcmp(bare->destination, source, size) != 0)
            fail("wrong bytes came back from the bare copy");
    }
    gpumem_buffer_release(storage);
    free(destination);
    free(source);
}

static void print(gpumem_device *device, const char *name, uint64_t size, samples *seconds)
{
    gpumem_stats staging = {.struct_size = sizeof staging};
    check(gpumem_device_stats(device, GPUMEM_KIND_STAGING, &staging));
    printf("{\"case\": \"%s\", \"size\": %" PRIu64 ", \"seconds\": %g, \"driver_seconds\": %g, "
           "\"peak_staging_bytes\": %" PRIu64 "}",
           name, size, timing_median(seconds->own + 1, ROUNDS - 1),
           timing_median(seconds->bare + 1, ROUNDS - 1), staging.peak_reserved_bytes);
}

int main(int count, char **arguments)
{
    char *end = NULL;
    uint64_t mebibytes = count == 2 ? strtoull(arguments[1], &end, 10) : 0;
    if (mebibytes < 1 || mebibytes > MOST_MIB || *end)
        fail("this program takes a size from 1 to 2048 MiB, and is run by bench/run.py");
    uint64_t size = mebibytes << 20;

    gpumem_device *device;
    gpumem_stream *stream;
    gpumem_vulkan_device native = {.struct_size = sizeof native};
    check(gpumem_device_open(NULL, NULL, &device));
    if (gpumem_vulkan_get_device(device, &native) != GPUMEM_OK)
        fail("the configured device is not a Vulkan one");
    check(gpumem_stream_create(device, &stream));
    bare_copy bare;
    bare_copy_open(&bare, &native, size);

    samples up;
    samples down;
    measure(stream, &bare, size, &up, &down);
    printf("[");
    print(device, "upload", size, &up);
    printf(", ");
    print(device, "download", size, &down);
    printf("]\n");
    /* The bare copy's objects are still on the device, so it is left open. */
    _Exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
