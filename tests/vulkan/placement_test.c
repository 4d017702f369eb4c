/* Streams that share a queue with one that waits for the application's semaphore, or for another
 * device. */
#include "vulkan/rig.h"

#define PATIENCE_NS UINT64_C(20000000000)

/* More streams than queues, so that each queue is shared whatever gpumem chooses. */
typedef struct crowd {
    rig rig;
    unsigned count;
    gpumem_stream *streams[3 * MOST_QUEUES];
    gpumem_buffer *buffers[3 * MOST_QUEUES];
} crowd;

static crowd crowd_on(rig rig)
{
    crowd made = {.rig = rig, .count = 3 * backend_queue_count()};
    for (unsigned i = 0; i < made.count; i++) {
        made.streams[i] = new_stream(&made.rig);
        made.buffers[i] = TAKE(made.streams[i], KIB);
        PAINT(made.streams[i], made.buffers[i], 0);
        HOLDS(made.streams[i], made.buffers[i], 0);
    }
    return made;
}

static crowd crowd_open(void)
{
    return crowd_on(rig_open("auto", ""));
}

static void crowd_close(crowd *crowd)
{
    release_all(crowd->buffers, crowd->count);
    for (unsigned i = 0; i < crowd->count; i++)
        gpumem_stream_release(crowd->streams[i]);
    rig_close(&crowd->rig);
}

static gpumem_fence mark(gpumem_stream *stream)
{
    gpumem_fence fence;
    MUST(gpumem_stream_mark(stream, &fence));
    return fence;
}

static void hold_first(crowd *crowd, unsigned count, gate **gates)
{
    for (unsigned i = 0; i < count; i++)
        gates[i] = HOLD(crowd->streams[i]);
}

/* The streams from `first` on complete new work. */
static void expect_progress(crowd *crowd, unsigned first, uint8_t byte)
{
    for (unsigned i = first; i < crowd->count; i++) {
        PAINT(crowd->streams[i], crowd->buffers[i], byte);
        MUST(gpumem_fence_wait(mark(crowd->streams[i]), PATIENCE_NS));
        HOLDS(crowd->streams[i], crowd->buffers[i], byte);
    }
}

PLAIN_TEST(placement, any_stream_can_signal_what_another_already_waits_for)
{
    need_queues(2);
    crowd crowd = crowd_open();
    VkDevice device = application_shared()->native.device;
    VkSemaphore semaphore = timeline_create(device);
    for (unsigned i = 1; i < crowd.count; i++) {
        MUST(stream_await(crowd.streams[0], semaphore, i));
        MUST(gpumem_copy(crowd.streams[0], crowd.buffers[0], 0, crowd.buffers[i], 0, KIB));
        gpumem_fence copied = mark(crowd.streams[0]);
        PAINT(crowd.streams[i], crowd.buffers[i], (uint8_t)i);
        MUST(stream_signal(crowd.streams[i], semaphore, i));
        MUST(gpumem_fence_wait(copied, PATIENCE_NS));
        HOLDS(crowd.streams[0], crowd.buffers[0], (uint8_t)i);
    }
    crowd_close(&crowd);
    VULKAN(DeviceWaitIdle, device);
    vk.DestroySemaphore(device, semaphore, NULL);
}

/* The second round needs the queues of the first to count as free again. */
PLAIN_TEST(placement, one_free_queue_serves_all_streams_that_do_not_wait)
{
    need_queues(2);
    crowd crowd = crowd_open();
    unsigned waiting = backend_queue_count() - 1;
    gate *gates[MOST_QUEUES] = {0};
    for (uint8_t round = 1; round <= 2; round++) {
        hold_first(&crowd, waiting, gates);
        expect_progress(&crowd, waiting, round);
        for (unsigned i = waiting; i-- > 0;) {
            CHECK(is_held_back(crowd.streams[i]));
            LET_GO(gates[i]);
            expect_progress(&crowd, i, round);
        }
        gpumem_stream *last = crowd.streams[crowd.count - 1];
        gates[0] = HOLD(last);
        crowd.count--;
        expect_progress(&crowd, 0, round);
        crowd.count++;
        LET_GO(gates[0]);
        MUST(gpumem_stream_sync(last));
    }
    crowd_close(&crowd);
}

