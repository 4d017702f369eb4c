/* Hazard 34: bare streams beside a kernel that never ends, which a held stream stands for. A wait
 * for the whole device would outlast the hold, and fail the test when that is let go. */
#include "hazards/bare.h"

/* Together these pass the amount of stranded memory at which an allocation waits for the device. */
enum {
    ROUNDS = 300
};

/* Allocates on the default stream, has `user` use it, releases it, and tells where it was. */
static uint64_t cycle_used_on(const rig *rig, void *user, uint64_t size)
{
    gpumem_buffer *buffer = NULL;
    MUST(gpumem_alloc_on(rig->device, NULL, size, NULL, &buffer));
    uint64_t address = gpumem_buffer_address(buffer);
    MUST(gpumem_buffer_record_use_on(buffer, user));
    gpumem_buffer_release(buffer);
    return address;
}

static void use_beside_an_endless_kernel(bool after_a_graph)
{
    rig rig = rig_open("auto", "");
    streams on = open_streams(&rig);
    void *user = gpumem_stream_native(on.taker);
    if (after_a_graph)
        make_a_graph();
    gate *gate = HOLD(on.reader);
    for (int i = 0; i < ROUNDS; i++)
        cycle_used_on(&rig, user, SIZE);
    AT_MOST(storage(&rig).reserved_bytes, 4 * SIZE);
    cycle(&rig, user, 8 * SIZE); /* which needs new memory, and so looks at what is stranded */
    LET_GO(gate);

    gate = HOLD(on.taker);
    uint64_t used = cycle_used_on(&rig, user, SIZE);
    for (int i = 0; i < 8; i++)
        CHECK(are_apart(cycle_used_on(&rig, user, SIZE), used));
    LET_GO(gate);
    close_streams(&on);
    rig_close(&rig);
}

PLAIN_TEST(bare, memory_that_a_bare_stream_used_waits_for_that_stream_alone)
{
    use_beside_an_endless_kernel(false);
}

PLAIN_TEST(bare, so_does_memory_that_a_bare_stream_used_after_a_graph)
{
    need_cuda_or_hip();
    use_beside_an_endless_kernel(true);
}

PLAIN_TEST(bare, a_successors_signal_does_not_end_a_destroyed_streams_use)
{
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    for (int gives_notice = 0; gives_notice < 2; gives_notice++) {
        void *native = native_stream_create();
        gate *gate = hold_bare(&rig, native);
        uint64_t used = cycle_used_on(&rig, native, SIZE);
        gives_notice ? end_with_notice(&rig, native) : native_stream_destroy(native);
        native = native_stream_create();
        for (int i = 0; i < 8; i++)
            CHECK(are_apart(cycle_used_on(&rig, native, SIZE), used));
        LET_GO(gate);
        native_stream_destroy(native);
        MUST(gpumem_device_trim(rig.device));
    }
    rig_close(&rig);
}

/* The buffer is released before the next stream takes the handle over, or after. */
PLAIN_TEST(bare_fake, what_streams_used_before_they_vanished_is_bounded)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    make_a_graph();
    for (int releases_late = 0; releases_late < 2; releases_late++) {
        gpumem_buffer *late = NULL;
        for (int i = 0; i < 16; i++) {
            void *native = native_stream_create();
            gpumem_buffer *buffer = NULL;
            MUST(gpumem_alloc_on(rig.device, NULL, 256 * MIB, NULL, &buffer));
            MUST(gpumem_buffer_record_use_on(buffer, native));
            gpumem_buffer_release(releases_late ? late : buffer);
            late = releases_late ? buffer : NULL;
            native_stream_destroy(native);
        }
        gpumem_buffer_release(late);
        AT_MOST(storage(&rig).reserved_bytes, 2 * GIB);
        MUST(gpumem_device_trim(rig.device));
    }
    rig_close(&rig);
}

PLAIN_TEST(bare_fake, what_many_streams_use_in_turn_is_bounded)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    make_a_graph();
    void *natives[200];
    for (size_t i = 0; i < COUNT(natives); i++)
        natives[i] = native_stream_create();
    for (size_t i = 0; i < 5 * COUNT(natives); i++)
        cycle_used_on(&rig, natives[i % COUNT(natives)], SIZE);
    AT_MOST(storage(&rig).reserved_bytes, 2 * GIB);
    for (size_t i = 0; i < COUNT(natives); i++)
        native_stream_destroy(natives[i]);
    rig_close(&rig);
}

