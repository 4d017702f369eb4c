// An engine's streaming of real VkImages and VkBuffers, on gpumem and on the Vulkan Memory
// Allocator: the memory that each reserves, and its time to create and destroy one resource.
//
//     streaming [RESIDENT_MIB [SEED [FRAMES]]]
//
// Two frames are in flight, so VMA gets the deletion queue that an engine would write. Both reach
// the driver through the same wrappers, whose time is taken out.
#include "streaming_workload.hpp"
#include "timed_driver.hpp"

#include <gpumem/gpumem.hpp>
#include <gpumem/vulkan.h>

#define VMA_IMPLEMENTATION
#define VMA_VULKAN_VERSION 1002000
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#include <vk_mem_alloc.h>

#include <cstdio>
#include <cstdlib>

namespace
{

constexpr uint64_t FRAMES_IN_FLIGHT = 2;

void need(VkResult result, const char *call)
{
    if (result != VK_SUCCESS)
        throw std::runtime_error(std::string(call) + " failed with " + std::to_string(result));
}

class on_gpumem
{
  public:
    on_gpumem(gpumem_vulkan_device native, VkSemaphore frames, size_t slots) : buffers(slots)
    {
        native.get_instance_proc_addr = timed::find_in_instance;
        gpumem::check(gpumem_device_wrap(nullptr, "vulkan", &native, &device));
        gpumem_vulkan_stream_options options = {sizeof options, 0, frames};
        gpumem::check(gpumem_vulkan_create_stream(device, &options, &stream));
    }

    on_gpumem(const on_gpumem &) = delete;
    on_gpumem &operator=(const on_gpumem &) = delete;

    ~on_gpumem()
    {
        gpumem_stream_release(stream);
        gpumem_device_release(device);
    }

    void begin_frame(uint64_t /* frame */)
    {
    }

    void create(const event &made)
    {
        VkImage image = VK_NULL_HANDLE;
        VkBuffer buffer = VK_NULL_HANDLE;
        gpumem_buffer **out = &buffers[made.slot];
        gpumem::check(
            made.is_image
                ? gpumem_vulkan_create_image(stream, &made.image, nullptr, out, &image)
                : gpumem_vulkan_create_buffer(stream, &made.buffer, 0, 0, nullptr, out, &buffer));
    }

    void destroy(size_t slot, uint64_t /* frame */)
    {
        gpumem_buffer_release(buffers[slot]);
    }

    void end_frame(uint64_t frame)
    {
        gpumem::check(gpumem_vulkan_submitted(stream, frame));
    }

  private:
    gpumem_device *device = nullptr;
    gpumem_stream *stream = nullptr;
    std::vector<gpumem_buffer *> buffers;
};

class on_vma
{
  public:
    on_vma(const gpumem_vulkan_device &native, VkSemaphore /* frames */, size_t slots)
        : resources(slots)
    {
        VmaVulkanFunctions functions = {};
        functions.vkGetInstanceProcAddr = timed::find_in_instance;
        functions.vkGetDeviceProcAddr = timed::find_in_device;
        VmaAllocatorCreateInfo settings = {};
        settings.instance = native.instance;
        settings.physicalDevice = native.physical_device;
        settings.device = native.device;
        settings.vulkanApiVersion = VK_API_VERSION_1_2;
        settings.pVulkanFunctions = &functions;
        need(vmaCreateAllocator(&settings, &allocator), "vmaCreateAllocator");
    }

    on_vma(const on_vma &) = delete;
    on_vma &operator=(const on_vma &) = delete;

    ~on_vma()
    {
        for (uint64_t frame = 0; frame < FRAMES_IN_FLIGHT; frame++)
            begin_frame(frame);
        vmaDestroyAllocator(allocator);
    }

    void begin_frame(uint64_t frame)
    {
        std::vector<resource> &due = deletions[frame % FRAMES_IN_FLIGHT];
        for (const resource &each : due)
            if (each.image)
                vmaDestroyImage(allocator, each.image, each.allocation);
            else
                vmaDestroyBuffer(allocator, each.buffer, each.allocation);
        due.clear();
    }

    void create(const event &made)
    {
        VmaAllocationCreateInfo request = {};
        request.usage = VMA_MEMORY_USAGE_AUTO;
        resource &out = resources[made.slot] = {};
        need(made.is_image ? vmaCreateImage(allocator, &made.image, &request, &out.image,
                                            &out.allocation, nullptr)
                           : vmaCreateBuffer(allocator, &made.buffer, &request, &out.buffer,
                                             &out.allocation, nullptr),
             "VMA's creation");
    }

    void destroy(size_t slot, uint64_t frame)
    {
        deletions[frame % FRAMES_IN_FLIGHT].push_back(resources[slot]);
    }

    void end_frame(uint64_t /* frame */)
    {
    }

