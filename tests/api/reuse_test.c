/* Free memory stays usable, and a pool holds little more than it needs. */
#include "api/support.h"

#include <pthread.h>

HEAP_TEST(reuse, a_small_program_stays_small_and_a_warm_pair_calls_no_driver)
{
    gpumem_buffer_release(TAKE(rig->stream, KIB));
    BETWEEN(storage(rig).reserved_bytes, KIB, 4 * MIB);
    if (fake)
        AT_MOST(fake->usage(0).device_bytes + fake->usage(0).host_bytes, 4 * MIB);

    for (uint64_t size = 1; size < 100 * MIB; size = size * 31 + 1) {
        gpumem_buffer_release(TAKE(rig->stream, size));
        gpumem_stats before = storage(rig);
        uint64_t calls = fake ? fake->calls(NULL) : 0;
        for (int i = 0; i < 100; i++) {
            void *pointer = NULL;
            gpumem_buffer_release(TAKE(rig->stream, size));
            MUST(gpumem_malloc(rig->stream, size, &pointer));
            MUST(gpumem_free(rig->stream, pointer));
        }
        if (fake)
            EQUAL(fake->calls(NULL), calls);
        EQUAL(storage(rig).driver_call_count, before.driver_call_count);
        EQUAL(storage(rig).miss_count, before.miss_count);
    }
}

HEAP_TEST(reuse, released_streams_strand_nothing)
{
    gpumem_stream *streams[100];
    gpumem_buffer *buffers[COUNT(streams)];
    set_budget(rig, COUNT(streams) * 2 * MIB);
    for (size_t i = 0; i < COUNT(streams); i++) {
        streams[i] = new_stream(rig);
        buffers[i] = TAKE(streams[i], 2 * MIB);
        MUST(gpumem_fill(streams[i], buffers[i], 0, 1, 128 * KIB));
    }
    release_all(buffers, COUNT(buffers) / 2);
    for (size_t i = 0; i < COUNT(streams); i++)
        gpumem_stream_release(streams[i]);
    release_all(buffers, COUNT(buffers));
    gpumem_buffer *all = TAKE(rig->stream, COUNT(streams) * 2 * MIB);
    MUST(gpumem_fill(rig->stream, all, 0, 2, 4 * MIB));
    HOLDS_AT(rig->stream, all, 0, 4 * MIB, 2);
    gpumem_buffer_release(all);
}

static void *come_and_go(void *rig)
{
    gpumem_stream *stream = new_stream(rig);
    warm_up(stream, GIB);
    gpumem_stream_release(stream);
    return NULL;
}

HEAP_TEST(reuse, streams_and_threads_in_turn_share_one_gibibyte)
{
    gpumem_stream *streams[32];
    for (size_t i = 0; i < COUNT(streams); i++) {
        streams[i] = new_stream(rig);
        warm_up(streams[i], GIB);
    }
    BETWEEN(storage(rig).peak_reserved_bytes, GIB, GIB + GIB / 20);
    for (size_t i = 0; i < COUNT(streams); i++)
        gpumem_stream_release(streams[i]);

    uint64_t records = storage(rig).host_bytes;
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, come_and_go, rig) == 0);
        pthread_join(thread, NULL);
    }
    AT_MOST(storage(rig).peak_reserved_bytes, GIB + GIB / 20);
    AT_MOST(storage(rig).host_bytes, records);
    if (fake)
        AT_MOST(fake->usage(0).streams, 2);
}