/* Each request keeps a small result, and two clients allocate. The driver chooses among how many
 * handles it goes round, and each keeps what was freed on it. */
PLAIN_TEST(bare, streams_that_end_with_notice_wait_for_no_other)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *results[ROUNDS];
    void *natives[2 * ROUNDS];
    size_t made = 0;
    for (int after_a_graph = 0; after_a_graph < 2; after_a_graph++) {
        gate *gate = HOLD(rig.stream);
        for (size_t i = 0; i < ROUNDS; i++) {
            void *native = natives[made++] = native_stream_create();
            cycle(&rig, native, SIZE);
            cycle_for(&rig, native, GPUMEM_KIND_STORAGE, 1);
            cycle_used_on(&rig, native, SIZE);
            results[i] = take_on(&rig, native, KIB);
            end_with_notice(&rig, native);
        }
        AT_MOST(storage(&rig).reserved_bytes, (5 * count_distinct(natives, made) + 4) * SIZE);
        cycle(&rig, NULL, 8 * SIZE); /* which needs new memory, and so looks at what is stranded */
        LET_GO(gate);
        for (size_t i = 0; i < ROUNDS; i++)
            MUST(gpumem_free_on(rig.device, NULL, results[i]));
        MUST(gpumem_device_trim(rig.device));
        make_a_graph();
    }
    rig_close(&rig);
}

/* Each stream is still busy when the next one begins, and one never finishes. */
PLAIN_TEST(bare_fake, a_successor_takes_the_memory_of_whichever_stream_has_finished)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    make_a_graph();
    gate *gates[2] = {0};
    uint64_t busy[2] = {0};
    for (int i = 0; i < ROUNDS; i++) {
        void *native = native_stream_create();
        uint64_t address = cycle(&rig, native, SIZE);
        CHECK(are_apart(address, busy[0]) && are_apart(address, busy[1]));
        if (i > 1)
            LET_GO(gates[1]);
        gates[i > 0] = hold_bare(&rig, native);
        busy[i > 0] = address;
        end_with_notice(&rig, native);
    }
    AT_MOST(storage(&rig).reserved_bytes, 6 * SIZE);
    cycle(&rig, NULL, SIZE); /* which needs new memory, and so looks at how much is stranded */
    LET_GO(gates[0]);
    LET_GO(gates[1]);
    rig_close(&rig);
}

/* Four streams have one handle, and only the second is busy. The third allocates nothing. */
PLAIN_TEST(bare_fake, a_notice_covers_only_its_own_stream)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    cycle(&rig, native, SIZE);
    end_with_notice(&rig, native);
    native = native_stream_create();
    uint64_t pending = cycle(&rig, native, SIZE);
    gate *gate = hold_bare(&rig, native);
    native_stream_destroy(native);
    end_with_notice(&rig, native_stream_create());
    native = native_stream_create();
    CHECK(are_apart(cycle(&rig, native, SIZE), pending));
    LET_GO(gate);
    native_stream_destroy(native);
    rig_close(&rig);
}

PLAIN_TEST(bare_fake, what_was_used_anywhere_is_bounded)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    make_a_graph();
    for (int i = 0; i < ROUNDS; i++) {
        gpumem_buffer *buffer = take_for(&rig, NULL, GPUMEM_KIND_STORAGE, 0);
        MUST(gpumem_buffer_record_use_anywhere(buffer));
        gpumem_buffer_release(buffer);
    }
    AT_MOST(storage(&rig).reserved_bytes, 2 * GIB);
    rig_close(&rig);
}

/* A signal would become part of the graph, and asking whether the stream is idle would spoil it. */
PLAIN_TEST(bare, a_use_on_a_capturing_stream_leaves_the_capture_valid)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    gpumem_buffer *buffer = take_for(&rig, NULL, GPUMEM_KIND_STORAGE, 0);
    cycle_used_on(&rig, native, SIZE);
    native_context_enter(0);
    DRIVER(begin, native, MODE_GLOBAL);
    MUST(gpumem_buffer_record_use_on(buffer, native));
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    gpumem_buffer_release(buffer);
    native_stream_destroy(native);
    rig_close(&rig);
}