PLAIN_TEST(placement, a_follower_of_a_waiting_stream_holds_nobody_up)
{
    need_queues(3);
    crowd crowd = crowd_open();
    gate *gate = HOLD(crowd.streams[0]);
    PAINT(crowd.streams[0], crowd.buffers[0], 7);
    MUST(gpumem_stream_wait(crowd.streams[1], mark(crowd.streams[0])));
    MUST(gpumem_copy(crowd.streams[1], crowd.buffers[1], 0, crowd.buffers[0], 0, KIB));
    CHECK(is_held_back(crowd.streams[1]));
    expect_progress(&crowd, 2, 1);
    LET_GO(gate);
    HOLDS(crowd.streams[1], crowd.buffers[1], 7);
    crowd_close(&crowd);
}

PLAIN_TEST(placement, a_released_stream_that_still_waits_holds_nobody_up)
{
    need_queues(2);
    crowd crowd = crowd_open();
    gpumem_stream *released = new_stream(&crowd.rig);
    gate *gate = HOLD(released);
    gpumem_stream_release(released);
    expect_progress(&crowd, 0, 1);
    LET_GO(gate);
    MUST(gpumem_device_trim(crowd.rig.device));
    expect_progress(&crowd, 0, 2);
    crowd_close(&crowd);
}

/* Streams that are created in a row take the queues in turn, so these two share a home. */
PLAIN_TEST(placement, a_wait_does_not_go_behind_another)
{
    need_queues(3);
    crowd crowd = crowd_open();
    gpumem_stream *second = crowd.streams[backend_queue_count()];
    gate *gates[] = {HOLD(crowd.streams[0]), HOLD(second)};
    LET_GO(gates[1]);
    MUST(gpumem_fence_wait(mark(second), PATIENCE_NS));
    LET_GO(gates[0]);
    crowd_close(&crowd);
}

/* Data cannot show a missing wait on lavapipe, which runs all queues as one. */
PLAIN_TEST(placement, a_stream_keeps_its_order_and_returns_home)
{
    need_queues(3);
    crowd crowd = crowd_open();
    gpumem_stream *stream = crowd.streams[backend_queue_count()];
    gpumem_buffer *large = TAKE(stream, 16 * MIB);
    PAINT(stream, large, 1);
    mark(stream);
    VkQueue home = watch.last_queue;
    for (uint8_t byte = 2; byte < 6; byte++) {
        gate *gate = HOLD(crowd.streams[0]);
        CHECK(watch.last_queue == home);
        PAINT(stream, large, byte);
        mark(stream);
        CHECK(watch.last_queue != home && watch.last_submit_waited);
        HOLDS(stream, large, byte);
        LET_GO(gate);
        MUST(gpumem_stream_sync(crowd.streams[0]));
        PAINT(stream, large, 0);
        mark(stream);
        CHECK(watch.last_queue == home && watch.last_submit_waited);
    }
    gpumem_buffer_release(large);
    crowd_close(&crowd);
}

/* All streams but those of one home follow a waiting one: as created, and then home by home. */
PLAIN_TEST(placement, guests_leave_the_last_queue_clear)
{
    need_queues(2);
    crowd crowd = crowd_open();
    unsigned queues = backend_queue_count();
    for (int by_home = 0; by_home < 2; by_home++) {
        gate *gate = HOLD(crowd.streams[0]);
        gpumem_fence fence = mark(crowd.streams[0]);
        for (unsigned step = 1; step < crowd.count; step++) {
            unsigned i = by_home ? (step % 3) * queues + step / 3 : step;
            if (i % queues == queues - 1)
                continue;
            MUST(gpumem_stream_wait(crowd.streams[i], fence));
            for (uint8_t byte = 1; byte <= 2; byte++) {
                PAINT(crowd.streams[i], crowd.buffers[i], byte);
                mark(crowd.streams[i]);
            }
        }
        expect_progress(&crowd, crowd.count - 1, 3);
        LET_GO(gate);
        for (unsigned i = 0; i < crowd.count; i++)
            MUST(gpumem_stream_sync(crowd.streams[i]));
    }
    crowd_close(&crowd);
}

