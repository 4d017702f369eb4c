/* The shared controllers' driver table, on the CUDA driver API. */
#include "context.h"
#include "device.h"
#include "sharing.h"

#include <string.h>

_Static_assert(CUDA_ERROR_NOT_READY == GPU_NOT_READY, "gpu_readiness knows the code");
_Static_assert(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT == GPU_CAPTURE_IMPLICIT &&
                   CU_STREAM_CAPTURE_MODE_RELAXED == GPU_CAPTURE_RELAXED,
               "the shared code knows these");

static const struct cuda_device *cuda_device_of(const struct gpu_device *device)
{
    return (const struct cuda_device *)device;
}

static gpumem_status classify(int code)
{
#define CUDA_CASE(name, value) case name:
    switch (code) {
        CUDA_STICKY_ERRORS(CUDA_CASE)
        return GPUMEM_ERROR_DEVICE_LOST;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return GPUMEM_ERROR_OUT_OF_MEMORY;
    case CUDA_ERROR_INVALID_VALUE:
        return GPUMEM_ERROR_INVALID_ARGUMENT;
    default:
        return GPUMEM_ERROR_DRIVER;
    }
}

static const char *error_name(int code)
{
    const char *name = NULL;
    cuda_library.cuGetErrorName(code, &name);
    return name ? name : "an error that the driver does not name";
}

static struct gpu_result enter(const struct gpu_device *device, uintptr_t *pushed)
{
    CUcontext context = cuda_device_of(device)->context;
    CUcontext current = NULL;
    struct gpu_result result = CUDA_CALL(cuCtxGetCurrent, &current);
    *pushed = result.code == CUDA_SUCCESS && current != context;
    return *pushed ? CUDA_CALL(cuCtxPushCurrent, context) : result;
}

static void leave(uintptr_t pushed)
{
    CUcontext popped = NULL;
    if (pushed)
        cuda_library.cuCtxPopCurrent(&popped);
}

static struct gpu_result exchange_capture_mode(int *mode)
{
    return CUDA_CALL(cuThreadExchangeStreamCaptureMode, mode);
}

/* ---- Memory ------------------------------------------------------------------------------ */

static struct gpu_result allocate(uint64_t size, uint64_t *address)
{
    CUdeviceptr base = 0;
    struct gpu_result result = CUDA_CALL(cuMemAlloc, &base, size);
    *address = base;
    return result;
}

static struct gpu_result free_device(uint64_t address)
{
    return CUDA_CALL(cuMemFree, address);
}