  private:
    struct resource {
        VkImage image;
        VkBuffer buffer;
        VmaAllocation allocation;
    };

    VmaAllocator allocator = nullptr;
    std::vector<resource> resources;
    std::vector<resource> deletions[FRAMES_IN_FLIGHT];
};

struct outcome {
    double peak_mib;
    double own_ns;         // for each resource, without any call to the driver that is timed
    double with_memory_ns; // and with vkAllocateMemory and vkFreeMemory
};

// An allocator's end waits for its frames, also when an exception has cut them short.
struct end_of_frames {
    VkDevice device;
    VkSemaphoreSignalInfo last;

    ~end_of_frames()
    {
        (void)vkSignalSemaphore(device, &last);
    }
};

// The host signals each frame's end, so that both allocators have exactly the same lag.
template <typename Allocator>
outcome measure(const gpumem_vulkan_device &native, const workload &work)
{
    VkSemaphoreTypeCreateInfo type = {};
    type.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO;
    type.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
    VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type, 0};
    VkSemaphoreSignalInfo signal = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr,
                                    VK_NULL_HANDLE, 0};
    need(vkCreateSemaphore(native.device, &info, nullptr, &signal.semaphore), "vkCreateSemaphore");
    outcome result = {};
    {
        Allocator allocator(native, signal.semaphore, work.slots);
        end_of_frames ending = {native.device, signal};
        ending.last.value = work.frames.size();
        timed::totals = {};
        double elapsed_ns = 0;
        uint64_t frame = 0;
        std::vector<event> events;
        for (const std::vector<event> &planned : work.frames) {
            events = planned; // into the cache, where an engine's own create infos are
            if (++frame > FRAMES_IN_FLIGHT) {
                signal.value = frame - FRAMES_IN_FLIGHT;
                need(vkSignalSemaphore(native.device, &signal), "vkSignalSemaphore");
            }
            double began_ns = timed::now_ns();
            allocator.begin_frame(frame);
            for (const event &each : events)
                if (each.is_creation)
                    allocator.create(each);
                else
                    allocator.destroy(each.slot, frame);
            allocator.end_frame(frame);
            elapsed_ns += timed::now_ns() - began_ns;
        }
        double count = static_cast<double>(work.creations);
        double own_ns = elapsed_ns - timed::totals.object_ns - timed::totals.memory_ns -
                        static_cast<double>(timed::totals.calls) * timed::overhead_ns();
        result = {static_cast<double>(timed::totals.peak_bytes) / MIB, own_ns / count,
                  (own_ns + timed::totals.memory_ns) / count};
    }
    vkDestroySemaphore(native.device, signal.semaphore, nullptr);
    return result;
}

uint64_t argument(int count, char **arguments, int index, uint64_t otherwise)
{
    char *end = nullptr;
    uint64_t value = index < count ? std::strtoull(arguments[index], &end, 10) : otherwise;
    if (!value || value > 1000000 || (end && *end))
        throw std::runtime_error(
            "usage: streaming [RESIDENT_MIB [SEED [FRAMES]]], each from 1 to 1000000");
    return value;
}

void run(int count, char **arguments)
{
    uint64_t resident_mib = argument(count, arguments, 1, 2048);
    uint64_t seed = argument(count, arguments, 2, 1);
    uint64_t frames = argument(count, arguments, 3, 3000);
    // This device only gives both allocators their VkDevice.
    gpumem::device opened = gpumem::device::open("vulkan");
    gpumem_vulkan_device native = {};
    native.struct_size = sizeof native;
    gpumem::check(gpumem_vulkan_get_device(opened.get(), &native));
    workload work = generator(native.physical_device, resident_mib * MIB, seed).make(frames);
    outcome ours = measure<on_gpumem>(native, work);
    outcome theirs = measure<on_vma>(native, work);
    std::printf("%llu MiB, seed %llu, %zu resources: gpumem / VMA\n"
                "  peak MiB reserved            %8.0f / %8.0f  %.3f times the memory\n"
                "  ns to create and destroy     %8.0f / %8.0f  %.2f times as fast\n"
                "  with the driver's allocation %8.0f / %8.0f  %.2f times as fast\n",
                static_cast<unsigned long long>(resident_mib),
                static_cast<unsigned long long>(seed), work.creations, ours.peak_mib,
                theirs.peak_mib, ours.peak_mib / theirs.peak_mib, ours.own_ns, theirs.own_ns,
                theirs.own_ns / ours.own_ns, ours.with_memory_ns, theirs.with_memory_ns,
                theirs.with_memory_ns / ours.with_memory_ns);
}

} // namespace

int main(int count, char **arguments)
{
    try {
        run(count, arguments);
    } catch (const std::exception &failure) {
        (void)std::fprintf(stderr, "%s\n", failure.what());
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