PLAIN_TEST(placement, an_opened_device_runs_a_signal_however_many_streams_wait)
{
    need_queues(10); /* eight homes, a spare one, and perhaps one for binds */
    crowd crowd = crowd_on(rig_open_by_name("auto", ""));
    gpumem_vulkan_device native = {.struct_size = sizeof native};
    MUST(gpumem_vulkan_get_device(crowd.rig.device, &native));
    VkSemaphore semaphore = timeline_create(native.device);
    for (unsigned i = 1; i < crowd.count; i++)
        MUST(stream_await(crowd.streams[i], semaphore, 1));
    MUST(stream_signal(crowd.streams[0], semaphore, 1));
    expect_progress(&crowd, 0, 1);
    VULKAN(DeviceWaitIdle, native.device);
    vk.DestroySemaphore(native.device, semaphore, NULL);
    crowd_close(&crowd);
}

/* Stream 1 has no waiter on its home but a guest, and every other home has one of its own. */
PLAIN_TEST(placement, a_guest_makes_the_last_waiter_leave_its_home_clear)
{
    need_queues(3);
    crowd crowd = crowd_open();
    unsigned queues = backend_queue_count();
    gate *gates[MOST_QUEUES] = {HOLD(crowd.streams[0])};
    gates[1] = HOLD(crowd.streams[queues]);
    for (unsigned i = 2; i < queues; i++)
        gates[i] = HOLD(crowd.streams[i]);
    expect_progress(&crowd, queues + 1, 1);
    for (unsigned i = 0; i < queues; i++)
        LET_GO(gates[i]);
    crowd_close(&crowd);
}

/* With every queue blocked, a fill has to go behind the wait of stream 0. */
PLAIN_TEST(placement, a_follower_of_a_stream_that_is_stuck_holds_nobody_up)
{
    need_queues(3);
    crowd crowd = crowd_open();
    unsigned queues = backend_queue_count();
    gate *gates[MOST_QUEUES] = {0};
    hold_first(&crowd, queues, gates);
    PAINT(crowd.streams[queues], crowd.buffers[queues], 1);
    gpumem_fence stuck = mark(crowd.streams[queues]);
    for (unsigned i = 1; i < queues; i++) {
        LET_GO(gates[i]);
        MUST(gpumem_stream_sync(crowd.streams[i]));
    }
    MUST(gpumem_stream_wait(crowd.streams[1], stuck));
    CHECK(is_held_back(crowd.streams[1]));
    expect_progress(&crowd, queues + 1, 2);
    LET_GO(gates[0]);
    HOLDS(crowd.streams[queues], crowd.buffers[queues], 1);
    crowd_close(&crowd);
}

/* The guest's queue gets a second wait, from the stream whose home it is. */
PLAIN_TEST(placement, a_guest_is_not_forgotten_behind_a_later_wait)
{
    need_queues(3);
    crowd crowd = crowd_open();
    unsigned queues = backend_queue_count();
    gate *gates[MOST_QUEUES + 1] = {HOLD(crowd.streams[0])};
    gates[queues] = HOLD(crowd.streams[queues]);
    for (unsigned i = 2; i < queues - 1; i++)
        gates[i] = HOLD(crowd.streams[i]);
    gates[1] = HOLD(crowd.streams[1]);
    gates[queues - 1] = HOLD(crowd.streams[queues - 1]);
    expect_progress(&crowd, queues + 1, 1);
    for (unsigned i = 0; i <= queues; i++)
        LET_GO(gates[i]);
    crowd_close(&crowd);
}

/* A fill goes behind the wait of stream 0, and is taken to run on after that wait has ended. */
PLAIN_TEST(placement, a_stream_is_free_once_the_wait_ahead_of_it_ends)
{
    need_queues(2);
    crowd crowd = crowd_open();
    unsigned queues = backend_queue_count();
    gpumem_stream *stream = crowd.streams[queues];
    gate *gates[MOST_QUEUES] = {0};
    hold_first(&crowd, queues, gates);
    PAINT(stream, crowd.buffers[queues], 1);
    VkSemaphore semaphore = VK_NULL_HANDLE;
    uint64_t value = 0;
    MUST(gpumem_vulkan_fence_semaphore(mark(stream), &semaphore, &value));
    watch.stalled_semaphore = semaphore;
    for (unsigned i = 0; i < queues; i++) {
        LET_GO(gates[i]);
        MUST(gpumem_stream_sync(crowd.streams[i]));
    }
    gates[0] = HOLD(crowd.streams[0]);
    PAINT(stream, crowd.buffers[queues], 2);
    gpumem_fence painted = mark(stream);
    watch.stalled_semaphore = VK_NULL_HANDLE;
    MUST(gpumem_fence_wait(painted, PATIENCE_NS));
    LET_GO(gates[0]);
    crowd_close(&crowd);
}