PLAIN_TEST(reuse, holes_of_two_streams_serve_their_sum)
{
    rig rig = rig_open("paged", "");
    gpumem_stream *streams[] = {rig.stream, new_stream(&rig)};
    gpumem_buffer *buffers[8];
    set_budget(&rig, COUNT(buffers) * 16 * MIB);
    for (size_t i = 0; i < COUNT(buffers); i++) {
        buffers[i] = TAKE(streams[i / 2 % 2], 16 * MIB);
        PAINT(streams[i / 2 % 2], buffers[i], (uint8_t)i);
    }
    for (size_t i = 0; i < COUNT(buffers); i += 2)
        release_all(&buffers[i], 1);
    gpumem_buffer *sum = TAKE(rig.stream, 64 * MIB);
    PAINT(rig.stream, sum, 0x77);
    HOLDS(rig.stream, sum, 0x77);
    for (size_t i = 1; i < COUNT(buffers); i += 2)
        HOLDS(streams[i / 2 % 2], buffers[i], (uint8_t)i);
    gpumem_buffer_release(sum);
    release_all(buffers, COUNT(buffers));
    gpumem_stream_release(streams[1]);
    rig_close(&rig);
}

/* Each pass keeps the same lifetimes. `jitter` seeds the changes to its sizes, if any. */
static void run_pass(const rig *rig, uint64_t *jitter)
{
    gpumem_buffer *live[12] = {0};
    uint64_t script = 1;
    for (int i = 0; i < 60; i++) {
        size_t slot = random_below(&script, COUNT(live));
        uint64_t size = ((uint64_t)256 << random_below(&script, 18)) + 1;
        gpumem_buffer_release(live[slot]);
        live[slot] = TAKE(rig->stream, size + (jitter ? random_below(jitter, size / 4) : 0));
    }
    release_all(live, COUNT(live));
    MUST(gpumem_stream_sync(rig->stream));
}

HEAP_TEST(reuse, a_repeated_step_stops_calling_the_driver)
{
    for (int pass = 0; pass < 10; pass++)
        run_pass(rig, NULL);
    gpumem_stats settled = storage(rig);
    for (int pass = 0; pass < 20; pass++)
        run_pass(rig, NULL);
    EQUAL(storage(rig).driver_call_count, settled.driver_call_count);
    EQUAL(storage(rig).reserved_bytes, settled.reserved_bytes);
    EQUAL(storage(rig).host_bytes, settled.host_bytes);
}

/* Steady growth would add as much in the second half as in the first. */
HEAP_TEST(reuse, jittered_sizes_do_not_make_the_pool_creep)
{
    uint64_t jitter = 2;
    run_pass(rig, &jitter);
    gpumem_stats first = storage(rig);
    for (int pass = 1; pass < 150; pass++)
        run_pass(rig, &jitter);
    gpumem_stats half = storage(rig);
    for (int pass = 150; pass < 300; pass++)
        run_pass(rig, &jitter);
    gpumem_stats last = storage(rig);
    AT_MOST(last.peak_reserved_bytes, half.peak_reserved_bytes + half.peak_reserved_bytes / 8);
    AT_MOST(last.peak_reserved_bytes, 2 * last.peak_live_bytes);
    AT_MOST(last.host_bytes, half.host_bytes + (half.host_bytes - first.host_bytes) / 2 + 16 * KIB);
    uint64_t grown =
        half.address_bytes > first.address_bytes ? half.address_bytes - first.address_bytes : 0;
    AT_MOST(last.address_bytes, half.address_bytes + grown / 2 + last.peak_reserved_bytes);
}

HEAP_TEST(reuse, one_huge_request_does_not_make_later_blocks_huge)
{
    gpumem_device_info info = info_of(rig);
    uint64_t largest = LEAST(info.max_allocation, info.total_bytes / 4 * 3);
    gpumem_buffer *huge = TAKE(rig->stream, LEAST(4 * GIB, largest));
    uint64_t before = storage(rig).reserved_bytes;
    gpumem_buffer *small = TAKE(rig->stream, KIB);
    AT_MOST(storage(rig).reserved_bytes, before + 16 * MIB);
    gpumem_buffer_release(huge);
    gpumem_buffer_release(small);
    MUST(gpumem_device_trim(rig->device));
    small = TAKE(rig->stream, KIB);
    AT_MOST(storage(rig).reserved_bytes, 4 * MIB);
    gpumem_buffer_release(small);
}
