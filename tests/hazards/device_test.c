/* Hazards 14, 18 and 21: a device that is full, one that is lost, and little address space. */
#include "api/support.h"
#include "hazards/holdings.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct load {
    gpumem_buffer *buffers[1024];
    size_t count;
    uint64_t bytes;
} load;

/* Takes pieces that halve in size whenever one is refused. */
static void fill_device(const rig *rig, load *load)
{
    gpumem_device_info info = info_of(rig);
    load->count = load->bytes = 0;
    for (uint64_t size = LEAST(info.total_bytes / 16, info.max_allocation); size >= MIB;) {
        CHECK(load->count < COUNT(load->buffers));
        gpumem_status status = gpumem_alloc(rig->stream, size, &load->buffers[load->count]);
        if (status) {
            FAILS(OUT_OF_MEMORY, status);
            size /= 2;
        } else {
            load->count++;
            load->bytes += size;
        }
    }
    FAILS(OUT_OF_MEMORY, gpumem_alloc(rig->stream, info.max_allocation, &(gpumem_buffer *){NULL}));
}

/* Only a GPU is quick enough to paint every byte. */
static void check_load(const rig *rig, const load *load)
{
    bool whole = !fake && !(info_of(rig).capabilities & GPUMEM_DEVICE_SOFTWARE) &&
                 !getenv("GPUMEM_TEST_DISGUISE");
    for (size_t i = 1; i < load->count; i++) {
        uint64_t size = gpumem_buffer_size(load->buffers[i]);
        MUST(gpumem_fill(rig->stream, load->buffers[i], 0, (uint8_t)i, whole ? size : KIB));
        MUST(gpumem_fill(rig->stream, load->buffers[i], size - KIB, (uint8_t)i, KIB));
    }
    for (size_t i = 1; i < load->count; i++) {
        gpumem_buffer *buffer = load->buffers[i];
        HOLDS_AT(rig->stream, buffer, 0, KIB, (uint8_t)i);
        HOLDS_AT(rig->stream, buffer, gpumem_buffer_size(buffer) - KIB, KIB, (uint8_t)i);
    }
}

static void fill_and_recover(const rig *rig)
{
    static load load;
    warm_up(rig->stream, MIB);
    MUST(gpumem_device_trim(rig->device));
    gpumem_device_info info = info_of(rig);
    uint64_t room = info.free_bytes ? info.free_bytes : info.total_bytes;
    for (int round = 0; round < 2; round++) {
        fill_device(rig, &load);
        BETWEEN(load.bytes, room - room / 10, info.total_bytes);
        /* The driver needs a little memory of its own to run transfers. */
        release_all(load.buffers, 1);
        MUST(gpumem_device_trim(rig->device));
        check_load(rig, &load);
        release_all(load.buffers, load.count);
    }
    MUST(gpumem_device_trim(rig->device));
    BETWEEN(info_of(rig).free_bytes, info.free_bytes - info.free_bytes / 50, info.total_bytes);
    printf("%s heap: filled %" PRIu64 " of %" PRIu64 " free MiB, twice\n", rig->heap,
           load.bytes / MIB, room / MIB);
    fflush(stdout);
}

PLAIN_TEST(limit, a_full_device_was_used_to_the_end_and_can_be_again)
{
    if (fake)
        fake->set_capacity(0, 2 * GIB);
    for (size_t i = 0; i < HEAP_COUNT; i++) {
        if (!has_heap(heaps[i]))
            continue;
        rig rig = rig_open(heaps[i], "");
        fill_and_recover(&rig);
        rig_close(&rig);
    }
}

static void *wait_for_ever(void *fence)
{
    FAILS(DEVICE_LOST, gpumem_fence_wait(*(gpumem_fence *)fence, GPUMEM_FOREVER));
    return NULL;
}

PLAIN_TEST(fault, a_loss_wakes_waiters_and_fails_every_call_that_needs_the_device)
{
    need_fake();
    rig rig = rig_open("auto", "");
    holdings held = holdings_take(rig.device);
    gate *gate = HOLD(held.other);
    holdings_work(&held);
    pthread_t waiter;
    CHECK(pthread_create(&waiter, NULL, wait_for_ever, &held.fence) == 0);
    fake_await_waiters(fake, 1);
    fake->lose_device(0);
    pthread_join(waiter, NULL);
    holdings_refuse_work(&held, GPUMEM_ERROR_DEVICE_LOST, "lost");
    holdings_release(&held, 0);
    gpumem_stream_release(rig.stream);
    gpumem_device_release(rig.device);
    gpumem_runtime_release(rig.runtime);
    LET_GO(gate);
}

static uint64_t address_space_in_use(void)
{
    char text[64] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtoull(text, NULL, 10) * (uint64_t)getpagesize();
}

PLAIN_TEST(fault, the_host_pages_under_a_limit_on_address_space)
{
    if (strcmp(backend_name(), "host") != 0)
        cr_skip_test("needs the host backend, whose reservations are the process's own");
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_AS, &before) == 0);
    struct rlimit tight = {LEAST(address_space_in_use() + 2 * GIB, before.rlim_max),
                           before.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &tight) == 0);
    rig rig = rig_open("paged", "");
    gpumem_buffer *buffers[4];
    for (size_t i = 0; i < COUNT(buffers); i++) {
        buffers[i] = TAKE(rig.stream, 200 * MIB);
        MUST(gpumem_fill(rig.stream, buffers[i], 200 * MIB - KIB, (uint8_t)i, KIB));
    }
    FAILS(OUT_OF_MEMORY, gpumem_alloc(rig.stream, 3 * GIB, &(gpumem_buffer *){NULL}));
    for (size_t i = 0; i < COUNT(buffers); i++)
        HOLDS_AT(rig.stream, buffers[i], 200 * MIB - KIB, KIB, (uint8_t)i);
    release_all(buffers, COUNT(buffers));
    rig_close(&rig);
    CHECK(setrlimit(RLIMIT_AS, &before) == 0);
}
