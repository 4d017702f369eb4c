/* Reads the timeline values that the application's batches wait for or signal. */
#include "points.h"

static bool read_first(const VkSubmitInfo *batch, struct vulkan_cursor *cursor)
{
    const VkBaseInStructure *link = batch->pNext;
    while (link && link->sType != VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO)
        link = link->pNext;
    const VkTimelineSemaphoreSubmitInfo *timeline = (const VkTimelineSemaphoreSubmitInfo *)link;
    if (!timeline)
        return false;
    bool signals = cursor->is_signal;
    const VkSemaphore *handles = signals ? batch->pSignalSemaphores : batch->pWaitSemaphores;
    const uint64_t *values =
        signals ? timeline->pSignalSemaphoreValues : timeline->pWaitSemaphoreValues;
    uint64_t count =
        signals ? vulkan_least(batch->signalSemaphoreCount, timeline->signalSemaphoreValueCount)
                : vulkan_least(batch->waitSemaphoreCount, timeline->waitSemaphoreValueCount);
    if (!values || cursor->index >= count)
        return false;
    cursor->point = (struct vulkan_point){handles[cursor->index], values[cursor->index]};
    return true;
}

static bool read_second(const VkSubmitInfo2KHR *batch, struct vulkan_cursor *cursor)
{
    bool signals = cursor->is_signal;
    if (cursor->index >=
        (signals ? batch->signalSemaphoreInfoCount : batch->waitSemaphoreInfoCount))
        return false;
    const VkSemaphoreSubmitInfoKHR *info =
        &(signals ? batch->pSignalSemaphoreInfos : batch->pWaitSemaphoreInfos)[cursor->index];
    cursor->point = (struct vulkan_point){info->semaphore, info->value};
    return true;
}

bool vulkan_cursor_next(struct vulkan_cursor *cursor)
{
    const struct vulkan_submits *submits = cursor->submits;
    while (cursor->batch < submits->count) {
        while (submits->second ? read_second(&submits->second[cursor->batch], cursor)
                               : read_first(&submits->first[cursor->batch], cursor)) {
            cursor->index++;
            if (cursor->point.value)
                return true;
        }
        cursor->batch += cursor->is_signal;
        cursor->is_signal = !cursor->is_signal;
        cursor->index = 0;
    }
    return false;
}
