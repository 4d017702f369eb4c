/* Drives a plugin through its ABI, in the runtime's place. Each test has a process of its own. */
#ifndef PLUGIN_HARNESS_H
#define PLUGIN_HARNESS_H

#include <gpumem/plugin.h>

#include <criterion/criterion.h>
#include <stdbool.h>
#include <string.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* For a wait that is meant to run out. */
#define BRIEFLY UINT64_C(2000000)

extern const gpumem_services services;
extern const gpumem_plugin *plugin;
extern const gpumem_queues *queues;
extern void *device;

/* ---- What backend_NAME.c provides -------------------------------------------------------- */

struct gate;

extern const char backend_name[];
void backend_prepare(void);
/* Keeps the queue busy until the gate is opened. */
struct gate *backend_hold(void *queue);
void backend_open_gate(struct gate *gate);
/* Only where the plugin has no write and read: gives the tests some to look at memory with. */
__attribute__((weak)) void backend_lend_transfers(gpumem_queues *table);
/* Called with every device closed. */
void backend_check_clean(void);

/* ---- The harness ------------------------------------------------------------------------- */

void load_plugin(void);
void set_setting(const char *key, uint64_t number);
void *open_device(uint32_t index);
/* How many warnings the plugin has logged since the last call. `finish` overlooks these. */
unsigned take_warnings(void);
/* Closes `device` if it is open, and checks that nothing was left or warned of. */
void finish(void);

/* Criterion ignores what a .fini asserts, so the checks are made within the test. The body opens
 * the device itself, after changing what it needs to. */
#define SETUP_TEST(suite, name)                                                                    \
    static void suite##_##name(void);                                                              \
    Test(suite, name, .timeout = 120)                                                              \
    {                                                                                              \
        backend_prepare();                                                                         \
        load_plugin();                                                                             \
        suite##_##name();                                                                          \
        finish();                                                                                  \
    }                                                                                              \
    static void suite##_##name(void)

/* The same with device 0 open. */
#define DEVICE_TEST(suite, name)                                                                   \
    static void suite##_##name##_body(void);                                                       \
    SETUP_TEST(suite, name)                                                                        \
    {                                                                                              \
        device = open_device(0);                                                                   \
        suite##_##name##_body();                                                                   \
    }                                                                                              \
    static void suite##_##name##_body(void)

const char *last_message(void);
void check_status(gpumem_status actual, gpumem_status expected, const char *words, const char *call,
                  int line);
#define OK(call) check_status(call, GPUMEM_OK, "", #call, __LINE__)
#define FAILS(call, status, words) check_status(call, status, words, #call, __LINE__)

const gpumem_controller *controller_of(gpumem_kind kind);
gpumem_memory_properties properties_of(gpumem_kind kind);
gpumem_block blank_block(gpumem_kind kind, uint64_t size);
gpumem_block new_block(gpumem_kind kind, uint64_t size);
void free_block(gpumem_block *block);
uint8_t *map_block(const gpumem_block *block);

/* These skip the test on a device that cannot page. */
uint64_t page_unit(void);
gpumem_block new_range(uint64_t size);
gpumem_page new_page(uint64_t size);
void destroy_pages(const gpumem_page *pages, size_t count);

/* Skips the test if write and read are not the plugin's. */
void need_own_transfers(void);

void *new_queue(void);
uint64_t poll_queue(void *queue);
void signal_and_wait(void *queue, uint64_t value);

/* Bytes that differ by position and by seed. Pass them to free(). */
uint8_t *new_pattern(uint64_t size, uint32_t seed);
/* Both read in queue order. */
void expect_bytes(void *queue, const gpumem_block *block, uint64_t offset, const void *expected,
                  uint64_t size);
void expect_filled(void *queue, const gpumem_block *block, uint64_t offset, uint8_t byte,
                   uint64_t size);

/* Runs the function on a new thread, and waits for it. */
void on_another_thread(void *(*function)(void *), void *argument);

#endif
