// A cuda::mr memory resource, which CUB, RMM and libcu++ take. For Thrust, see <gpumem/thrust.hpp>.
// It needs the CUDA toolkit's headers and runtime, but not nvcc.
#ifndef GPUMEM_CUDA_HPP
#define GPUMEM_CUDA_HPP

#include <gpumem/cuda.h>
#include <gpumem/gpumem.hpp>

#include <cuda/version>
#include <cuda_runtime_api.h>
#if CCCL_VERSION >= 3001000
#include <cuda/stream>
#else
#include <cuda/stream_ref>
#endif
// Before CCCL 3.1, cuda::mr exists only for those who ask for it.
#if CCCL_VERSION >= 3001000 || defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
#define GPUMEM_HAS_CUDA_MR 1
#include <cuda/memory_resource>
#endif

#include <cstddef>
#include <map>
#include <mutex>
#include <string>

namespace gpumem
{

// Device memory from one GPU's default pool. It is a reference to the device, so copies are cheap
// and can free each other's memory. Any thread may use it, whichever device is current there.
//
// A size of 0 gives a null pointer. An alignment is a power of two up to 1 GiB.
class cuda_resource
{
  public:
    static constexpr std::size_t default_alignment = 256;

    // The GPU that is current now.
    cuda_resource() : cuda_resource(current_ordinal())
    {
    }

    // The GPU stays open until the process exits, so that its pool outlasts any one resource.
    explicit cuda_resource(int ordinal) : device_(open_for_good(ordinal))
    {
    }

    explicit cuda_resource(gpumem::device device) : device_(std::move(device))
    {
        if (!gpumem_device_extension(device_.get(), GPUMEM_CUDA_EXTENSION, 1))
            detail::fail(GPUMEM_ERROR_INVALID_ARGUMENT,
                         "gpumem::cuda_resource needs a device of the cuda backend");
    }

    // A move copies, since a container that was moved from may allocate again.
    cuda_resource(const cuda_resource &) noexcept = default;
    cuda_resource &operator=(const cuda_resource &) noexcept = default;

    // As cudaMallocAsync, on a stream of this GPU. <gpumem/bare.h> has the rules.
    [[nodiscard]] void *allocate(::cuda::stream_ref stream, std::size_t bytes,
                                 std::size_t alignment = default_alignment) const
    {
        void *pointer = nullptr;
        check(gpumem_malloc_on(device_.get(), native(stream), bytes, alignment, &pointer));
        return pointer;
    }

    // As cudaFreeAsync. The stream may have been destroyed if it is the one that allocated, and did
    // so outside a capture.
    void deallocate(::cuda::stream_ref stream, void *pointer, std::size_t bytes,
                    std::size_t alignment = default_alignment) const noexcept
    {
        gpumem_status status = gpumem_free_on(device_.get(), native(stream), pointer);
        // These two mean that there is nothing to free, and that the process is exiting.
        if (status == GPUMEM_OK || status == GPUMEM_ERROR_NOT_FOUND ||
            status == GPUMEM_ERROR_BAD_STATE)
            return;
        // gpumem cannot follow this stream, which may be another GPU's.
        if (cudaStreamSynchronize(native(stream)) == cudaSuccess)
            deallocate_sync(pointer, bytes, alignment);
    }

    // As cudaMalloc: any stream may use the memory at once. It comes from a client whose every
    // buffer counts as used everywhere, and so has no queued work on it when it is reused.
    [[nodiscard]] void *allocate_sync(std::size_t bytes,
                                      std::size_t alignment = default_alignment) const
    {
        auto options = detail::sized<gpumem_alloc_options>();
        options.alignment = alignment;
        options.client = sync_client;
        buffer made = buffer::from(gpumem_alloc_on, device_.get(), nullptr, bytes, &options);
        check(gpumem_buffer_record_use_anywhere(made.get()));
        std::uint64_t address = 0;
        check(gpumem_buffer_leak(made.get(), &address));
        (void)made.release();
        return reinterpret_cast<void *>(static_cast<std::uintptr_t>(address));
    }