/* A stream that captures cannot be told from the others that have its handle. */
PLAIN_TEST(bare_fake, no_successors_signal_ends_a_use_that_was_announced_in_a_capture)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    cycle_used_on(&rig, native, KIB);
    end_with_notice(&rig, native);

    native = native_stream_create();
    gate *gate = hold_bare(&rig, native);
    void *freed = take_on(&rig, NULL, SIZE);
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    uint64_t used = cycle_used_on(&rig, native, SIZE);
    MUST(gpumem_free_on(rig.device, native, freed));
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    native_stream_destroy(native);

    native = native_stream_create();
    for (int i = 0; i < 8; i++) {
        uint64_t next = cycle_used_on(&rig, native, SIZE);
        CHECK(are_apart(next, used) && are_apart(next, (uintptr_t)freed));
    }
    LET_GO(gate);
    native_stream_destroy(native);
    rig_close(&rig);
}

PLAIN_TEST(bare_fake, a_notice_brings_back_what_the_stream_used)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    make_a_graph();
    void *native = native_stream_create();
    gate *gate = HOLD(rig.stream);
    uint64_t used = cycle_used_on(&rig, native, 2 * GIB);
    end_with_notice(&rig, native);
    EQUAL(cycle(&rig, NULL, 2 * GIB), used);
    cycle(&rig, NULL, 3 * GIB); /* which needs new memory, and so looks at what is stranded */
    LET_GO(gate);
    rig_close(&rig);
}

/* Hundreds of handles come round again and again, and every stream uses one lasting buffer. */
PLAIN_TEST(bare_fake, vanished_streams_that_used_little_make_no_allocation_wait)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    make_a_graph();
    gpumem_buffer *lasting = take_for(&rig, NULL, GPUMEM_KIND_STORAGE, 0);
    void *natives[ROUNDS];
    uint64_t host_bytes = 0;
    gate *gate = HOLD(rig.stream);
    for (int turn = 0; turn < 6; turn++) {
        for (size_t i = 0; i < ROUNDS; i++)
            MUST(gpumem_buffer_record_use_on(lasting, natives[i] = native_stream_create()));
        for (size_t i = 0; i < ROUNDS; i++)
            native_stream_destroy(natives[i]);
        host_bytes = turn > 1 ? host_bytes : storage(&rig).host_bytes;
    }
    EQUAL(storage(&rig).host_bytes, host_bytes);
    cycle(&rig, NULL, SIZE); /* which needs new memory, and so looks at what is stranded */
    LET_GO(gate);
    gpumem_buffer_release(lasting);
    rig_close(&rig);
}

PLAIN_TEST(bare_fake, a_buffer_that_many_streams_used_counts_once_and_comes_back_with_the_rest)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("paged", "");
    make_a_graph();
    MUST(gpumem_device_sync(rig.device)); /* which finds out that there is no fence */
    void *natives[64];
    gpumem_buffer *buffers[COUNT(natives) + 1];
    for (size_t i = 0; i < COUNT(buffers); i++)
        MUST(gpumem_alloc_on(rig.device, NULL, i ? SIZE / 2 : 2 * SIZE, NULL, &buffers[i]));
    for (size_t i = 0; i < COUNT(natives); i++) {
        MUST(gpumem_buffer_record_use_on(buffers[0], natives[i] = native_stream_create()));
        MUST(gpumem_buffer_record_use_on(buffers[i + 1], natives[i]));
    }
    gate *gate = HOLD(rig.stream);
    release_all(buffers, COUNT(buffers));
    cycle(&rig, NULL, 2 * SIZE);
    LET_GO(gate);
    MUST(gpumem_device_sync(rig.device));
    uint64_t reserved = storage(&rig).reserved_bytes;
    cycle(&rig, NULL, 32 * SIZE);
    EQUAL(storage(&rig).reserved_bytes, reserved);
    for (size_t i = 0; i < COUNT(natives); i++)
        native_stream_destroy(natives[i]);
    rig_close(&rig);
}

/* Every burst has one more busy stream than the last, and the streams of the last never finish. */
PLAIN_TEST(bare_fake, bursts_of_streams_that_end_with_notice_count_once)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    make_a_graph();
    gate *endless = HOLD(rig.stream);
    gate *gates[20];
    for (size_t burst = 1; burst <= COUNT(gates); burst++) {
        for (size_t i = 0; i + 1 < burst; i++)
            LET_GO(gates[i]);
        for (size_t i = 0; i < burst; i++) {
            void *native = native_stream_create();
            cycle(&rig, native, SIZE);
            gates[i] = hold_bare(&rig, native);
            end_with_notice(&rig, native);
        }
    }
    for (int i = 0; i < ROUNDS; i++) {
        void *native = native_stream_create();
        cycle(&rig, native, SIZE);
        end_with_notice(&rig, native);
    }
    for (size_t i = 0; i < COUNT(gates); i++)
        LET_GO(gates[i]);
    LET_GO(endless);
    AT_MOST(storage(&rig).reserved_bytes, 2 * COUNT(gates) * SIZE);
    rig_close(&rig);
}

