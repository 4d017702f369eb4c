/* A plugin's device, blocks and queues, with no pool in between. */
#include "check/tables/probe.h"

#include "output.h"
#include "replay/timing.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

probe_state probe;

static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static block *blocks;
static queue *queues;

void probe_enter(const char *table, const char *entry)
{
    last_cause_clear();
    case_enter(table, entry);
}

gpumem_status probe_leave(gpumem_status status)
{
    case_leave();
    return status;
}

void expect_ok(gpumem_status status)
{
    if (status)
        case_fail(NULL, "a valid call failed with %s: %s", gpumem_status_name(status),
                  *last_cause() ? last_cause() : "it gave no message");
}

const char *entry_name(gpumem_kind kind, const char *entry)
{
    static _Thread_local char name[ENTRY_SIZE];
    (void)snprintf(name, sizeof name, "%s.%s", gpumem_kind_name(kind), entry);
    return name;
}

/* The runtime has checked the tables' sizes and their required entries. */
static void copy_sized(void *ours, size_t size, const void *theirs)
{
    if (theirs)
        memcpy(ours, theirs, LEAST(size, *(const size_t *)theirs));
}

void probe_read_tables(void)
{
    probe = (probe_state){0};
    probe_enter(NULL, "gpumem_plugin_entry");
    const gpumem_plugin *theirs = subject.entry(&check_services);
    case_leave();
    if (!theirs)
        case_fail(NULL, "it refused a second runtime: %s", last_cause());
    const gpumem_plugin *plugin = &probe.plugin;
    copy_sized(&probe.plugin, sizeof probe.plugin, theirs);
    const gpumem_controller *controllers[] = {plugin->storage, plugin->staging, plugin->uniform,
                                              plugin->pinned};
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        copy_sized(&probe.controllers[kind], sizeof(gpumem_controller), controllers[kind]);
    copy_sized(&probe.queues, sizeof probe.queues, plugin->queues);
    copy_sized(&probe.paging, sizeof probe.paging, plugin->paging);
    probe.kind_count = plugin->queues ? GPUMEM_KIND_PINNED + 1 : 1;

    uint32_t count = 0;
    expect_ok(TRY(NULL, probe.plugin, count_devices, &check_services, &count));
    if (count <= subject.board->device_index)
        case_fail(NULL, "it now counts %u devices, after opening device %u", count,
                  subject.board->device_index);
    probe.info.struct_size = sizeof probe.info;
    expect_ok(TRY(NULL, probe.plugin, describe_device, &check_services, subject.board->device_index,
                  &probe.info));
}

static uint64_t or_else(uint64_t stated, uint64_t fallback)
{
    return stated ? stated : fallback;
}

static void read_memory(gpumem_kind kind)
{
    gpumem_memory_properties *memory = &probe.memory[kind];
    *memory = (gpumem_memory_properties){.struct_size = sizeof *memory};
    if (probe.controllers[kind].properties)
        DO(gpumem_kind_name(kind), probe.controllers[kind], properties, probe.device, kind, memory);
    memory->capacity = or_else(memory->capacity, probe.info.total_bytes);
    memory->alignment = or_else(memory->alignment, 16);
    memory->block_unit = or_else(memory->block_unit, memory->alignment);
    memory->max_block = or_else(memory->max_block, UINT64_MAX);
    memory->max_blocks = or_else(memory->max_blocks, UINT64_MAX);
    memory->flush_atom = or_else(memory->flush_atom, 1);
    memory->max_range = or_else(memory->max_range, UINT64_MAX);
}

void probe_open_device(void)
{
    expect_ok(TRY(NULL, probe.plugin, open_device, &check_services, subject.board->device_index,
                  &probe.device));
    for (gpumem_kind kind = 0; kind < probe.kind_count; kind++)
        read_memory(kind);
}

void probe_open(void)
{
    probe_read_tables();
    probe_open_device();
}

void probe_close(void)
{
    while (queues)
        queue_free(queues);
    while (blocks)
        block_free(blocks);
    DO(NULL, probe.plugin, close_device, probe.device);
}

static uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

uint64_t whole_units(gpumem_kind kind, uint64_t size)
{
    const gpumem_memory_properties *memory = &probe.memory[kind];
    return round_up(round_up(round_up(size, 16), memory->alignment), memory->flush_atom);
}