    // As cudaFree, work that is queued on any of the GPU's streams may still use the memory. But it
    // is the memory that waits for that work, and not the caller.
    void deallocate_sync(void *pointer, std::size_t bytes,
                         std::size_t /* alignment */ = default_alignment) const noexcept
    {
        if (!pointer)
            return;
        gpumem_buffer *freed = nullptr;
        auto address = reinterpret_cast<std::uintptr_t>(pointer);
        if (gpumem_buffer_adopt(device_.get(), address, bytes, &freed) != GPUMEM_OK ||
            gpumem_buffer_record_use_anywhere(freed) != GPUMEM_OK)
            (void)gpumem_device_sync(device_.get());
        if (freed)
            gpumem_buffer_release(freed);
        else // which needs no size, and has the checking mode report a pointer that is not live
            (void)gpumem_free_on(device_.get(), nullptr, pointer);
    }

#if CCCL_VERSION < 3001000
    // What cuda::mr calls the same four in these releases.
    [[nodiscard]] void *allocate(std::size_t bytes, std::size_t alignment) const
    {
        return allocate_sync(bytes, alignment);
    }
    void deallocate(void *pointer, std::size_t bytes, std::size_t alignment) const noexcept
    {
        deallocate_sync(pointer, bytes, alignment);
    }
    [[nodiscard]] void *allocate_async(std::size_t bytes, std::size_t alignment,
                                       ::cuda::stream_ref stream) const
    {
        return allocate(stream, bytes, alignment);
    }
    void deallocate_async(void *pointer, std::size_t bytes, std::size_t alignment,
                          ::cuda::stream_ref stream) const noexcept
    {
        deallocate(stream, pointer, bytes, alignment);
    }
#endif

    // For statistics, a budget or a trim.
    const gpumem::device &device() const noexcept
    {
        return device_;
    }

    friend bool operator==(const cuda_resource &left, const cuda_resource &right) noexcept
    {
        return left.device_ == right.device_;
    }
    friend bool operator!=(const cuda_resource &left, const cuda_resource &right) noexcept
    {
        return !(left == right);
    }

#ifdef GPUMEM_HAS_CUDA_MR
    friend void get_property(const cuda_resource &, ::cuda::mr::device_accessible) noexcept
    {
    }
#endif
#if CCCL_VERSION >= 3002000
    using default_queries = ::cuda::mr::properties_list<::cuda::mr::device_accessible>;
#endif

  private:
    static constexpr std::uint64_t sync_client = 0x6d722d73796e63; // "mr-sync"

    // To gpumem a null stream is the legacy one, whatever the program was compiled to mean by it.
    static cudaStream_t native(::cuda::stream_ref stream) noexcept
    {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
        return stream.get() ? stream.get() : cudaStreamPerThread;
#else
        return stream.get();
#endif
    }

    static int current_ordinal()
    {
        int ordinal = 0;
        if (cudaError_t result = cudaGetDevice(&ordinal); result != cudaSuccess)
            detail::fail(GPUMEM_ERROR_DRIVER,
                         (std::string("cudaGetDevice: ") + cudaGetErrorString(result)).c_str());
        return ordinal;
    }

    // The table is never destroyed, so that a static object's destructor can still make a resource.
    static gpumem::device open_for_good(int ordinal)
    {
        struct table {
            std::mutex lock;
            std::map<int, gpumem::device> devices;
        };
        static table *const opened = new table;
        std::lock_guard<std::mutex> held(opened->lock);
        gpumem::device &found = opened->devices[ordinal];
        if (!found)
            found = gpumem::device::open(("cuda:" + std::to_string(ordinal)).c_str());
        return found;
    }

    gpumem::device device_;
};

} // namespace gpumem

#endif
