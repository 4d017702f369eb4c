/* Letting other GPUs use a device's pages. */
#include "peers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct mapping {
    uint64_t address, size;
    uint64_t range; /* the address of its reservation */
};

struct peer {
    bool is_admitted;
    bool is_required; /* the application asked for it */
    bool has_gaps;    /* a grant failed, so some mappings may be closed to it */
};

struct gpu_peers {
    const struct gpu_device *device;
    struct gpu_peers *next; /* under open_lock */
    int device_count;
    atomic_bool are_in_use;
    /* Covers the rest, and is held across grants so that no page is unmapped under one. Taken after
     * open_lock. */
    pthread_mutex_t lock;
    struct mapping *mappings; /* one for each page that is mapped, in order of address */
    size_t count, capacity;
    struct peer by_ordinal[];
};

/* The devices that are open through this plugin, in all of the process's runtimes. */
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu_peers *open_devices;

/* Neighbours within one reservation share a call. */
static struct gpu_result grant(const struct gpu_peers *peers, int ordinal, size_t first, size_t end)
{
    struct gpu_result result = {0};
    while (result.code == 0 && first < end) {
        struct mapping run = peers->mappings[first++];
        while (first < end && peers->mappings[first].range == run.range &&
               peers->mappings[first].address == run.address + run.size)
            run.size += peers->mappings[first++].size;
        result = peers->device->driver->grant_peer(ordinal, run.address, run.size);
    }
    return result;
}

/* The program may never use this peer on these pages, so the failure is only told, and once. */
static void note_gap(struct gpu_peers *peers, int ordinal, struct gpu_result result)
{
    const struct gpu_device *device = peers->device;
    if (result.code == 0 || peers->by_ordinal[ordinal].has_gaps)
        return;
    peers->by_ordinal[ordinal].has_gaps = true;
    device->services->log(device->services, GPUMEM_LOG_WARNING,
                          "device %d cannot use all of device %d's memory: %s failed with %s (%d)",
                          ordinal, device->ordinal, result.call,
                          device->driver->error_name(result.code), result.code);
}

/* Grants the peer every present mapping, if it can reach the device at all. Holds the lock. */
static struct gpu_scope admit(struct gpu_peers *peers, int ordinal, bool *can_reach)
{
    struct gpu_scope scope = gpu_enter(peers->device);
    if (gpu_ok(&scope))
        scope.result = peers->device->driver->can_reach(ordinal, peers->device, can_reach);
    if (gpu_ok(&scope) && *can_reach) {
        peers->by_ordinal[ordinal].is_admitted = true;
        scope.result = grant(peers, ordinal, 0, peers->count);
    }
    return scope;
}

static void offer(struct gpu_peers *peers, int ordinal)
{
    pthread_mutex_lock(&peers->lock);
    if (ordinal != peers->device->ordinal && !peers->by_ordinal[ordinal].is_admitted) {
        struct gpu_scope scope = admit(peers, ordinal, &(bool){false});
        note_gap(peers, ordinal, scope.result);
        scope.result.code = 0;
        gpu_leave_with_warning(&scope);
    }
    pthread_mutex_unlock(&peers->lock);
}

gpumem_status gpu_peers_require(void *state, int ordinal)
{
    const struct gpu_device *device = state;
    struct gpu_peers *peers = device->peers;
    if (ordinal < 0 || ordinal >= peers->device_count)
        return device->services->fail(GPUMEM_ERROR_INVALID_ARGUMENT,
                                      "there is no device %d to grant access to: the driver has %d",
                                      ordinal, peers->device_count);
    if (ordinal == device->ordinal)
        return GPUMEM_OK;

    atomic_store(&peers->are_in_use, true);
    struct peer *peer = &peers->by_ordinal[ordinal];
    gpumem_status status = GPUMEM_OK;
    bool can_reach = true;
    pthread_mutex_lock(&peers->lock);
    if (!peer->is_admitted || peer->has_gaps) {
        struct gpu_scope scope = admit(peers, ordinal, &can_reach);
        status = gpu_leave(&scope);
    }
    if (status == GPUMEM_OK && !can_reach)
        status = device->services->fail(GPUMEM_ERROR_UNSUPPORTED,
                                        "device %d has no path to the memory of device %d", ordinal,
                                        device->ordinal);
    peer->has_gaps = status != GPUMEM_OK;
    peer->is_required = status == GPUMEM_OK;
    pthread_mutex_unlock(&peers->lock);
    return status;
}

