/* Calls a plugin's tables directly, as the runtime may. Each case has a device of its own, and
 * what it leaves of blocks and queues is released for it. */
#ifndef GPUMEM_TOOLS_CHECK_PROBE_H
#define GPUMEM_TOOLS_CHECK_PROBE_H

#include "check/lists.h"
#include "check/subject.h"
#include "check/units.h"
#include "loader/tables.h"

#include <inttypes.h>

typedef struct probe_state {
    gpumem_plugin plugin; /* the tables are copies at this release's sizes */
    gpumem_controller controllers[KIND_COUNT];
    gpumem_queues queues;
    gpumem_paging paging;
    gpumem_kind kind_count; /* 1 for a plugin with only storage */
    void *device;
    gpumem_device_info info;
    gpumem_memory_properties memory[KIND_COUNT]; /* with the defaults filled in */
} probe_state;

extern probe_state probe;

void probe_read_tables(void);
void probe_open_device(void);
/* Does both. */
void probe_open(void);
void probe_close(void);

#define PROBE_CASES(...)                                                                           \
    {                                                                                              \
        (const check_case[]){__VA_ARGS__, {0}}, probe_open, probe_close                            \
    }

/* ---- Calls. No argument of these may itself call the plugin. ------------------------------ */

void probe_enter(const char *table, const char *entry);
gpumem_status probe_leave(gpumem_status status);
/* Fails the case, and blames the last entry called, unless the status is GPUMEM_OK. */
void expect_ok(gpumem_status status);

#define TRY(name, table, entry, ...)                                                               \
    probe_leave((probe_enter(name, #entry), (table).entry(__VA_ARGS__)))
#define DO(name, table, entry, ...)                                                                \
    (probe_enter(name, #entry), (table).entry(__VA_ARGS__), case_leave())
#define QUEUES(entry, ...) expect_ok(TRY("queues", probe.queues, entry, __VA_ARGS__))
#define PAGING(entry, ...) expect_ok(TRY("paging", probe.paging, entry, probe.device, __VA_ARGS__))
#define MEMORY(kind, entry, ...)                                                                   \
    expect_ok(                                                                                     \
        TRY(gpumem_kind_name(kind), probe.controllers[kind], entry, probe.device, __VA_ARGS__))

/* Such as "pinned.map". Lasts until this thread's next call. */
const char *entry_name(gpumem_kind kind, const char *entry);

/* ---- Blocks ------------------------------------------------------------------------------- */

typedef struct block {
    gpumem_block plain;
    uint8_t *host; /* while it is mapped */
    struct block *next;
} block;

/* Skips the case unless the plugin's limits allow this many blocks of this size. */
void need_room(gpumem_kind kind, uint64_t size, uint64_t count);

/* The least size of at least `size` that the runtime could ask for. */
uint64_t whole_units(gpumem_kind kind, uint64_t size);

/* The size is rounded up by whole_units. */
gpumem_status block_try(gpumem_kind kind, uint64_t size, uint32_t flags, block **out);
/* The same after need_room. */
block *block_new(gpumem_kind kind, uint64_t size);
void block_free(block *self);

/* Maps a host-visible block, if it is not mapped. */
uint8_t *block_map(block *self);
void block_unmap(block *self);

/* ---- Queues ------------------------------------------------------------------------------- */

typedef struct queue {
    void *plain;
    uint64_t signalled;
    bool is_retired;
    struct queue *next;
} queue;

/* Both skip the case if the plugin has no queues. */
void need_queues_table(void);
queue *queue_new(void);
queue *queue_adopt(void *plain);
void *queue_native(const queue *self);
/* Makes the last signal, and lets the plugin destroy the stream with its work still queued. */
void queue_retire(queue *self);
void queue_free(queue *self);

/* Signals the next value, and returns it. */
uint64_t queue_signal(queue *self);
/* Signals, and waits. */
void queue_settle(queue *self);
/* Returns once poll gives `value` or more. */
void queue_poll_until(void *plain, uint64_t value);

/* ---- Contents ----------------------------------------------------------------------------- */

/* The entries that carry bytes to this kind of memory and back, for a message. */
const char *carriers_of(gpumem_kind kind);

/* These finish before they return. No queued work may be using the bytes. */
void bytes_put(block *to, uint64_t offset, const void *source, uint64_t size);
void bytes_get(void *destination, block *from, uint64_t offset, uint64_t size);

/* Gives the block's first `size` bytes a pattern, and returns it. Pass that to free(). */
uint8_t *bytes_scribble(block *to, uint64_t size, uint64_t seed);

/* Blames `entry` for the first byte that differs. The format says what had been done. */
void bytes_expect(const char *entry, block *from, uint64_t offset, const void *wanted,
                  uint64_t size, const char *format, ...) __attribute__((format(printf, 6, 7)));
void bytes_compare(const char *entry, const void *got, const void *wanted, uint64_t size,
                   const char *format, ...) __attribute__((format(printf, 5, 6)));

#endif
