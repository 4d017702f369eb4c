/* The application's own compute pipeline, and the command buffers that dispatch it. */
#include "application.h"

#include <errno.h>
#include <string.h>

enum {
    BINDINGS = 2,
    MOST_SHADER_WORDS = 4096
};

static const VkDescriptorType TYPES[BINDINGS] = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                                 VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER};

static VkShaderModule load_shader(VkDevice device, const char *path)
{
    const uint32_t spirv_magic = 0x07230203;
    uint32_t words[MOST_SHADER_WORDS];
    FILE *file = fopen(path, "rb");
    if (!file)
        fail(path, strerror(errno));
    size_t count = fread(words, sizeof *words, MOST_SHADER_WORDS, file);
    (void)fclose(file);
    if (count == 0 || count == MOST_SHADER_WORDS || words[0] != spirv_magic)
        fail(path, "this is not SPIR-V of under 16 KiB");
    VkShaderModuleCreateInfo module = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = count * sizeof *words,
                                       .pCode = words};
    VkShaderModule shader;
    CHECK_VULKAN(vkCreateShaderModule(device, &module, NULL, &shader));
    return shader;
}

static void create_pipeline(compute_kernel *kernel, const char *spirv_path)
{
    VkDevice device = kernel->device;
    VkDescriptorSetLayoutBinding bindings[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++)
        bindings[i] =
            (VkDescriptorSetLayoutBinding){i, TYPES[i], 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set = {.sType =
                                               VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = BINDINGS,
                                           .pBindings = bindings};
    CHECK_VULKAN(vkCreateDescriptorSetLayout(device, &set, NULL, &kernel->set_layout));
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &kernel->set_layout};
    CHECK_VULKAN(vkCreatePipelineLayout(device, &layout, NULL, &kernel->layout));
    VkComputePipelineCreateInfo pipeline = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = load_shader(device, spirv_path),
                  .pName = "main"},
        .layout = kernel->layout};
    CHECK_VULKAN(
        vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &pipeline, NULL, &kernel->pipeline));
    vkDestroyShaderModule(device, pipeline.stage.module, NULL);
}

void kernel_create(compute_kernel *kernel, const vulkan_context *context, const char *spirv_path,
                   uint32_t most_dispatches)
{
    kernel->device = context->device;
    create_pipeline(kernel, spirv_path);
    VkDescriptorPoolSize sizes[] = {{TYPES[0], most_dispatches}, {TYPES[1], most_dispatches}};
    VkDescriptorPoolCreateInfo sets = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = most_dispatches,
                                       .poolSizeCount = BINDINGS,
                                       .pPoolSizes = sizes};
    CHECK_VULKAN(vkCreateDescriptorPool(kernel->device, &sets, NULL, &kernel->descriptor_pool));
    VkCommandPoolCreateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .queueFamilyIndex = context->family};
    CHECK_VULKAN(vkCreateCommandPool(kernel->device, &commands, NULL, &kernel->command_pool));
}

static VkDescriptorSet describe(const compute_kernel *kernel,
                                const VkDescriptorBufferInfo buffers[BINDINGS])
{
    VkDescriptorSetAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                           .descriptorPool = kernel->descriptor_pool,
                                           .descriptorSetCount = 1,
                                           .pSetLayouts = &kernel->set_layout};
    VkDescriptorSet set;
    CHECK_VULKAN(vkAllocateDescriptorSets(kernel->device, &request, &set));
    for (uint32_t i = 0; i < BINDINGS; i++) {
        VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                      .dstSet = set,
                                      .dstBinding = i,
                                      .descriptorCount = 1,
                                      .descriptorType = TYPES[i],
                                      .pBufferInfo = &buffers[i]};
        vkUpdateDescriptorSets(kernel->device, 1, &write, 0, NULL);
    }
    return set;
}

VkCommandBuffer kernel_record(const compute_kernel *kernel, const VkDescriptorBufferInfo *storage,
                              const VkDescriptorBufferInfo *uniform, uint32_t groups)
{
    VkDescriptorSet set = describe(kernel, (VkDescriptorBufferInfo[]){*storage, *uniform});
    VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = kernel->command_pool,
                                           .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer commands;
    CHECK_VULKAN(vkAllocateCommandBuffers(kernel->device, &request, &commands));
    CHECK_VULKAN(vkBeginCommandBuffer(commands, &begin));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0, 1, &set, 0,
                            NULL);
    vkCmdDispatch(commands, groups, 1, 1);
    CHECK_VULKAN(vkEndCommandBuffer(commands));
    return commands;
}

void kernel_destroy(compute_kernel *kernel)
{
    vkDestroyCommandPool(kernel->device, kernel->command_pool, NULL);
    vkDestroyDescriptorPool(kernel->device, kernel->descriptor_pool, NULL);
    vkDestroyPipeline(kernel->device, kernel->pipeline, NULL);
    vkDestroyPipelineLayout(kernel->device, kernel->layout, NULL);
    vkDestroyDescriptorSetLayout(kernel->device, kernel->set_layout, NULL);
}
