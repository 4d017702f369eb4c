/* Paging for storage. A page is a stretch of one sparse in-memory file; its handle is the offset.
 */
#include "device.h"
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Holes cost nothing, so the file is long enough that offsets need never be reused. */
#define PAGE_FILE_SIZE (UINT64_C(1) << 62)
#define RESERVATION_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static void log_errno(const struct host_device *device, gpumem_log_level level, const char *what)
{
    char text[128];
    device->services->log(device->services, level, "%s: %s", what,
                          strerror_r(errno, text, sizeof text));
}

void host_paging_open(struct host_device *device)
{
    device->page_file = -1;

    /* Passing this limit raises SIGXFSZ, which would end the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < PAGE_FILE_SIZE) {
        device->services->log(device->services, GPUMEM_LOG_INFO,
                              "the host device cannot page under a file size limit (ulimit -f)");
        return;
    }
    int file = memfd_create("gpumem-pages", MFD_CLOEXEC);
    if (file >= 0 && ftruncate(file, (off_t)PAGE_FILE_SIZE) == 0) {
        device->page_file = file;
        return;
    }
    log_errno(device, GPUMEM_LOG_WARNING, "the host device cannot page without an in-memory file");
    if (file >= 0)
        close(file);
}

void host_paging_close(struct host_device *device)
{
    if (device->page_file >= 0)
        close(device->page_file);
}

static gpumem_status paging_reserve(void *state, gpumem_block *range)
{
    const struct host_device *device = state;
    if (range->size > SIZE_MAX - HOST_PAGE_UNIT)
        return host_system_fail(device->services, "a reservation", range->size, ENOMEM);
    char *padded = mmap(NULL, range->size + HOST_PAGE_UNIT, PROT_NONE, RESERVATION_FLAGS, -1, 0);
    if (padded == MAP_FAILED)
        return host_system_fail(device->services, "a reservation", range->size, errno);

    size_t lead = -(uintptr_t)padded & (HOST_PAGE_UNIT - 1);
    if (lead > 0)
        munmap(padded, lead);
    munmap(padded + lead + range->size, HOST_PAGE_UNIT - lead);
    host_block_place(range, padded + lead);
    return GPUMEM_OK;
}

static void paging_unreserve(void *state, gpumem_block *range)
{
    (void)state;
    host_system_free(range);
}

static gpumem_status paging_create_page(void *state, gpumem_kind kind, gpumem_page *page)
{
    struct host_device *device = state;
    (void)kind;
    gpumem_status status = host_storage_charge(device, page->size);
    if (status != GPUMEM_OK)
        return status;

    uint64_t end = atomic_load(&device->page_file_end);
    do {
        if (page->size > PAGE_FILE_SIZE - end) {
            host_storage_refund(device, page->size);
            return device->services->fail(
                GPUMEM_ERROR_OUT_OF_MEMORY,
                "the host device's page file has no room for %" PRIu64 " more bytes", page->size);
        }
    } while (!atomic_compare_exchange_weak(&device->page_file_end, &end, end + page->size));
    page->handle = end;
    return GPUMEM_OK;
}

static void paging_destroy_page(void *state, gpumem_kind kind, const gpumem_page *page)
{
    struct host_device *device = state;
    (void)kind;
    if (fallocate(device->page_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)page->handle, (off_t)page->size) != 0)
        log_errno(device, GPUMEM_LOG_WARNING, "a page keeps its memory until the device closes");
    host_storage_refund(device, page->size);
}

/* Maps over the pages, since munmap would let the rest of the process into the range. */
static void vacate(const struct host_device *device, char *start, uint64_t size)
{
    if (mmap(start, size, PROT_NONE, RESERVATION_FLAGS | MAP_FIXED, -1, 0) == MAP_FAILED)
        log_errno(device, GPUMEM_LOG_WARNING, "pages stay mapped at their old address");
}

static gpumem_status paging_map(void *state, const gpumem_block *range, uint64_t offset,
                                const gpumem_page *pages, size_t count)
{
    const struct host_device *device = state;
    char *start = host_pointer(range, offset);
    uint64_t mapped = 0;
    for (size_t next = 0; next < count;) {
        uint64_t file_offset = pages[next].handle;
        uint64_t size = 0;
        while (next < count && pages[next].handle == file_offset + size)
            size += pages[next++].size;

        if (mmap(start + mapped, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                 device->page_file, (off_t)file_offset) == MAP_FAILED) {
            int error = errno;
            vacate(device, start, mapped + size);
            return host_system_fail(device->services, "mmap", size, error);
        }
        mapped += size;
    }
    return GPUMEM_OK;
}

static void paging_unmap(void *state, const gpumem_block *range, uint64_t offset,
                         const gpumem_page *pages, size_t count)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pages[i].size;
    vacate(state, host_pointer(range, offset), size);
}

const gpumem_paging host_paging = {
    .struct_size = sizeof host_paging,
    .reserve = paging_reserve,
    .unreserve = paging_unreserve,
    .create_page = paging_create_page,
    .destroy_page = paging_destroy_page,
    .map = paging_map,
    .unmap = paging_unmap,
};
