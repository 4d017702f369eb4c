/* The host backend's storage in a forked child. */
#include "loader/fixture.h"

#include <gpumem/gpumem.h>

#include <sys/wait.h>
#include <unistd.h>

enum {
    BUFFERS = 4,
    MIB = 1 << 20
};

TestSuite(host_fork, .init = scratch_enter, .fini = fixture_leave, .timeout = 60);

static gpumem_buffer *buffers[BUFFERS];

static gpumem_buffer *take_filled(gpumem_stream *stream, uint64_t size)
{
    gpumem_buffer *buffer;
    CHECK_OK(gpumem_alloc(stream, size, &buffer));
    CHECK_OK(gpumem_fill(stream, buffer, 0, 7, size));
    CHECK_OK(gpumem_stream_sync(stream));
    return buffer;
}

/* Whether a byte in each MiB held `before`. */
static bool exchange(char before, char after)
{
    bool held = true;
    for (size_t i = 0; i < BUFFERS; i++) {
        volatile char *bytes = (char *)(uintptr_t)gpumem_buffer_address(buffers[i]);
        for (uint64_t at = 0; at < gpumem_buffer_size(buffers[i]); at += MIB) {
            held = held && bytes[at] == before;
            bytes[at] = after;
        }
    }
    return held;
}

/* Whether `run` succeeds in a child, and leaves this process's bytes at `own`. */
static bool child_keeps_to_itself(bool (*run)(void), char own)
{
    pid_t child = fork();
    if (!child)
        _exit(!run());
    int status;
    return waitpid(child, &status, 0) == child && status == 0 && exchange(own, own);
}

static bool be_grandchild(void)
{
    return exchange(8, 9);
}

static bool be_child(void)
{
    return exchange(7, 8) && child_keeps_to_itself(be_grandchild, 8);
}

Test(host_fork, a_child_reads_storage_and_its_writes_stay_its_own)
{
    scratch_copy("plugins/gpumem-host.so", BUILD_DIR "/plugins/.libs/gpumem-host.so");
    CHECK_OK(start_runtime("[storage]\nbudget = 32 MiB\n"));
    gpumem_device *device;
    gpumem_stream *stream;
    CHECK_OK(gpumem_device_open(runtime, "host", &device));
    CHECK_OK(gpumem_stream_create(device, &stream));
    for (size_t i = 0; i < BUFFERS; i++)
        buffers[i] = take_filled(stream, 8 * MIB);
    /* Within the budget, only the two holes together have room for the larger buffer. */
    gpumem_buffer_release(buffers[0]);
    gpumem_buffer_release(buffers[2]);
    buffers[0] = take_filled(stream, 12 * MIB);
    buffers[2] = take_filled(stream, 100);

    cr_expect(child_keeps_to_itself(be_child, 7));

    for (size_t i = 0; i < BUFFERS; i++)
        gpumem_buffer_release(buffers[i]);
    gpumem_stream_release(stream);
    gpumem_device_release(device);
}
