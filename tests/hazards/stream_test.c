/* Hazards 3 to 10, in the forms that tests/api/ does not have. */
#include "api/bytes.h"
#include "hazards/graph.h"

#include <pthread.h>

HEAP_TEST(order, the_applications_destroyed_streams_strand_nothing)
{
    need_cuda_or_hip();
    void *natives[100];
    gpumem_stream *streams[COUNT(natives)];
    gpumem_buffer *buffers[COUNT(natives)];
    set_budget(rig, COUNT(natives) * 2 * MIB);
    for (size_t i = 0; i < COUNT(natives); i++) {
        natives[i] = native_stream_create();
        MUST(gpumem_stream_wrap(rig->device, natives[i], &streams[i]));
        buffers[i] = TAKE(streams[i], 2 * MIB);
        MUST(gpumem_fill(streams[i], buffers[i], 0, 1, KIB));
    }
    release_all(buffers, COUNT(buffers) / 2);
    for (size_t i = 0; i < COUNT(natives); i++) {
        gpumem_stream_release(streams[i]);
        native_stream_destroy(natives[i]);
    }
    release_all(buffers, COUNT(buffers));
    gpumem_buffer *all = TAKE(rig->stream, COUNT(natives) * 2 * MIB);
    for (size_t i = 0; i < COUNT(natives); i++)
        MUST(gpumem_fill(rig->stream, all, i * 2 * MIB, 2, KIB));
    for (size_t i = 0; i < COUNT(natives); i++)
        HOLDS_AT(rig->stream, all, i * 2 * MIB, KIB, 2);
    gpumem_buffer_release(all);
}

typedef struct pair {
    rig *rig;
    gpumem_stream *first;
    gate *gate;
} pair;

static void *take_on_own_default_stream(void *argument)
{
    pair *both = argument;
    gpumem_stream *stream = NULL;
    MUST(gpumem_stream_wrap(both->rig->device, PER_THREAD_STREAM, &stream));
    CHECK(stream != both->first);
    gpumem_buffer *buffer = TAKE(stream, 2 * MIB);
    PAINT(stream, buffer, 2);
    CHECK(is_held_back(stream));
    LET_GO(both->gate);
    MUST(gpumem_stream_sync(both->first));
    HOLDS(stream, buffer, 2);
    gpumem_buffer_release(buffer);
    gpumem_stream_release(stream);
    return NULL;
}

BORROWING_TEST(order, two_threads_default_streams_are_not_one)
{
    need_cuda_or_hip();
    pair both = {.rig = rig};
    gpumem_stream *again = NULL;
    MUST(gpumem_stream_wrap(rig->device, PER_THREAD_STREAM, &both.first));
    MUST(gpumem_stream_wrap(rig->device, PER_THREAD_STREAM, &again));
    CHECK(again == both.first);
    gpumem_stream_release(again);
    set_budget(rig, 2 * MIB);
    gpumem_buffer *buffer = TAKE(both.first, 2 * MIB);
    PAINT(both.first, buffer, 0);
    both.gate = HOLD(both.first);
    PAINT(both.first, buffer, 1);
    gpumem_buffer_release(buffer);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, take_on_own_default_stream, &both) == 0);
    pthread_join(thread, NULL);
    gpumem_stream_release(both.first);
}

static void *pass_through(void *argument)
{
    rig *rig = argument;
    gpumem_stream *stream = NULL;
    MUST(gpumem_stream_wrap(rig->device, PER_THREAD_STREAM, &stream));
    warm_up(stream, GIB);
    gpumem_stream_release(stream);
    return NULL;
}

HEAP_TEST(reuse, threads_default_streams_leave_nothing)
{
    need_cuda_or_hip();
    uint64_t records = 0;
    for (int i = 0; i < 32; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, pass_through, rig) == 0);
        pthread_join(thread, NULL);
        if (i == 4)
            records = storage(rig).host_bytes;
    }
    BETWEEN(storage(rig).peak_reserved_bytes, GIB, GIB + GIB / 20);
    AT_MOST(storage(rig).host_bytes, records);
}

/* The pool has no other memory to give, so the allocation has to wait. */
PLAIN_TEST(order, a_full_visible_pool_waits_for_the_held_transfer)
{
    rig rig = rig_open("auto", "");
    gpumem_buffer *target = TAKE(rig.stream, 2 * MIB);
    for (gpumem_kind kind = GPUMEM_KIND_STAGING; kind <= GPUMEM_KIND_PINNED; kind++) {
        MUST(gpumem_device_trim(rig.device));
        MUST(gpumem_device_set_budget(rig.device, kind, 2 * MIB));
        gpumem_buffer *buffer = TAKE_WITH(rig.stream, 2 * MIB, .kind = kind);
        memset(MAP(buffer), (int)kind, 2 * MIB);
        MUST(gpumem_buffer_unmap(buffer));
        gate *gate = gate_close(rig.stream, 30);
        MUST(gpumem_copy(rig.stream, target, 0, buffer, 0, 2 * MIB));
        gpumem_buffer_release(buffer);
        buffer = TAKE_WITH(rig.stream, 2 * MIB, .kind = kind);
        memset(MAP(buffer), 0xEE, 2 * MIB);
        gpumem_buffer_release(buffer);
        CHECK(!gate_open(gate));
        HOLDS(rig.stream, target, (uint8_t)kind);
    }
    gpumem_buffer_release(target);
    rig_close(&rig);
}

