/* Hazards 28 and 34: what a bare stream finds in a record that earlier streams have had. */
#include "hazards/bare.h"

#include <pthread.h>

/* gpumem first meets the stream while it captures, when the driver does not tell which it is. */
static void *begin_with_a_capture(const rig *rig)
{
    void *native = native_stream_create();
    capture_output(rig, native, 0);
    return native;
}

/* Three streams have one handle. The second frees the first one's buffer, to which another
 * reference may be left. */
PLAIN_TEST(bare_fake, a_stream_that_only_captured_is_not_taken_for_the_next)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    for (int variant = 0; variant < 4; variant++) {
        void *native = native_stream_create();
        void *pointer = take_on(&rig, native, SIZE);
        gpumem_buffer *reference = NULL;
        if (variant & 2)
            MUST(gpumem_buffer_find(rig.device, (uintptr_t)pointer, &reference));
        end_with_notice(&rig, native);
        native = begin_with_a_capture(&rig);
        gate *gate = hold_bare(&rig, native);
        MUST(gpumem_free_on(rig.device, native, pointer));
        variant & 1 ? end_with_notice(&rig, native) : native_stream_destroy(native);
        native = native_stream_create();
        cycle(&rig, native, KIB);
        gpumem_buffer_release(reference);
        CHECK(are_apart(cycle(&rig, native, SIZE), (uintptr_t)pointer));
        LET_GO(gate);
        end_with_notice(&rig, native);
    }
    rig_close(&rig);
}

/* Each drops the result of the one before it. */
PLAIN_TEST(bare_fake, streams_that_capture_first_pass_their_memory_on)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    uint64_t first = 0;
    gpumem_buffer *result = NULL;
    for (int i = 0; i < 8; i++) {
        void *native = begin_with_a_capture(&rig);
        gpumem_buffer_release(result);
        MUST(gpumem_alloc_on(rig.device, native, KIB, NULL, &result));
        uint64_t address = cycle(&rig, native, SIZE);
        first = first ? first : address;
        EQUAL(address, first);
        end_with_notice(&rig, native);
    }
    gpumem_buffer_release(result);
    rig_close(&rig);
}

/* The freeing stream's signal does not bring back what a destroyed stream allocated. */
PLAIN_TEST(bare_fake, results_that_outlive_their_streams_take_bounded_memory)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    void *lasting = native_stream_create();
    void *results[3] = {0};
    make_a_graph();
    for (size_t i = 0; i < 1000; i++) {
        void *native = native_stream_create();
        void *result = take_on(&rig, native, 8 * SIZE);
        native_stream_destroy(native);
        MUST(gpumem_free_on(rig.device, lasting, results[i % COUNT(results)]));
        results[i % COUNT(results)] = result;
    }
    AT_MOST(storage(&rig).peak_reserved_bytes, 3 * GIB);
    for (size_t i = 0; i < COUNT(results); i++)
        MUST(gpumem_free_on(rig.device, lasting, results[i]));
    native_stream_destroy(lasting);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* Past 256 records each new stream takes an empty one, and nothing here waits for the device. */
PLAIN_TEST(bare_fake, streams_that_only_free_leave_no_events_behind)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    make_a_graph();
    void *natives[3000];
    for (size_t i = 0; i < COUNT(natives); i++) {
        void *pointer = take_on(&rig, NULL, 64 * KIB);
        natives[i] = native_stream_create();
        native_context_enter(0);
        kernel_copy(natives[i], (uintptr_t)pointer, (uintptr_t)pointer + KIB, KIB);
        native_context_leave(0);
        MUST(gpumem_free_on(rig.device, natives[i], pointer));
        fake->run();
    }
    AT_MOST(fake->usage(0).events, COUNT(natives) / 3);
    for (size_t i = 0; i < COUNT(natives); i++)
        native_stream_destroy(natives[i]);
    rig_close(&rig);
}

static void *work_on_own_default_stream(void *argument)
{
    const rig *rig = argument;
    uint64_t address = cycle(rig, PER_THREAD_STREAM, SIZE);
    MUST(gpumem_device_end_stream(rig->device, PER_THREAD_STREAM));
    native_context_enter(0);
    kernel_copy(PER_THREAD_STREAM, address, address + KIB, KIB);
    DRIVER(sync_stream, PER_THREAD_STREAM);
    native_context_leave(0);
    return NULL;
}

/* A thread mostly gets the slot of one that has ended. A signal for that one's stream would go on
 * the legacy stream, which waits for every blocking stream and holds up every per-thread one. */
PLAIN_TEST(bare_fake, a_new_threads_default_stream_waits_for_no_other)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *blocking = NULL;
    native_context_enter(0);
    DRIVER(create_stream, &blocking, 0);
    native_context_leave(0);
    gate *gate = hold_bare(&rig, blocking);
    for (int i = 0; i < 8; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, work_on_own_default_stream, &rig) == 0);
        pthread_join(thread, NULL);
    }
    LET_GO(gate);
    native_stream_destroy(blocking);
    rig_close(&rig);
}
