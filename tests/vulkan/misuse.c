/* Breaks one rule on purpose, so that a run can show that a broken rule would be seen. */
#include "vulkan/application.h"

#include <string.h>

/* If the writes are apart, each command buffer is right by itself. */
static void write_twice_without_a_barrier(const application *self, own_buffer target, bool apart)
{
    VkCommandPool pools[2];
    for (uint32_t i = 0; i < 2; i++) {
        VkCommandBuffer commands = commands_begin(self->native.device, 0, &pools[i]);
        vk.CmdFillBuffer(commands, target.buffer, 0, 256, i);
        if (!apart)
            vk.CmdFillBuffer(commands, target.buffer, 0, 256, i);
        VULKAN(EndCommandBuffer, commands);
        VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 1,
                               .pCommandBuffers = &commands};
        vk.QueueSubmit(self->queues[0].queue, 1, &submit, VK_NULL_HANDLE);
    }
    VULKAN(DeviceWaitIdle, self->native.device);
    for (uint32_t i = 0; i < 2; i++)
        vk.DestroyCommandPool(self->native.device, pools[i], NULL);
}

int main(int count, char **arguments)
{
    vulkan_need(count == 2, "an argument: commands, submissions or map");
    application *self = application_create(ALL_FEATURES);
    own_buffer target = own_buffer_create(self, 256);
    if (strcmp(arguments[1], "map") == 0)
        vk.MapMemory(self->native.device, target.memory, 0, VK_WHOLE_SIZE, 0, &(void *){NULL});
    else
        write_twice_without_a_barrier(self, target, strcmp(arguments[1], "submissions") == 0);
    own_buffer_destroy(self, target);
    application_destroy(self);
    return 0;
}
