/* Signals that have to go on the queue where another stream waits for their semaphore. A timeline's
 * would hang the test, so a binary semaphore with a value stands in: gpumem sees no difference. */
#include "vulkan/rig.h"

#include <string.h>

static atomic_int warnings;

static void count_warning(int level, const char *message)
{
    warnings += level == GPUMEM_LOG_WARNING && strstr(message, "behind another stream's wait");
}

typedef struct pair {
    rig rig; /* its stream waits */
    gpumem_stream *signaller;
    VkDevice device;
    VkSemaphore brake, binary;
} pair;

static pair pair_on_one_queue(void)
{
    gpumem_set_default_log(count_warning);
    gpumem_vulkan_device native = application_shared()->native;
    native.queue_count = 1;
    pair made = {.rig = rig_wrap(&native), .device = native.device};
    made.signaller = new_stream(&made.rig);
    made.brake = timeline_create(native.device);
    VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
    VULKAN(CreateSemaphore, native.device, &info, NULL, &made.binary);
    return made;
}

static void pair_close(pair *pair)
{
    gpumem_stream_release(pair->signaller);
    rig_close(&pair->rig);
    VULKAN(DeviceWaitIdle, pair->device);
    vk.DestroySemaphore(pair->device, pair->brake, NULL);
    vk.DestroySemaphore(pair->device, pair->binary, NULL);
}

/* Leaves a wait for the binary semaphore pending on the waiting stream, until the brake is at 1. */
static void await_behind_brake(const pair *pair, uint64_t value)
{
    MUST(stream_signal(pair->signaller, pair->binary, value));
    VkPipelineStageFlags stages[] = {VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                     VK_PIPELINE_STAGE_ALL_COMMANDS_BIT};
    VkTimelineSemaphoreSubmitInfo values = {.sType =
                                                VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .waitSemaphoreValueCount = 2,
                                            .pWaitSemaphoreValues = (uint64_t[]){1, value}};
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .pNext = &values,
                           .waitSemaphoreCount = 2,
                           .pWaitSemaphores = (VkSemaphore[]){pair->brake, pair->binary},
                           .pWaitDstStageMask = stages};
    MUST(gpumem_vulkan_submit(pair->rig.stream, 1, &submit, VK_NULL_HANDLE));
}

static int warnings_of_a_turn(uint64_t awaited, uint64_t signalled, bool is_own_signal)
{
    warnings = 0;
    pair pair = pair_on_one_queue();
    await_behind_brake(&pair, awaited);
    gpumem_stream *signaller = is_own_signal ? pair.rig.stream : pair.signaller;
    MUST(stream_signal(signaller, pair.binary, signalled));
    CHECK(is_held_back(signaller));
    semaphore_signal(pair.device, pair.brake, 1);
    MUST(gpumem_stream_sync(signaller));
    pair_close(&pair);
    return warnings;
}

PLAIN_TEST(deadlock, a_signal_behind_a_wait_that_needs_it_is_reported_and_still_submitted)
{
    EQUAL(warnings_of_a_turn(3, 3, false), 1);
    EQUAL(warnings_of_a_turn(3, 2, false), 1);
}

PLAIN_TEST(deadlock, a_later_value_no_value_or_the_waiting_streams_own_signal_is_not)
{
    EQUAL(warnings_of_a_turn(3, 4, false), 0);
    EQUAL(warnings_of_a_turn(0, 0, false), 0);
    EQUAL(warnings_of_a_turn(1, 1, true), 0);
}

PLAIN_TEST(deadlock, a_wait_that_has_ended_is_forgotten)
{
    pair pair = pair_on_one_queue();
    await_behind_brake(&pair, 1);
    semaphore_signal(pair.device, pair.brake, 1);
    MUST(gpumem_stream_sync(pair.rig.stream));
    MUST(stream_signal(pair.signaller, pair.binary, 1));
    EQUAL(warnings, 0);
    pair_close(&pair);
}

PLAIN_TEST(deadlock, submit2_is_reported_too)
{
    if (!(application_shared()->native.features & GPUMEM_VULKAN_SYNCHRONIZATION_2))
        cr_skip_test("needs synchronization2, and this device has none");
    pair pair = pair_on_one_queue();
    await_behind_brake(&pair, 1);
    VkSemaphoreSubmitInfoKHR point = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO_KHR,
                                      .semaphore = pair.binary,
                                      .value = 1,
                                      .stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT_KHR};
    VkSubmitInfo2KHR submits[] = {{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2_KHR},
                                  {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2_KHR,
                                   .signalSemaphoreInfoCount = 1,
                                   .pSignalSemaphoreInfos = &point}};
    MUST(gpumem_vulkan_submit2(pair.signaller, COUNT(submits), submits, VK_NULL_HANDLE));
    EQUAL(warnings, 1);
    semaphore_signal(pair.device, pair.brake, 1);
    pair_close(&pair);
}
