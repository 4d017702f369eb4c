/* Signals that would run after a wait for them, and valid programs that look much the same. */
#include "vulkan/rig.h"

#include <stdio.h>
#include <unistd.h>

#define PATIENCE_NS UINT64_C(20000000000)

/* A null semaphore stands for none. */
typedef struct point {
    VkSemaphore semaphore;
    uint64_t value;
} point;

typedef struct batch {
    point wait, signal;
} batch;

/* A gpumem device of its own. Streams take the queues in turn, so with two queues the first and the
 * third share a home. */
typedef struct scene {
    rig rig;
    gpumem_stream *streams[3], *transfers[2];
    gpumem_buffer *buffer;
    VkSemaphore timeline, other, brake, binaries[2];
    bool uses_submit2;

    /* A submission that a thread makes, since it may be kept back. */
    gpumem_stream *signaller;
    point signal;
    pthread_t thread;
    gpumem_status status;
    char message[512];
} scene;

#define DEVICE (application_shared()->native.device)

static bool has_submit2(void)
{
    return application_shared()->native.features & GPUMEM_VULKAN_SYNCHRONIZATION_2;
}

static scene scene_open(uint32_t queue_count)
{
    gpumem_vulkan_device native = application_shared()->native;
    native.queue_count = queue_count;
    native.features &= ~(uint32_t)GPUMEM_VULKAN_SPARSE_BUFFERS; /* binds would take a queue */
    native.transfer_queue = application_shared()->spare_queue;
    scene made = {.rig = rig_wrap(&native),
                  .timeline = timeline_create(DEVICE),
                  .other = timeline_create(DEVICE),
                  .brake = timeline_create(DEVICE)};
    for (size_t i = 0; i < COUNT(made.streams); i++)
        made.streams[i] = i ? new_stream(&made.rig) : made.rig.stream;
    gpumem_vulkan_stream_options options = {.struct_size = sizeof options,
                                            .flags = GPUMEM_VULKAN_STREAM_TRANSFER};
    VkSemaphoreCreateInfo binary = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
    for (size_t i = 0; i < 2; i++) {
        MUST(gpumem_vulkan_create_stream(made.rig.device, &options, &made.transfers[i]));
        VULKAN(CreateSemaphore, DEVICE, &binary, NULL, &made.binaries[i]);
    }
    made.buffer = TAKE(made.rig.stream, KIB);
    return made;
}

static gpumem_fence mark(gpumem_stream *stream)
{
    gpumem_fence fence;
    MUST(gpumem_stream_mark(stream, &fence));
    return fence;
}

/* Every stream must be able to finish. */
static void scene_close(scene *scene)
{
    gpumem_stream *streams[] = {scene->transfers[0], scene->transfers[1], scene->streams[2],
                                scene->streams[1], scene->streams[0]};
    for (size_t i = 0; i < COUNT(streams); i++)
        MUST(gpumem_fence_wait(mark(streams[i]), PATIENCE_NS));
    gpumem_buffer_release(scene->buffer);
    for (size_t i = 0; streams[i] != scene->rig.stream; i++)
        gpumem_stream_release(streams[i]);
    rig_close(&scene->rig);
    VULKAN(DeviceWaitIdle, DEVICE);
    VkSemaphore semaphores[] = {scene->timeline, scene->other, scene->brake, scene->binaries[0],
                                scene->binaries[1]};
    for (size_t i = 0; i < COUNT(semaphores); i++)
        vk.DestroySemaphore(DEVICE, semaphores[i], NULL);
}