bool gpu_peers_are_in_use(const struct gpu_device *device)
{
    return device->peers && atomic_load(&device->peers->are_in_use);
}

/* The index of the first mapping at `address` or above. */
static size_t find(const struct gpu_peers *peers, uint64_t address)
{
    size_t low = 0;
    for (size_t high = peers->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (peers->mappings[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Moves the mappings from index `from` on to index `to`, which opens or closes a gap. */
static void shift(struct gpu_peers *peers, size_t to, size_t from)
{
    size_t moved = peers->count - from;
    memmove(peers->mappings + to, peers->mappings + from, moved * sizeof *peers->mappings);
    peers->count = to + moved;
}

static gpumem_status make_room(struct gpu_peers *peers, size_t count)
{
    if (peers->count + count <= peers->capacity)
        return GPUMEM_OK;
    size_t capacity = 2 * (peers->count + count);
    struct mapping *grown = realloc(peers->mappings, capacity * sizeof *grown);
    if (!grown)
        return peers->device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY,
                                             "no host memory for a list of pages");
    peers->mappings = grown;
    peers->capacity = capacity;
    return GPUMEM_OK;
}

static gpumem_status grant_to_admitted(struct gpu_peers *peers, size_t first, size_t end)
{
    for (int ordinal = 0; ordinal < peers->device_count; ordinal++) {
        if (!peers->by_ordinal[ordinal].is_admitted)
            continue;
        struct gpu_result result = grant(peers, ordinal, first, end);
        if (result.code != 0 && peers->by_ordinal[ordinal].is_required)
            return gpu_check(peers->device->services, peers->device->driver, result);
        note_gap(peers, ordinal, result);
    }
    return GPUMEM_OK;
}

gpumem_status gpu_peers_add_pages(const struct gpu_device *device, const gpumem_block *range,
                                  uint64_t offset, const gpumem_page *pages, size_t count)
{
    struct gpu_peers *peers = device->peers;
    if (!peers)
        return GPUMEM_OK;
    pthread_mutex_lock(&peers->lock);
    gpumem_status status = make_room(peers, count);
    if (status == GPUMEM_OK) {
        uint64_t address = range->address + offset;
        size_t first = find(peers, address);
        shift(peers, first + count, first);
        for (size_t i = 0; i < count; address += pages[i++].size)
            peers->mappings[first + i] = (struct mapping){address, pages[i].size, range->address};
        status = grant_to_admitted(peers, first, first + count);
        if (status != GPUMEM_OK)
            shift(peers, first, first + count);
    }
    pthread_mutex_unlock(&peers->lock);
    return status;
}

void gpu_peers_remove_pages(const struct gpu_device *device, uint64_t address, size_t count)
{
    struct gpu_peers *peers = device->peers;
    if (!peers)
        return;
    pthread_mutex_lock(&peers->lock);
    size_t first = find(peers, address);
    shift(peers, first, first + count);
    pthread_mutex_unlock(&peers->lock);
}

gpumem_status gpu_peers_open(struct gpu_device *device, int device_count)
{
    struct gpu_peers *peers = calloc(1, sizeof *peers + (size_t)device_count * sizeof(struct peer));
    if (!peers)
        return device->services->fail(GPUMEM_ERROR_OUT_OF_MEMORY, "no host memory for a device");
    peers->device = device;
    peers->device_count = device_count;
    pthread_mutex_init(&peers->lock, NULL);
    device->peers = peers;
    if (gpu_wants_peer_access(device->services))
        for (int ordinal = 0; ordinal < device_count; ordinal++)
            offer(peers, ordinal);

    pthread_mutex_lock(&open_lock);
    for (struct gpu_peers *other = open_devices; other; other = other->next) {
        if (other->device->ordinal != device->ordinal)
            other->are_in_use = peers->are_in_use = true;
        offer(other, device->ordinal);
        offer(peers, other->device->ordinal);
    }
    peers->next = open_devices;
    open_devices = peers;
    pthread_mutex_unlock(&open_lock);
    return GPUMEM_OK;
}

/* The device stays admitted to others' pages, since the application's kernels may still use them.
 */
void gpu_peers_close(struct gpu_device *device)
{
    struct gpu_peers *peers = device->peers;
    if (!peers)
        return;
    pthread_mutex_lock(&open_lock);
    struct gpu_peers **link = &open_devices;
    while (*link != peers)
        link = &(*link)->next;
    *link = peers->next;
    pthread_mutex_unlock(&open_lock);
    pthread_mutex_destroy(&peers->lock);
    free(peers->mappings);
    free(peers);
}