typedef struct owned {
    gpumem_buffer *buffer;
    uint8_t *bytes;
    _Atomic int releases;
} owned;

static void spoil(void *context)
{
    owned *source = context;
    memset(source->bytes, 0xDD, gpumem_buffer_size(source->buffer));
    source->releases++;
}

/* A device reads page-locked memory only when the stream gets there. */
PLAIN_TEST(order, page_locked_owned_sources_outlive_their_held_copies)
{
    rig rig = rig_open("auto", "");
    for (uint64_t size = 100; size < 3 * MIB; size *= 150) {
        gpumem_buffer *buffers[] = {TAKE(rig.stream, size), TAKE(rig.stream, size)};
        owned sources[2] = {0};
        for (int i = 0; i < 2; i++) {
            sources[i].buffer = TAKE_WITH(rig.stream, size, .kind = GPUMEM_KIND_PINNED);
            sources[i].bytes = memset(MAP(sources[i].buffer), i + 1, size);
            MUST(gpumem_buffer_unmap(sources[i].buffer));
        }
        gate *gate = gate_close(rig.stream, 30);
        for (int i = 0; i < 2; i++) {
            MUST(gpumem_copy(rig.stream, buffers[1], 0, buffers[0], 0, size));
            MUST(gpumem_write_owned(rig.stream, buffers[0], 0, sources[i].bytes, size, spoil,
                                    &sources[i]));
        }
        gate_open(gate);
        HOLDS(rig.stream, buffers[1], 1);
        HOLDS(rig.stream, buffers[0], 2);
        release_all(buffers, 2);
        MUST(gpumem_device_trim(rig.device));
        for (int i = 0; i < 2; i++) {
            EQUAL((uint64_t)sources[i].releases, 1);
            gpumem_buffer_release(sources[i].buffer);
        }
    }
    rig_close(&rig);
}

/* The holes hold bytes that the held stream has yet to read through their old addresses. */
PLAIN_TEST(order, pages_move_to_another_stream_while_their_reads_are_held)
{
    rig rig = rig_open("paged", "borrow = on\n");
    gpumem_stream *taker = new_stream(&rig);
    gpumem_buffer *buffers[6];
    set_budget(&rig, COUNT(buffers) * 8 * MIB);
    for (size_t i = 0; i < COUNT(buffers); i++) {
        buffers[i] = TAKE(rig.stream, 8 * MIB);
        PAINT(rig.stream, buffers[i], (uint8_t)(i + 1));
    }
    gate *gate = HOLD(rig.stream);
    for (size_t i = 0; i < COUNT(buffers); i += 2) {
        MUST(gpumem_copy(rig.stream, buffers[i + 1], 0, buffers[i], 0, 8 * MIB));
        release_all(&buffers[i], 1);
    }
    gpumem_buffer *stitched = TAKE(taker, 24 * MIB);
    PAINT(taker, stitched, 0x55);
    CHECK(is_held_back(taker));
    LET_GO(gate);
    HOLDS(taker, stitched, 0x55);
    for (size_t i = 1; i < COUNT(buffers); i += 2)
        HOLDS(rig.stream, buffers[i], (uint8_t)i);
    gpumem_buffer_release(stitched);
    release_all(buffers, COUNT(buffers));
    gpumem_stream_release(taker);
    rig_close(&rig);
}

BORROWING_TEST(order, a_full_budget_serves_a_range_that_is_pending_elsewhere)
{
    gpumem_stream *taker = new_stream(rig);
    set_budget(rig, 40 * MIB);
    gpumem_buffer *buffers[] = {TAKE(rig->stream, 32 * MIB), TAKE(taker, 8 * MIB)};
    EQUAL(storage(rig).reserved_bytes, 40 * MIB);
    MUST(gpumem_fill(rig->stream, buffers[0], 0, 0, KIB));
    gate *gate = HOLD(rig->stream);
    MUST(gpumem_fill(rig->stream, buffers[0], 0, 1, KIB));
    gpumem_buffer_release(buffers[0]);
    buffers[0] = TAKE(taker, 32 * MIB);
    MUST(gpumem_fill(taker, buffers[0], 0, 2, KIB));
    CHECK(is_held_back(taker));
    LET_GO(gate);
    MUST(gpumem_stream_sync(rig->stream));
    HOLDS_AT(taker, buffers[0], 0, KIB, 2);
    release_all(buffers, COUNT(buffers));
    gpumem_stream_release(taker);
}