/* Another device, whose stream reaches each value only when the test signals it. */
typedef struct stranger {
    application *own;
    rig rig;
    VkSemaphore semaphore;
} stranger;

static stranger stranger_open(void)
{
    application *own = application_create(GPUMEM_VULKAN_TIMELINE_SEMAPHORE);
    return (stranger){own, rig_wrap(&own->native), timeline_create(own->native.device)};
}

static gpumem_fence stranger_fence(const stranger *other, uint64_t value)
{
    MUST(stream_await(other->rig.stream, other->semaphore, value));
    return mark(other->rig.stream);
}

static void stranger_reach(const stranger *other, uint64_t value)
{
    semaphore_signal(other->own->native.device, other->semaphore, value);
}

static void stranger_close(stranger *other)
{
    rig_close(&other->rig);
    VULKAN(DeviceWaitIdle, other->own->native.device);
    vk.DestroySemaphore(other->own->native.device, other->semaphore, NULL);
    application_destroy(other->own);
}

PLAIN_TEST(placement, a_wait_for_another_device_holds_only_its_stream_and_followers)
{
    need_queues(3);
    crowd crowd = crowd_open();
    stranger other = stranger_open();
    for (uint8_t round = 1; round <= 2; round++) {
        MUST(gpumem_stream_wait(crowd.streams[0], stranger_fence(&other, round)));
        PAINT(crowd.streams[0], crowd.buffers[0], round);
        MUST(gpumem_stream_wait(crowd.streams[1], mark(crowd.streams[0])));
        MUST(gpumem_copy(crowd.streams[1], crowd.buffers[1], 0, crowd.buffers[0], 0, KIB));
        CHECK(is_held_back(crowd.streams[0]) && is_held_back(crowd.streams[1]));
        expect_progress(&crowd, 2, round);
        stranger_reach(&other, round);
        HOLDS(crowd.streams[1], crowd.buffers[1], round);
    }
    crowd_close(&crowd);
    stranger_close(&other);
}

PLAIN_TEST(placement, waits_for_another_device_end_in_turn_also_on_a_released_stream)
{
    need_queues(2);
    rig rig = rig_open("auto", "");
    stranger other = stranger_open();
    gpumem_stream *stream = new_stream(&rig);
    gpumem_buffer *buffer = TAKE(stream, KIB);
    gpumem_fence painted[2];
    for (uint8_t i = 0; i < 2; i++) {
        MUST(gpumem_stream_wait(stream, stranger_fence(&other, i + 1U)));
        PAINT(stream, buffer, i + 1U);
        painted[i] = mark(stream);
    }
    stranger_reach(&other, 1);
    MUST(gpumem_fence_wait(painted[0], PATIENCE_NS));
    CHECK(is_held_back(stream));
    MUST(gpumem_stream_wait(rig.stream, painted[1]));
    MUST(gpumem_buffer_use(buffer, rig.stream));
    gpumem_stream_release(stream);
    stranger_reach(&other, 2);
    HOLDS(rig.stream, buffer, 2);
    gpumem_buffer_release(buffer);
    rig_close(&rig);
    stranger_close(&other);
}

PLAIN_TEST(placement, with_one_queue_the_host_waits_for_another_device)
{
    gpumem_vulkan_device native = application_shared()->native;
    native.queue_count = 1;
    rig narrow = rig_wrap(&native);
    application *own = application_create(GPUMEM_VULKAN_TIMELINE_SEMAPHORE);
    rig other = rig_wrap(&own->native);
    gpumem_buffer *buffer = TAKE(other.stream, 64 * MIB);
    PAINT(other.stream, buffer, 1);
    gpumem_fence painted = mark(other.stream);
    MUST(gpumem_stream_wait(narrow.stream, painted));
    MUST(gpumem_fence_wait(painted, 0));
    gpumem_buffer_release(buffer);
    rig_close(&other);
    application_destroy(own);
    rig_close(&narrow);
}