/* Makes one call with two batches. */
static gpumem_status submit_both(const scene *scene, gpumem_stream *stream, batch early, batch late)
{
    const batch batches[] = {early, late};
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkTimelineSemaphoreSubmitInfo values[2];
    VkSubmitInfo first[2];
    VkSemaphoreSubmitInfoKHR points[2][2];
    VkSubmitInfo2KHR second[2];
    for (size_t i = 0; i < 2; i++) {
        const point *wait = &batches[i].wait;
        const point *signal = &batches[i].signal;
        uint32_t waits = wait->semaphore != VK_NULL_HANDLE;
        uint32_t signals = signal->semaphore != VK_NULL_HANDLE;
        values[i] = (VkTimelineSemaphoreSubmitInfo){
            .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
            .waitSemaphoreValueCount = waits,
            .pWaitSemaphoreValues = &wait->value,
            .signalSemaphoreValueCount = signals,
            .pSignalSemaphoreValues = &signal->value};
        first[i] = (VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                  .pNext = &values[i],
                                  .waitSemaphoreCount = waits,
                                  .pWaitSemaphores = &wait->semaphore,
                                  .pWaitDstStageMask = &stage,
                                  .signalSemaphoreCount = signals,
                                  .pSignalSemaphores = &signal->semaphore};
        for (size_t j = 0; j < 2; j++)
            points[i][j] =
                (VkSemaphoreSubmitInfoKHR){.sType = VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO_KHR,
                                           .semaphore = (j ? signal : wait)->semaphore,
                                           .value = (j ? signal : wait)->value,
                                           .stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT_KHR};
        second[i] = (VkSubmitInfo2KHR){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2_KHR,
                                       .waitSemaphoreInfoCount = waits,
                                       .pWaitSemaphoreInfos = &points[i][0],
                                       .signalSemaphoreInfoCount = signals,
                                       .pSignalSemaphoreInfos = &points[i][1]};
    }
    return scene->uses_submit2 ? gpumem_vulkan_submit2(stream, 2, second, VK_NULL_HANDLE)
                               : gpumem_vulkan_submit(stream, 2, first, VK_NULL_HANDLE);
}

static gpumem_status submit(const scene *scene, gpumem_stream *stream, point wait, point signal)
{
    return submit_both(scene, stream, (batch){0}, (batch){wait, signal});
}

static void *signal_on_thread(void *argument)
{
    scene *scene = argument;
    scene->status = submit(scene, scene->signaller, (point){0}, scene->signal);
    snprintf(scene->message, sizeof scene->message, "%s", gpumem_last_error());
    return NULL;
}

/* Each of these leaves a wait for the timeline, and gives a stream that cannot signal 1 on it. */

static gpumem_stream *directly(scene *scene)
{
    MUST(stream_await(scene->streams[0], scene->timeline, 1));
    return scene->streams[1];
}

static gpumem_stream *with_submit2(scene *scene)
{
    scene->uses_submit2 = has_submit2();
    MUST(submit(scene, scene->streams[0], (point){scene->timeline, 1}, (point){0}));
    return scene->streams[1];
}

static gpumem_stream *behind_its_own_wait(scene *scene)
{
    MUST(stream_await(scene->streams[0], scene->timeline, 1));
    return scene->streams[0];
}

/* The wait is for the timeline's next value, which cannot come before this one. */
static gpumem_stream *behind_a_wait_for_more(scene *scene)
{
    MUST(stream_await(scene->streams[0], scene->timeline, 2));
    return scene->streams[1];
}

static gpumem_stream *through_fences(scene *scene)
{
    MUST(stream_await(scene->streams[0], scene->timeline, 1));
    MUST(gpumem_stream_wait(scene->streams[1], mark(scene->streams[0])));
    MUST(gpumem_stream_wait(scene->streams[2], mark(scene->streams[1])));
    return scene->streams[2];
}

/* The other queue would do, had the stream's fill not gone behind the wait. */
static gpumem_stream *through_its_own_order(scene *scene)
{
    MUST(stream_await(scene->streams[0], scene->timeline, 1));
    MUST(stream_await(scene->streams[1], scene->brake, 1));
    PAINT(scene->streams[2], scene->buffer, 1);
    mark(scene->streams[2]);
    return scene->streams[2];
}

static gpumem_stream *through_another_semaphore(scene *scene)
{
    MUST(submit(scene, scene->streams[0], (point){scene->timeline, 1}, (point){scene->other, 1}));
    MUST(stream_await(scene->streams[1], scene->other, 1));
    return scene->streams[1];
}

static scene *racing;

static void signal_meanwhile(void)
{
    CHECK(!pthread_create(&racing->thread, NULL, signal_on_thread, racing));
    pthread_join(racing->thread, NULL);
}