/* Past 256 records, one that holds nothing goes to another stream. */
PLAIN_TEST(bare_fake, a_use_outlasts_hundreds_of_other_streams)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *natives[ROUNDS] = {native_stream_create()};
    gpumem_buffer *buffer = take_for(&rig, NULL, GPUMEM_KIND_STORAGE, 0);
    uint64_t used = gpumem_buffer_address(buffer);
    MUST(gpumem_buffer_record_use_on(buffer, natives[0]));
    for (size_t i = 1; i < ROUNDS; i++)
        cycle(&rig, natives[i] = native_stream_create(), KIB);
    MUST(gpumem_device_sync(rig.device));
    gate *gate = hold_bare(&rig, natives[0]);
    gpumem_buffer_release(buffer);
    CHECK(are_apart(cycle(&rig, NULL, SIZE), used));
    LET_GO(gate);
    for (size_t i = 0; i < ROUNDS; i++)
        native_stream_destroy(natives[i]);
    rig_close(&rig);
}

PLAIN_TEST(bare, a_wait_for_the_device_ends_a_use_that_no_signal_covers)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    make_a_graph();
    uint64_t used = cycle_used_on(&rig, gpumem_stream_native(rig.stream), SIZE);
    MUST(gpumem_device_sync(rig.device));
    EQUAL(cycle(&rig, NULL, SIZE), used);
    rig_close(&rig);
}

/* The second stream only writes and frees the first one's buffer, so gpumem never meets it. */
PLAIN_TEST(bare_fake, a_notice_does_not_cover_a_later_streams_free)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    void *pointer = take_on(&rig, native, SIZE);
    end_with_notice(&rig, native);
    gate *gate = hold_bare(&rig, native = native_stream_create());
    MUST(gpumem_free_on(rig.device, native, pointer));
    end_with_notice(&rig, native);
    CHECK(are_apart(cycle(&rig, native = native_stream_create(), SIZE), (uintptr_t)pointer));
    LET_GO(gate);
    native_stream_destroy(native);
    rig_close(&rig);
}

/* The graph may name what the stream freed, and no stream has taken the handle over. */
PLAIN_TEST(bare, after_a_graph_a_stream_that_gave_notice_keeps_its_memory)
{
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    make_a_graph();
    void *native = native_stream_create();
    uint64_t named = cycle(&rig, native, SIZE);
    end_with_notice(&rig, native);
    MUST(gpumem_device_sync(rig.device));
    CHECK(are_apart(cycle(&rig, NULL, SIZE), named));
    rig_close(&rig);
}

/* The fake runs a stream's work only once somebody waits for it or keeps asking. */
PLAIN_TEST(bare_fake, a_host_that_runs_far_ahead_of_its_ended_streams_takes_bounded_memory)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    make_a_graph();
    fake->set_patience(1U << 30);
    for (int i = 0; i < ROUNDS; i++) {
        void *native = native_stream_create();
        uint64_t address = cycle(&rig, native, SIZE);
        native_context_enter(0);
        kernel_copy(native, address, address + KIB, KIB);
        native_context_leave(0);
        end_with_notice(&rig, native);
    }
    AT_MOST(storage(&rig).reserved_bytes, 2 * GIB);
    rig_close(&rig);
}

PLAIN_TEST(bare, a_notice_needs_no_earlier_call_and_null_arguments_are_named)
{
    rig rig = rig_open("auto", "");
    streams on = open_streams(&rig);
    MUST(gpumem_device_end_stream(rig.device, gpumem_stream_native(on.home)));
    FAILS(INVALID_ARGUMENT, gpumem_device_end_stream(NULL, NULL));
    CONTAINS(gpumem_last_error(), "device");
    FAILS(INVALID_ARGUMENT, gpumem_buffer_record_use_on(NULL, NULL));
    CONTAINS(gpumem_last_error(), "buffer");
    cycle_used_on(&rig, gpumem_stream_native(on.taker), 0);
    close_streams(&on);
    rig_close(&rig);
}