static struct gpu_result allocate_host(uint64_t size, void **pointer)
{
    return CUDA_CALL(cuMemHostAlloc, pointer, size,
                     CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
}

static struct gpu_result host_address(void *pointer, uint64_t *address)
{
    CUdeviceptr base = 0;
    struct gpu_result result = CUDA_CALL(cuMemHostGetDevicePointer, &base, pointer, 0);
    *address = base;
    return result;
}

static struct gpu_result free_host(void *pointer)
{
    return CUDA_CALL(cuMemFreeHost, pointer);
}

static struct gpu_result lock_host(void *pointer, uint64_t size)
{
    return CUDA_CALL(cuMemHostRegister, pointer, size,
                     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

static struct gpu_result unlock_host(void *pointer)
{
    return CUDA_CALL(cuMemHostUnregister, pointer);
}

static struct gpu_result free_memory(uint64_t *size)
{
    size_t available = 0;
    size_t total = 0;
    struct gpu_result result = CUDA_CALL(cuMemGetInfo, &available, &total);
    *size = available;
    return result;
}

/* Unlike its singular, this call succeeds on memory that the driver does not know. */
static struct gpu_result locate(uint64_t address, struct gpu_location *out)
{
    unsigned type = 0;
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[] = {&type, &out->ordinal};
    struct gpu_result result = CUDA_CALL(cuPointerGetAttributes, 2, attributes, values, address);
    if (type == 0)
        out->memory = GPU_PAGEABLE;
    else
        out->memory = type == CU_MEMORYTYPE_HOST ? GPU_PAGE_LOCKED : GPU_DEVICE_MEMORY;
    return result;
}

/* ---- Virtual memory ---------------------------------------------------------------------- */

static struct gpu_result reserve(uint64_t size, uint64_t alignment, uint64_t *address)
{
    CUdeviceptr base = 0;
    struct gpu_result result = CUDA_CALL(cuMemAddressReserve, &base, size, alignment, 0, 0);
    *address = base;
    return result;
}

static struct gpu_result unreserve(uint64_t address, uint64_t size)
{
    return CUDA_CALL(cuMemAddressFree, address, size);
}

static struct gpu_result create_page(const struct gpu_device *device, uint64_t size, uint64_t *page)
{
    CUmemAllocationProp properties;
    CUmemGenericAllocationHandle handle = 0;
    struct gpu_result result = cuda_page_properties((struct cuda_device *)device, &properties);
    if (result.code == CUDA_SUCCESS)
        result = CUDA_CALL(cuMemCreate, &handle, size, &properties, 0);
    *page = handle;
    return result;
}

static struct gpu_result destroy_page(uint64_t page)
{
    return CUDA_CALL(cuMemRelease, page);
}

/* Where one page can be exportable, all are made so. */
static struct gpu_result prepare_sharing(const struct gpu_device *device)
{
    CUmemAllocationProp properties;
    struct gpu_result result = cuda_page_properties((struct cuda_device *)device, &properties);
    if (result.code == CUDA_SUCCESS && !properties.requestedHandleTypes)
        result.code = GPU_UNAVAILABLE;
    return result;
}

static struct gpu_result export_page(uint64_t page, int *descriptor)
{
    return CUDA_CALL(cuMemExportToShareableHandle, descriptor, page,
                     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
}

static struct gpu_result import_page(int descriptor, uint64_t *page)
{
    CUmemGenericAllocationHandle handle = 0;
    struct gpu_result result =
        CUDA_CALL(cuMemImportFromShareableHandle, &handle, (void *)(uintptr_t)descriptor,
                  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    *page = handle;
    return result;
}

static struct gpu_result read_uuid(const struct gpu_device *device, uint8_t out[16])
{
    CUuuid uuid = {{0}};
    struct gpu_result result = CUDA_CALL(cuDeviceGetUuid, &uuid, cuda_device_of(device)->handle);
    memcpy(out, uuid.bytes, sizeof uuid.bytes);
    return result;
}

static struct gpu_result map(uint64_t address, uint64_t size, uint64_t page)
{
    return CUDA_CALL(cuMemMap, address, size, 0, page, 0);
}

static struct gpu_result grant_peer(int ordinal, uint64_t address, uint64_t size)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return CUDA_CALL(cuMemSetAccess, address, size, &access, 1);
}

static struct gpu_result grant_access(const struct gpu_device *device, uint64_t address,
                                      uint64_t size)
{
    return grant_peer(device->ordinal, address, size);
}

static struct gpu_result can_reach(int ordinal, const struct gpu_device *owner, bool *can)
{
    CUdevice peer = 0;
    int answer = 0;
    struct gpu_result result = CUDA_CALL(cuDeviceGet, &peer, ordinal);
    if (result.code == CUDA_SUCCESS)
        result = CUDA_CALL(cuDeviceCanAccessPeer, &answer, peer, cuda_device_of(owner)->handle);
    *can = answer != 0;
    return result;
}

static struct gpu_result unmap(uint64_t address, uint64_t size)
{
    return CUDA_CALL(cuMemUnmap, address, size);
}

/* ---- Streams and events ------------------------------------------------------------------ */

static struct gpu_result create_stream(void **out)
{
    CUstream stream = NULL;
    struct gpu_result result = CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    *out = stream;
    return result;
}

static struct gpu_result destroy_stream(void *stream)
{
    return CUDA_CALL(cuStreamDestroy, stream);
}

static struct gpu_result query_stream(void *stream, bool *idle)
{
    return gpu_readiness(CUDA_CALL(cuStreamQuery, stream), idle);
}

static struct gpu_result synchronize_stream(void *stream)
{
    return CUDA_CALL(cuStreamSynchronize, stream);
}

/* A capture that has failed counts until it is ended. */
static struct gpu_result is_capturing(void *stream, bool *capturing)
{
    CUstreamCaptureStatus status = 0;
    struct gpu_result result = CUDA_CALL(cuStreamIsCapturing, stream, &status);
    *capturing = status != 0;
    return result;
}

static struct gpu_result stream_serial(void *stream, uint64_t *serial)
{
    if (!cuda_library.cuStreamGetId)
        return (struct gpu_result){GPU_UNAVAILABLE, "cuStreamGetId"};
    unsigned long long id = 0;
    struct gpu_result result = CUDA_CALL(cuStreamGetId, stream, &id);
    *serial = id + 1;
    return result;
}

static int capture_status(void *stream, int *status)
{
    return cuda_library.cuStreamIsCapturing(stream, status);
}

static struct gpu_result find_capture(void *stream, uint64_t *number, void **out)
{
    CUstreamCaptureStatus status = 0;
    CUgraph graph = NULL;
    struct gpu_result result =
        CUDA_CALL(cuStreamGetCaptureInfo, stream, &status, number, &graph, NULL, NULL);
    *out = status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : NULL;
    return result;
}

/* A user object ends with the last graph, executable and launch that hold it. One that the graph
 * refuses is left alive, since its end would call `gone`. */
static struct gpu_result watch_graph(void *graph, void (*gone)(void *), void *context)
{
    CUuserObject object = NULL;
    struct gpu_result result =
        CUDA_CALL(cuUserObjectCreate, &object, context, gone, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (result.code == CUDA_SUCCESS)
        result = CUDA_CALL(cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    return result;
}

static struct gpu_result create_event(void **out)
{
    CUevent event = NULL;
    struct gpu_result result = CUDA_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    *out = event;
    return result;
}

static struct gpu_result destroy_event(void *event)
{
    return CUDA_CALL(cuEventDestroy, event);
}

static struct gpu_result record_event(void *event, void *stream)
{
    return CUDA_CALL(cuEventRecord, event, stream);
}

static struct gpu_result query_event(void *event, bool *complete)
{
    return gpu_readiness(CUDA_CALL(cuEventQuery, event), complete);
}

static struct gpu_result synchronize_event(void *event)
{
    return CUDA_CALL(cuEventSynchronize, event);
}

static struct gpu_result wait_event(void *stream, void *event)
{
    return CUDA_CALL(cuStreamWaitEvent, stream, event, 0);
}

static struct gpu_result wait_word(void *stream, uint64_t address, uint64_t value)
{
    struct gpu_result result = {CUDA_ERROR_NOT_SUPPORTED, NULL};
    if (cuda_library.cuStreamWaitValue64)
        result = CUDA_CALL(cuStreamWaitValue64, stream, address, value, CU_STREAM_WAIT_VALUE_GEQ);
    if (result.code == CUDA_ERROR_NOT_SUPPORTED)
        result.code = GPU_UNAVAILABLE;
    return result;
}

/* ---- Transfers --------------------------------------------------------------------------- */

static struct gpu_result copy(void *stream, uint64_t to, uint64_t from, uint64_t size)
{
    return CUDA_CALL(cuMemcpyAsync, to, from, size, stream);
}

static struct gpu_result copy_rows(void *stream, const struct gpu_rows *rows)
{
    CUDA_MEMCPY2D description = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = rows->from,
        .srcPitch = rows->from_pitch,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = rows->to,
        .dstPitch = rows->to_pitch,
        .WidthInBytes = rows->width,
        .Height = rows->height,
    };
    return CUDA_CALL(cuMemcpy2DAsync, &description, stream);
}

static struct gpu_result fill(void *stream, uint64_t address, uint8_t byte, uint64_t size)
{
    return CUDA_CALL(cuMemsetD8Async, address, byte, size, stream);
}

const struct gpu_driver cuda_driver = {
    .name = "CUDA",
    .classify = classify,
    .error_name = error_name,
    .enter = enter,
    .leave = leave,
    .exchange_capture_mode = exchange_capture_mode,
    .allocate = allocate,
    .free = free_device,
    .allocate_host = allocate_host,
    .host_address = host_address,
    .free_host = free_host,
    .lock_host = lock_host,
    .unlock_host = unlock_host,
    .free_memory = free_memory,
    .locate = locate,
    .reserve = reserve,
    .unreserve = unreserve,
    .create_page = create_page,
    .destroy_page = destroy_page,
    .map = map,
    .grant_access = grant_access,
    .unmap = unmap,
    .unmaps_runs = true,
    .prepare_sharing = prepare_sharing,
    .create_exportable_page = create_page,
    .export_page = export_page,
    .import_page = import_page,
    .read_uuid = read_uuid,
    .can_reach = can_reach,
    .grant_peer = grant_peer,
    .legacy_stream = CU_STREAM_LEGACY,
    .destroys_busy_streams = true,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .query_stream = query_stream,
    .synchronize_stream = synchronize_stream,
    .is_capturing = is_capturing,
    .owns_stream = cuda_owns_stream,
    .capture_status = capture_status,
    .stream_serial = stream_serial,
    .current_part = cuda_current_part,
    .record_device = cuda_record_device,
    .find_capture = find_capture,
    .watch_graph = watch_graph,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .query_event = query_event,
    .synchronize_event = synchronize_event,
    .wait_event = wait_event,
    .wait_word = wait_word,
    .copy = copy,
    .copy_rows = copy_rows,
    .fill = fill,
};