/* The other semaphore's signal begins after its wait has, and returns first. */
static gpumem_stream *through_a_signal_that_overtook_its_wait(scene *scene)
{
    MUST(stream_await(scene->streams[0], scene->timeline, 1));
    scene->signaller = scene->streams[0];
    scene->signal = (point){scene->other, 1};
    racing = scene;
    watch.before_submit = signal_meanwhile;
    MUST(stream_await(scene->streams[1], scene->other, 1));
    EQUAL(scene->status, GPUMEM_OK);
    return scene->streams[1];
}

/* The earlier signal of 3 must not be taken to end the wait for 1. */
static gpumem_stream *behind_stages_in_reverse(scene *scene)
{
    VkSemaphore timeline = scene->timeline;
    MUST(submit(scene, scene->streams[0], (point){timeline, 2}, (point){timeline, 3}));
    MUST(stream_await(scene->streams[1], timeline, 1));
    return scene->streams[2];
}

static gpumem_stream *through_the_transfer_queue(scene *scene)
{
    MUST(stream_await(scene->transfers[0], scene->timeline, 1));
    PAINT(scene->transfers[1], scene->buffer, 1);
    MUST(gpumem_stream_wait(scene->streams[0], mark(scene->transfers[1])));
    return scene->streams[0];
}

/* A refusal takes five seconds, so all the cycles wait at once. Their devices share VkQueues, so
 * the host waits for no work until it has signalled them all. */
PLAIN_TEST(deadlock, a_signal_that_closes_a_cycle_is_refused_and_the_host_can_signal_instead)
{
    static const struct {
        gpumem_stream *(*prepare)(scene *scene);
        uint32_t queue_count;
    } cycles[] = {{directly, 1},
                  {with_submit2, 1},
                  {behind_its_own_wait, 1},
                  {behind_a_wait_for_more, 1},
                  {through_the_transfer_queue, 1},
                  {behind_its_own_wait, 2},
                  {through_its_own_order, 2},
                  {behind_stages_in_reverse, 2},
                  {through_fences, 4},
                  {through_another_semaphore, 4},
                  {through_a_signal_that_overtook_its_wait, 4}};
    scene scenes[COUNT(cycles)] = {0};
    size_t count = 0;
    for (; count < COUNT(cycles) && cycles[count].queue_count <= backend_queue_count(); count++)
        scenes[count] = scene_open(cycles[count].queue_count);
    /* The first signaller stays idle. The others have a fill that the refusal must not lose. */
    for (size_t i = 0; i < count; i++) {
        scenes[i].signaller = cycles[i].prepare(&scenes[i]);
        scenes[i].signal = (point){scenes[i].timeline, 1};
        if (i)
            PAINT(scenes[i].signaller, scenes[i].buffer, 7);
    }
    int queue_calls = watch.queue_calls;
    for (size_t i = 0; i < count; i++)
        CHECK(!pthread_create(&scenes[i].thread, NULL, signal_on_thread, &scenes[i]));
    for (size_t i = 0; i < count; i++)
        pthread_join(scenes[i].thread, NULL);
    for (size_t i = 0; i < count; i++) {
        snprintf(circumstances, sizeof circumstances, ", cycle %zu", i);
        EQUAL(scenes[i].status, GPUMEM_ERROR_BAD_STATE);
        CONTAINS(scenes[i].message, "would deadlock");
        CONTAINS(scenes[i].message, "Signal from the host");
    }
    circumstances[0] = 0;
    EQUAL(watch.queue_calls, queue_calls);
    MUST(gpumem_fence_wait(mark(scenes[0].signaller), 0));

    for (size_t i = 0; i < count; i++) {
        semaphore_signal(DEVICE, scenes[i].timeline, 2);
        semaphore_signal(DEVICE, scenes[i].brake, 1);
    }
    for (size_t i = 0; i < count; i++) {
        if (i)
            HOLDS(scenes[i].signaller, scenes[i].buffer, 7);
        MUST(gpumem_stream_sync(scenes[i].streams[0]));
        MUST(stream_signal(scenes[i].signaller, scenes[i].timeline, 4));
        scene_close(&scenes[i]);
    }
}

