/* The host backend, and the strict one that is built on it, as the tests see them. */
#include "api/backend_entry.h"

#include <gpumem/host.h>

#include <semaphore.h>
#include <stdlib.h>

static void pass_latch(void *latch)
{
    while (sem_wait(latch) != 0)
        continue;
    sem_destroy(latch);
    free(latch);
}

static void *host_hold(gpumem_stream *stream)
{
    sem_t *latch = malloc(sizeof *latch);
    NEED(latch && sem_init(latch, 0, 0) == 0);
    NEED(gpumem_host_launch(stream, pass_latch, latch) == GPUMEM_OK);
    return latch;
}

static void host_let_go(void *latch)
{
    sem_post(latch);
}

static uint64_t host_memory_create(uint64_t size)
{
    return (uintptr_t)malloc(size);
}

static void host_memory_destroy(uint64_t handle)
{
    free((void *)(uintptr_t)handle);
}

static void strict_prepare(bool real)
{
    (void)real;
    setenv("GPUMEM_PLUGIN_PATH", BUILD_DIR "/tests/strict/.libs", 1);
}

const backend host_backend = {
    .name = "host",
    .settings = "[host]\ndevices = 2\n",
    .hold = host_hold,
    .let_go = host_let_go,
    .memory_create = host_memory_create,
    .memory_destroy = host_memory_destroy,
};

const backend strict_backend = {
    .name = "strict",
    .settings = "[strict]\ndevices = 2\n",
    .needs_staging = true,
    .prepare = strict_prepare,
    .hold = host_hold,
    .let_go = host_let_go,
    .memory_create = host_memory_create,
    .memory_destroy = host_memory_destroy,
};
