/* Hazards 28 and 34: what a bare stream finds in a record that earlier streams have had. */
#include "hazards/bare.h"

#include <pthread.h>

/* Captures a graph with a temporary and an output, destroys it, and gives the output. */
static void *capture_output(const rig *rig, void *native, uint64_t size)
{
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    cycle(rig, native, KIB);
    void *output = take_on(rig, native, size);
    DRIVER(destroy_executable, finish_capture(native));
    native_context_leave(0);
    return output;
}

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

/* The next graph may be launched on any stream, whichever one captures it. */
PLAIN_TEST(bare_fake, a_later_graph_does_not_get_an_output_that_is_still_read)
{
    need_fake();
    need_busy_destruction();
    for (int variant = 0; variant < 6; variant++) {
        rig rig = rig_open("auto", "");
        void *native = native_stream_create();
        if (variant & 1)
            cycle(&rig, native, KIB);
        void *output = capture_output(&rig, native, SIZE);
        gate *gate = hold_bare(&rig, native);
        MUST(gpumem_free_on(rig.device, native, output));
        if (variant >= 2) {
            variant >= 4 ? end_with_notice(&rig, native) : native_stream_destroy(native);
            native = native_stream_create();
        }
        void *next = capture_output(&rig, native, SIZE);
        CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
        LET_GO(gate);
        MUST(gpumem_free_on(rig.device, native, next));
        native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

PLAIN_TEST(bare_fake, a_graph_for_each_step_takes_bounded_memory_and_waits_for_nothing)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    gate *gate = HOLD(rig.stream);
    for (int i = 0; i < 5000; i++)
        MUST(gpumem_free_on(rig.device, native, capture_output(&rig, native, SIZE)));
    LET_GO(gate);
    AT_MOST(storage(&rig).peak_reserved_bytes, 2 * SIZE);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* The branch frees the memory or announces its use. A wait for the device ends neither. */
PLAIN_TEST(bare_fake, two_branches_of_a_graph_do_not_share_memory)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *origin = native_stream_create();
    void *branch = native_stream_create();
    native_context_enter(0);
    DRIVER(begin, origin, MODE_RELAXED);
    void *freed = take_on(&rig, origin, SIZE);
    gpumem_buffer *buffer = take_for(&rig, origin, GPUMEM_KIND_STORAGE, 0);
    uint64_t used = gpumem_buffer_address(buffer);
    order_behind(branch, origin);
    MUST(gpumem_free_on(rig.device, branch, freed));
    MUST(gpumem_buffer_record_use_on(buffer, branch));
    gpumem_buffer_release(buffer);
    MUST(gpumem_device_sync(rig.device));
    uint64_t next = cycle(&rig, origin, SIZE);
    CHECK(are_apart(next, (uintptr_t)freed) && are_apart(next, used));
    order_behind(origin, branch);
    DRIVER(destroy_executable, finish_capture(origin));
    native_context_leave(0);
    native_stream_destroy(origin);
    native_stream_destroy(branch);
    await_no_memory(&rig);
    rig_close(&rig);
}

/* The first graph is destroyed before or after the second is captured. A trim ends its arena. */
static void free_an_earlier_graphs_output(bool is_gone_first)
{
    need_fake();
    need_cuda_or_hip();
    rig rig = rig_open("auto", "");
    void *native = native_stream_create();
    native_context_enter(0);
    DRIVER(begin, native, MODE_RELAXED);
    void *output = take_on(&rig, native, SIZE);
    void *producer = finish_capture(native);
    if (is_gone_first) {
        DRIVER(destroy_executable, producer);
        MUST(gpumem_device_trim(rig.device));
    }
    DRIVER(begin, native, MODE_RELAXED);
    MUST(gpumem_free_on(rig.device, native, output));
    void *consumer = finish_capture(native);
    if (!is_gone_first)
        DRIVER(destroy_executable, producer);
    MUST(gpumem_device_sync(rig.device));
    void *next = capture_output(&rig, native, SIZE);
    CHECK(are_apart((uintptr_t)next, (uintptr_t)output));
    MUST(gpumem_free_on(rig.device, native, next));
    DRIVER(destroy_executable, consumer);
    native_context_leave(0);
    native_stream_destroy(native);
    await_no_memory(&rig);
    rig_close(&rig);
}

PLAIN_TEST(bare_fake, a_graph_keeps_an_earlier_ones_output_that_it_frees)
{
    free_an_earlier_graphs_output(false);
    free_an_earlier_graphs_output(true);
}

/* Each graph frees the output of the one before it, which is destroyed only afterwards. */
PLAIN_TEST(bare_fake, a_chain_of_graphs_takes_bounded_memory)
{
    need_fake();
    need_cuda_or_hip();
    for (int has_budget = 0; has_budget < 2; has_budget++) {
        rig rig = rig_open("auto", "");
        if (has_budget)
            set_budget(&rig, 8 * SIZE);
        void *native = native_stream_create();
        void *output = NULL;
        void *earlier = NULL;
        native_context_enter(0);
        for (int i = 0; i < 400; i++) {
            DRIVER(begin, native, MODE_RELAXED);
            void *next = take_on(&rig, native, SIZE);
            MUST(gpumem_free_on(rig.device, native, output));
            void *graph = finish_capture(native);
            if (earlier)
                DRIVER(destroy_executable, earlier);
            earlier = graph;
            output = next;
        }
        AT_MOST(storage(&rig).peak_reserved_bytes, 2 * GIB);
        DRIVER(destroy_executable, earlier);
        MUST(gpumem_free_on(rig.device, native, output));
        native_context_leave(0);
        native_stream_destroy(native);
        await_no_memory(&rig);
        rig_close(&rig);
    }
}

PLAIN_TEST(bare_fake, a_stream_and_a_graph_for_each_step_take_bounded_memory)
{
    need_fake();
    need_busy_destruction();
    rig rig = rig_open("auto", "");
    for (int i = 0; i < 8000; i++) {
        void *native = native_stream_create();
        void *output = capture_output(&rig, native, SIZE);
        native_context_enter(0);
        kernel_copy(native, (uintptr_t)output, (uintptr_t)output + KIB, KIB);
        native_context_leave(0);
        MUST(gpumem_free_on(rig.device, native, output));
        native_stream_destroy(native);
        if (i > 4000 && i % 50 == 0)
            MUST(gpumem_device_sync(rig.device));
    }
    AT_MOST(storage(&rig).peak_reserved_bytes, 2 * GIB);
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