PLAIN_TEST(deadlock, a_signal_takes_another_blocked_queue_if_that_has_no_cycle)
{
    need_queues(2);
    scene scene = scene_open(2);
    MUST(stream_await(scene.streams[0], scene.timeline, 1));
    MUST(stream_await(scene.streams[1], scene.brake, 1));
    PAINT(scene.streams[2], scene.buffer, 7);
    MUST(stream_signal(scene.streams[2], scene.timeline, 1));
    semaphore_signal(DEVICE, scene.brake, 1);
    /* Validation layer 1.4.341 loses the first wait, whose signal was held back by the brake. */
    MUST(stream_await(scene.streams[0], scene.timeline, 1));
    HOLDS(scene.streams[0], scene.buffer, 7);
    scene_close(&scene);
}

PLAIN_TEST(deadlock, a_signal_ahead_of_a_wait_in_the_same_call_is_not_held_by_it)
{
    need_queues(2);
    scene scene = scene_open(2);
    point request = {scene.other, 1};
    point reply = {scene.timeline, 1};
    MUST(stream_await(scene.streams[0], scene.brake, 1));
    MUST(submit_both(&scene, scene.streams[0], (batch){.signal = request}, (batch){.wait = reply}));
    MUST(submit(&scene, scene.streams[1], request, reply));
    semaphore_signal(DEVICE, scene.brake, 1);
    scene_close(&scene);
}

PLAIN_TEST(deadlock, the_host_can_end_a_wait_that_has_later_values_behind_it)
{
    scene scene = scene_open(1);
    MUST(submit(&scene, scene.streams[0], (point){scene.timeline, 1}, (point){scene.timeline, 2}));
    MUST(stream_signal(scene.streams[1], scene.timeline, 3));
    MUST(stream_signal(scene.streams[1], scene.other, 1));
    semaphore_signal(DEVICE, scene.timeline, 1);
    scene_close(&scene);
}

/* No wait can end before the brake is released, so a call that waited would be refused. Vulkan
 * forbids a wait for a binary signal that is still behind the brake, so each frame has its own. */
PLAIN_TEST(deadlock, binary_semaphores_with_values_are_not_kept_back)
{
    static const uint64_t values[] = {1, 1, 1, 2, 3, 1, 0, 0, UINT64_MAX, 1};
    for (int version = 0; version <= has_submit2(); version++) {
        scene scene = scene_open(1);
        scene.uses_submit2 = version;
        VkSemaphore ping = scene.binaries[0];
        VkSemaphore pong = scene.binaries[1];
        MUST(stream_signal(scene.streams[0], ping, values[0]));
        MUST(stream_signal(scene.streams[1], pong, values[0]));
        for (size_t frame = 1; frame < COUNT(values); frame++) {
            uint64_t last = values[frame - 1];
            uint64_t next = values[frame];
            MUST(stream_await(scene.streams[0], scene.brake, frame));
            MUST(submit(&scene, scene.streams[0], (point){pong, last}, (point){0}));
            MUST(submit(&scene, scene.streams[1], (point){ping, last}, (point){pong, next}));
            MUST(submit(&scene, scene.streams[0], (point){0}, (point){ping, next}));
            semaphore_signal(DEVICE, scene.brake, frame);
        }
        scene_close(&scene);
    }
}

/* gpumem passes over a signal of 0, as if the presentation engine had made it. With a second queue,
 * a search for a cycle then goes through that call. */
PLAIN_TEST(deadlock, one_call_can_wait_for_a_binary_semaphore_and_signal_it_again)
{
    bool has_second_queue = backend_queue_count() > 1;
    scene scene = scene_open(1 + has_second_queue);
    point binary = {scene.binaries[0], 1};
    MUST(stream_signal(scene.streams[0], binary.semaphore, 0));
    MUST(stream_await(scene.streams[0], scene.brake, 1));
    MUST(submit_both(&scene, scene.streams[0], (batch){.wait = binary}, (batch){.signal = binary}));
    if (has_second_queue)
        MUST(stream_await(scene.streams[1], scene.timeline, 1));
    MUST(stream_signal(scene.streams[0], scene.timeline, 1));
    semaphore_signal(DEVICE, scene.brake, 1);
    scene_close(&scene);
}

