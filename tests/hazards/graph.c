/* What an application asks of CUDA or HIP itself to capture and launch graphs. */
#include "hazards/graph.h"

#include "api/backend_entry.h"
#include "fake/fake_hip.h"

#include <unistd.h>

enum {
    HIP_COPY_ANY_WAY = 4,
    EVENT_WITHOUT_TIMING = 2
};

struct graph_driver driver;
static int (*cuda_copy)(uint64_t, uint64_t, size_t, void *);
static int (*hip_copy)(uint64_t, uint64_t, size_t, int, void *);

#define GRAPH_LOAD(member, cuda, hip, ...)                                                         \
    *(void **)&driver.member = backend_symbol(library, is_cuda ? #cuda : #hip);

void need_cuda_or_hip(void)
{
    bool is_cuda = strcmp(backend_name(), "cuda") == 0;
    if (!is_cuda && strcmp(backend_name(), "hip") != 0)
        cr_skip_test("needs CUDA or HIP, and this is %s", backend_name());
    void *library = is_cuda ? dlopen("libcuda.so.1", RTLD_NOW) : hip_runtime_load(!fake);
    CHECK(library);
    GRAPH_FUNCTIONS(GRAPH_LOAD)
    *(is_cuda ? (void **)&cuda_copy : (void **)&hip_copy) =
        backend_symbol(library, is_cuda ? "cuMemcpyAsync" : "hipMemcpyAsync");
}

void kernel_copy(void *native, uint64_t to, uint64_t from, uint64_t size)
{
    int error = cuda_copy ? cuda_copy(to, from, size, native)
                          : hip_copy(to, from, size, HIP_COPY_ANY_WAY, native);
    EQUAL((uint64_t)error, 0);
}

void order_behind(void *waiter, void *native)
{
    void *event = NULL;
    DRIVER(create_event, &event, EVENT_WITHOUT_TIMING);
    DRIVER(record, event, native);
    DRIVER(wait, waiter, event, 0);
    DRIVER(destroy_event, event);
}

void *finish_capture(void *native)
{
    void *graph = NULL;
    void *executable = NULL;
    DRIVER(end, native, &graph);
    DRIVER(instantiate, &executable, graph, 0);
    DRIVER(destroy_graph, graph);
    return executable;
}

void await_no_memory(const rig *rig)
{
    for (int tries = 0;; tries++, usleep(1000)) {
        MUST(gpumem_device_trim(rig->device));
        if (!storage(rig).reserved_bytes && !stats_of(rig, GPUMEM_KIND_UNIFORM).reserved_bytes)
            return;
        AT_MOST((uint64_t)tries, 5000);
    }
}