void need_room(gpumem_kind kind, uint64_t size, uint64_t count)
{
    const gpumem_memory_properties *memory = &probe.memory[kind];
    size = round_up(size, memory->block_unit);
    uint64_t bytes = size * count;
    for (const block *each = blocks; each; each = each->next) {
        bytes += each->plain.kind == kind ? round_up(each->plain.size, memory->block_unit) : 0;
        count += each->plain.kind == kind;
    }
    if (size > memory->max_block || count > memory->max_blocks || bytes > memory->capacity)
        case_skip("it needs %s of %s memory, which is past the stated %s", size_text(bytes).text,
                  gpumem_kind_name(kind),
                  size > memory->max_block   ? "max_block"
                  : bytes > memory->capacity ? "capacity"
                                             : "max_blocks");
}

gpumem_status block_try(gpumem_kind kind, uint64_t size, uint32_t flags, block **out)
{
    block *self = allocate_or_exit(sizeof *self);
    self->plain = (gpumem_block){.struct_size = sizeof self->plain,
                                 .kind = kind,
                                 .flags = flags,
                                 .size = whole_units(kind, size)};
    gpumem_status status =
        TRY(gpumem_kind_name(kind), probe.controllers[kind], allocate, probe.device, &self->plain);
    *out = status ? NULL : self;
    if (status) {
        free(self);
        return status;
    }
    pthread_mutex_lock(&lists_lock);
    self->next = blocks;
    blocks = self;
    pthread_mutex_unlock(&lists_lock);
    return GPUMEM_OK;
}

block *block_new(gpumem_kind kind, uint64_t size)
{
    block *self = NULL;
    need_room(kind, size, 1);
    expect_ok(block_try(kind, size, 0, &self));
    return self;
}

void block_free(block *self)
{
    gpumem_kind kind = self->plain.kind;
    block_unmap(self);
    DO(gpumem_kind_name(kind), probe.controllers[kind], free, probe.device, &self->plain);
    pthread_mutex_lock(&lists_lock);
    block **link = &blocks;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    pthread_mutex_unlock(&lists_lock);
    free(self);
}

uint8_t *block_map(block *self)
{
    void *host = self->host;
    if (!host)
        MEMORY(self->plain.kind, map, &self->plain, &host);
    if (!host)
        case_fail(NULL, "it succeeded and gave NULL");
    return self->host = host;
}

void block_unmap(block *self)
{
    gpumem_kind kind = self->plain.kind;
    if (self->host && probe.controllers[kind].unmap)
        DO(gpumem_kind_name(kind), probe.controllers[kind], unmap, probe.device, &self->plain);
    self->host = NULL;
}

void need_queues_table(void)
{
    if (!probe.plugin.queues)
        case_skip("the plugin has only storage, and leaves the rest to the runtime");
}

queue *queue_adopt(void *plain)
{
    queue *self = allocate_or_exit(sizeof *self);
    pthread_mutex_lock(&lists_lock);
    *self = (queue){.plain = plain, .next = queues};
    queues = self;
    pthread_mutex_unlock(&lists_lock);
    return self;
}

queue *queue_new(void)
{
    void *plain = NULL;
    need_queues_table();
    QUEUES(create, probe.device, &plain);
    return queue_adopt(plain);
}

void *queue_native(const queue *self)
{
    probe_enter("queues", "native");
    void *native = probe.queues.native(self->plain);
    case_leave();
    return native;
}

void queue_retire(queue *self)
{
    queue_signal(self);
    if (probe.queues.retire)
        DO("queues", probe.queues, retire, self->plain);
    self->is_retired = true;
}

void queue_free(queue *self)
{
    if (!self->is_retired)
        queue_retire(self);
    QUEUES(wait, self->plain, self->signalled, GPUMEM_FOREVER);
    DO("queues", probe.queues, destroy, self->plain);
    pthread_mutex_lock(&lists_lock);
    queue **link = &queues;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    pthread_mutex_unlock(&lists_lock);
    free(self);
}

uint64_t queue_signal(queue *self)
{
    QUEUES(signal, self->plain, ++self->signalled);
    return self->signalled;
}

void queue_settle(queue *self)
{
    uint64_t value = queue_signal(self);
    QUEUES(wait, self->plain, value, GPUMEM_FOREVER);
}

void queue_poll_until(void *plain, uint64_t value)
{
    double started = timing_now();
    for (uint64_t reached = 0;; usleep(20)) {
        double waited = timing_now() - started;
        QUEUES(poll, plain, &reached);
        if (reached >= value)
            return;
        if (waited > subject.line->timeout / 2.0)
            case_fail("queues.signal or queues.poll",
                      "%.1f s after %" PRIu64 " was signalled, poll still gives %" PRIu64, waited,
                      value, reached);
    }
}
