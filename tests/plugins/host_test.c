/* What is particular to the host plugin. */
#include "harness.h"

#include <gpumem/host.h>

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t count_entries(const char *path)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, NULL);
    cr_assert_gt(count, 0, "cannot list %s", path);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return (size_t)count;
}

static uint64_t page_file_bytes(void)
{
    for (int file = 0; file < 256; file++) {
        char path[64];
        char target[256] = "";
        struct stat status;
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "gpumem-pages") &&
            fstat(file, &status) == 0)
            return (uint64_t)status.st_blocks * 512;
    }
    cr_assert_fail("the page file is not open");
    return 0;
}

static uint64_t free_bytes(void)
{
    uint64_t bytes = 0;
    OK(plugin->free_memory(device, &bytes));
    return bytes;
}

SETUP_TEST(host, the_default_memory_is_at_least_64_gibibytes)
{
    char *unit = NULL;
    cr_assert_str_eq(plugin->settings[0].key, "memory");
    cr_assert_geq(strtoull(plugin->settings[0].default_value, &unit, 10), 64);
    cr_assert_str_eq(unit, " GiB");
}

SETUP_TEST(host, settings_out_of_range_are_named)
{
    uint32_t count = 0;
    set_setting("devices", 0);
    FAILS(plugin->count_devices(&services, &count), GPUMEM_ERROR_CONFIG, "[host] devices");
    set_setting("devices", UINT64_C(1) << 32 | 1);
    FAILS(plugin->count_devices(&services, &count), GPUMEM_ERROR_CONFIG, "[host] devices");
    set_setting("devices", 3);
    OK(plugin->count_devices(&services, &count));
    cr_assert_eq(count, 3);
    set_setting("memory", 0);
    FAILS(plugin->count_devices(&services, &count), GPUMEM_ERROR_CONFIG, "[host] memory");
}

SETUP_TEST(host, blocks_and_pages_share_the_capacity)
{
    set_setting("memory", 10 * MIB);
    device = open_device(0);
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 4 * MIB);
    gpumem_page page = new_page(6 * MIB);
    cr_assert_eq(free_bytes(), 0);

    gpumem_block more = blank_block(GPUMEM_KIND_STORAGE, 4 * KIB);
    gpumem_page another = {.size = 2 * MIB};
    FAILS(plugin->storage->allocate(device, &more), GPUMEM_ERROR_OUT_OF_MEMORY, "[host] memory");
    FAILS(plugin->paging->create_page(device, GPUMEM_KIND_STORAGE, &another),
          GPUMEM_ERROR_OUT_OF_MEMORY, "[host] memory");
    gpumem_block staging = new_block(GPUMEM_KIND_STAGING, 16 * MIB);

    free_block(&staging);
    free_block(&block);
    destroy_pages(&page, 1);
    cr_assert_eq(free_bytes(), 10 * MIB);
}

DEVICE_TEST(host, a_block_takes_no_memory_until_it_is_touched)
{
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 32 * GIB);
    unsigned char resident[64];
    char *start = (char *)(uintptr_t)block.address;
    cr_assert_eq(mincore(start, sizeof resident * (size_t)getpagesize(), resident), 0);
    for (size_t i = 0; i < sizeof resident; i++)
        cr_assert_eq(resident[i] & 1, 0);
    free_block(&block);
}

DEVICE_TEST(host, pages_take_no_descriptors_and_only_the_memory_touched)
{
    static gpumem_page pages[5000];
    const size_t count = sizeof pages / sizeof *pages;
    uint64_t unit = page_unit();
    size_t descriptors = count_entries("/proc/self/fd");
    void *queue = new_queue();
    gpumem_block range = new_range(count * unit);
    for (size_t i = 0; i < count; i++)
        pages[i] = new_page(unit);
    OK(plugin->paging->map(device, &range, 0, pages, count));
    cr_assert_eq(count_entries("/proc/self/fd"), descriptors);
    cr_assert_eq(page_file_bytes(), 0);

    OK(queues->fill(queue, &range, 7 * unit, 1, 2 * unit));
    signal_and_wait(queue, 1);
    cr_assert_eq(page_file_bytes(), 2 * unit);
    plugin->paging->unmap(device, &range, 0, pages, count);
    destroy_pages(pages, 8);
    cr_assert_eq(page_file_bytes(), unit);
    destroy_pages(pages + 8, count - 8);
    cr_assert_eq(page_file_bytes(), 0);

    plugin->paging->unreserve(device, &range);
    queues->destroy(queue);
}

SETUP_TEST(host, a_file_size_limit_turns_paging_off)
{
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){GIB, GIB}), 0);
    device = open_device(0);
    cr_assert_eq(properties_of(GPUMEM_KIND_STORAGE).page_unit, 0);
}

static void note_thread(void *thread)
{
    *(pthread_t *)thread = pthread_self();
}

DEVICE_TEST(host, the_thread_starts_with_the_first_kernel)
{
    const gpumem_host_extension *host = plugin->extension(device, GPUMEM_HOST_EXTENSION, 1);
    size_t threads = count_entries("/proc/self/task");
    gpumem_block block = new_block(GPUMEM_KIND_STORAGE, 4 * KIB);
    void *queue = new_queue();
    OK(queues->fill(queue, &block, 0, 1, block.size));
    expect_filled(queue, &block, 0, 1, block.size);
    signal_and_wait(queue, 1);
    cr_assert_eq(count_entries("/proc/self/task"), threads);

    pthread_t worker = pthread_self();
    OK(host->launch(queue, note_thread, &worker));
    signal_and_wait(queue, 2);
    cr_assert_not(pthread_equal(worker, pthread_self()));
    FAILS(host->launch(queue, NULL, NULL), GPUMEM_ERROR_INVALID_ARGUMENT, "kernel is NULL");
    queues->destroy(queue);
    free_block(&block);
}

DEVICE_TEST(host, other_extensions_are_absent)
{
    cr_assert_null(plugin->extension(device, GPUMEM_HOST_EXTENSION, 2));
    cr_assert_null(plugin->extension(device, "gpumem.other", 1));
}

SETUP_TEST(host, a_foreign_or_dead_stream_is_refused)
{
    set_setting("devices", 2);
    device = open_device(0);
    void *second = open_device(1);
    void *queue = new_queue();
    void *native = queues->native(queue);
    void *wrapped = NULL;
    uint64_t key = 0;
    FAILS(queues->wrap(second, native, &wrapped), GPUMEM_ERROR_INVALID_ARGUMENT, "not a stream");
    queues->destroy(queue);
    FAILS(queues->identify(device, native, &key), GPUMEM_ERROR_INVALID_ARGUMENT, "not a stream");
    plugin->close_device(second);
}
