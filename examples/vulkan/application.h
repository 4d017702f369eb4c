/* The part of the example that any Vulkan application has already, and that knows no gpumem. */
#ifndef EXAMPLE_APPLICATION_H
#define EXAMPLE_APPLICATION_H

#include <vulkan/vulkan_core.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct vulkan_context {
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    VkQueue queue;
    uint32_t family;
    bool has_sparse_buffers;
} vulkan_context;

/* A shader with a storage buffer at binding 0 and a uniform buffer at binding 1. */
typedef struct compute_kernel {
    VkDevice device;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkDescriptorPool descriptor_pool;
    VkCommandPool command_pool;
} compute_kernel;

/* Each of these ends the process on failure. */

void context_open(vulkan_context *context);
void context_close(vulkan_context *context);

void kernel_create(compute_kernel *kernel, const vulkan_context *context, const char *spirv_path,
                   uint32_t most_dispatches);
/* The command buffer lasts as long as the kernel. */
VkCommandBuffer kernel_record(const compute_kernel *kernel, const VkDescriptorBufferInfo *storage,
                              const VkDescriptorBufferInfo *uniform, uint32_t groups);
void kernel_destroy(compute_kernel *kernel);

__attribute__((noreturn)) static inline void fail(const char *what, const char *cause)
{
    (void)fprintf(stderr, "%s: %s\n", what, cause);
    exit(EXIT_FAILURE);
}

static inline void check_result(VkResult result, const char *call)
{
    if (result < VK_SUCCESS) {
        (void)fprintf(stderr, "VkResult %d from %s\n", result, call);
        exit(EXIT_FAILURE);
    }
}

#define CHECK_VULKAN(call) check_result(call, #call)

#endif
