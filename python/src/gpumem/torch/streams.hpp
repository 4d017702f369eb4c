// Telling gpumem of PyTorch's streams, and of a tensor's use on one other than its own.
#pragma once

#include "checks.hpp"

#include <c10/cuda/CUDAStream.h>
#include <c10/util/flat_hash_map.h>

namespace gpumem_torch
{

// Its device's lock guards it.
class Streams
{
  public:
    // An external stream's identifier is its pointer, and the others' are odd or 0.
    static bool is_external(c10::cuda::CUDAStream stream)
    {
        return stream.id() != 0 && stream.id() % 2 == 0;
    }

    // True also if the driver will not say.
    static bool may_be_capturing(c10::cuda::CUDAStream stream)
    {
        auto status = cudaStreamCaptureStatusNone;
        if (cudaStreamIsCapturing(stream.stream(), &status) == cudaSuccess)
            return status != cudaStreamCaptureStatusNone;
        (void)cudaGetLastError();
        return true;
    }

    static gpumem::stream wrap(gpumem_device *device, c10::cuda::CUDAStream stream)
    {
        return make<gpumem::stream>(gpumem_stream_wrap, device, stream.stream());
    }

    // PyTorch's own streams last as long as the process, so gpumem can wrap them and wait for just
    // their work. An ExternalStream may be destroyed at any time, and must be of the buffer's
    // device here. `device` is the stream's.
    void record_use(gpumem_buffer *buffer, gpumem_device *device, c10::cuda::CUDAStream stream)
    {
        if (is_external(stream))
            return check(gpumem_buffer_record_use_on(buffer, stream.stream()));
        check(gpumem_buffer_record_use(buffer, keep_wrapped(device, stream).get()));
    }

    // The stream is one of PyTorch's own.
    const gpumem::stream &keep_wrapped(gpumem_device *device, c10::cuda::CUDAStream stream)
    {
        gpumem::stream &wrapped = wrapped_[stream.stream()];
        if (!wrapped)
            wrapped = wrap(device, stream);
        return wrapped;
    }

  private:
    ska::flat_hash_map<cudaStream_t, gpumem::stream> wrapped_;
};

} // namespace gpumem_torch