/* Each frame waits for the last one's signal, and gives both its own number. Before the first, the
 * last signal that gpumem saw either had another value, or `was_taken` by another wait. */
static void expect_one_delay(bool was_taken)
{
    scene scene = scene_open(1);
    VkSemaphore binary = scene.binaries[0];
    MUST(stream_signal(scene.streams[1], binary, was_taken ? 2 : 1));
    if (was_taken) {
        MUST(stream_await(scene.streams[1], binary, 2));
        MUST(stream_signal(scene.streams[1], binary, 0));
    }
    MUST(stream_await(scene.streams[0], scene.brake, 1));
    MUST(stream_await(scene.streams[0], binary, 2));
    scene.signaller = scene.streams[1];
    scene.signal = (point){binary, 2};
    int barriers = watch.barriers;
    int queue_calls = watch.queue_calls;
    CHECK(!pthread_create(&scene.thread, NULL, signal_on_thread, &scene));
    /* The first try records two barriers, and each further one records another. */
    while (watch.barriers < barriers + 3 && watch.queue_calls == queue_calls)
        usleep(1000);
    EQUAL(watch.queue_calls, queue_calls);
    PAINT(scene.signaller, scene.buffer, 7);
    mark(scene.signaller);
    semaphore_signal(DEVICE, scene.brake, 1);
    pthread_join(scene.thread, NULL);
    EQUAL(scene.status, GPUMEM_OK);

    for (uint64_t frame = 3; frame < 6; frame++) {
        MUST(stream_await(scene.streams[0], scene.brake, frame));
        MUST(stream_await(scene.streams[0], binary, frame));
        MUST(stream_signal(scene.streams[1], binary, frame));
        semaphore_signal(DEVICE, scene.brake, frame);
    }
    HOLDS(scene.signaller, scene.buffer, 7);
    scene_close(&scene);
}

PLAIN_TEST(deadlock, a_binary_wait_that_looks_like_a_timelines_delays_one_call_and_no_other_thread)
{
    expect_one_delay(false);
    expect_one_delay(true);
}

/* The binary semaphore's values make it look like a cycle, which the backlog hides from its own
 * search. The two later searches meet that cycle, on their own queue and on the other. */
PLAIN_TEST(deadlock, a_search_gives_up_on_a_long_backlog_and_on_a_cycle_of_older_work)
{
    need_queues(2);
    scene scene = scene_open(2);
    VkSemaphore binary = scene.binaries[0];
    MUST(stream_signal(scene.streams[0], binary, 0));
    for (int i = 0; i < 400; i++)
        MUST(stream_await(scene.streams[0], scene.brake, 1));
    gpumem_fence backlog = mark(scene.streams[0]);
    MUST(stream_await(scene.streams[0], scene.brake, 2));
    MUST(stream_await(scene.streams[0], binary, 1));
    MUST(stream_signal(scene.streams[0], binary, 1));
    semaphore_signal(DEVICE, scene.brake, 1);
    MUST(gpumem_fence_wait(backlog, PATIENCE_NS));

    MUST(stream_await(scene.streams[1], scene.timeline, 1));
    MUST(stream_signal(scene.streams[0], scene.timeline, 1));
    MUST(stream_await(scene.streams[0], scene.other, 1));
    MUST(stream_signal(scene.streams[1], scene.other, 1));
    semaphore_signal(DEVICE, scene.brake, 2);
    scene_close(&scene);
}

PLAIN_TEST(deadlock, a_wait_that_the_driver_refused_is_forgotten)
{
    scene scene = scene_open(1);
    watch.lost = true;
    FAILS(DEVICE_LOST, stream_await(scene.streams[0], scene.timeline, 1));
    watch.lost = false;
    MUST(stream_signal(scene.streams[1], scene.timeline, 1));
    scene_close(&scene);
}

PLAIN_TEST(deadlock, a_lost_device_is_not_taken_for_a_cycle)
{
    scene scene = scene_open(1);
    gpumem_stream *signaller = directly(&scene);
    watch.lost = true;
    FAILS(DEVICE_LOST, stream_signal(signaller, scene.timeline, 1));
    watch.lost = false;
    semaphore_signal(DEVICE, scene.timeline, 1);
    scene_close(&scene);
}
