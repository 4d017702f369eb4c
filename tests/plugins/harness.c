/* Drives a plugin through its ABI, in the runtime's place. */
#include "harness.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

const gpumem_plugin *plugin;
const gpumem_queues *queues;
void *device;

static _Thread_local char message[1024];
static atomic_uint warnings;

static struct {
    const char *key;
    uint64_t number;
} settings[] = {{"memory", 64 * GIB}, {"devices", 1}, {"peer_access", 0}, {"overcommit", 0}};

static gpumem_status fail(gpumem_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return status;
}

static void log_message(const gpumem_services *self, gpumem_log_level level, const char *format,
                        ...)
{
    (void)self;
    if (level > GPUMEM_LOG_WARNING)
        return;
    warnings++;
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
}

static const char *setting_text(const gpumem_services *self, const char *key)
{
    (void)self;
    cr_assert_fail("the harness has no text for the setting %s", key);
    return NULL;
}

static void run_parallel(const gpumem_services *self, void (*task)(void *, size_t), void *context,
                         size_t count)
{
    (void)self;
    while (count)
        task(context, --count);
}

static uint64_t *find_setting(const char *key)
{
    const gpumem_plugin_setting *declared = plugin->settings;
    while (declared->key && strcmp(declared->key, key) != 0)
        declared++;
    for (size_t i = 0; declared->key && i < sizeof settings / sizeof *settings; i++)
        if (strcmp(settings[i].key, key) == 0)
            return &settings[i].number;
    cr_assert_fail("the setting %s is not declared", key);
    abort();
}

static uint64_t setting_number(const gpumem_services *self, const char *key)
{
    (void)self;
    return *find_setting(key);
}

void set_setting(const char *key, uint64_t number)
{
    *find_setting(key) = number;
}

const gpumem_services services = {
    .struct_size = sizeof services,
    .oldest_abi_version = GPUMEM_PLUGIN_ABI_VERSION,
    .newest_abi_version = GPUMEM_PLUGIN_ABI_VERSION,
    .fail = fail,
    .log = log_message,
    .setting_text = setting_text,
    .setting_number = setting_number,
    .run_parallel = run_parallel,
};

void load_plugin(void)
{
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/plugins/.libs/gpumem-%s.so", BUILD_DIR, backend_name);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    cr_assert_not_null(library, "cannot load %s", path);
    const gpumem_plugin *(*entry)(const gpumem_services *) = NULL;
    *(void **)&entry = dlsym(library, "gpumem_plugin_entry");
    plugin = entry ? entry(&services) : NULL;
    cr_assert_not_null(plugin, "%s", message);
    static gpumem_queues table;
    table = *plugin->queues;
    if (backend_lend_transfers)
        backend_lend_transfers(&table);
    queues = &table;
}

void need_own_transfers(void)
{
    if (!plugin->queues->write)
        cr_skip_test("%s leaves write and read to the runtime", backend_name);
}

void *open_device(uint32_t index)
{
    uint32_t count = 0;
    void *opened = NULL;
    OK(plugin->count_devices(&services, &count));
    cr_assert_lt(index, count);
    OK(plugin->open_device(&services, index, &opened));
    return opened;
}

unsigned take_warnings(void)
{
    return atomic_exchange(&warnings, 0);
}

void finish(void)
{
    if (device)
        plugin->close_device(device);
    device = NULL;
    backend_check_clean();
    cr_assert_eq(warnings, 0, "the plugin logged a warning");
}

const char *last_message(void)
{
    return message;
}

/* Criterion reports each assertion to its runner, which is slow in a loop. */
void check_status(gpumem_status actual, gpumem_status expected, const char *words, const char *call,
                  int line)
{
    if (actual != expected || !strstr(message, words))
        cr_assert_fail("line %d: %s gave %d \"%s\", not %d with \"%s\"", line, call, actual,
                       message, expected, words);
}

const gpumem_controller *controller_of(gpumem_kind kind)
{
    const gpumem_controller *controllers[] = {plugin->storage, plugin->staging, plugin->uniform,
                                              plugin->pinned};
    return controllers[kind];
}

gpumem_memory_properties properties_of(gpumem_kind kind)
{
    gpumem_memory_properties properties = {.struct_size = sizeof properties};
    controller_of(kind)->properties(device, kind, &properties);
    return properties;
}

gpumem_block blank_block(gpumem_kind kind, uint64_t size)
{
    return (gpumem_block){.struct_size = sizeof(gpumem_block), .kind = kind, .size = size};
}

gpumem_block new_block(gpumem_kind kind, uint64_t size)
{
    gpumem_block block = blank_block(kind, size);
    OK(controller_of(kind)->allocate(device, &block));
    return block;
}

void free_block(gpumem_block *block)
{
    controller_of(block->kind)->free(device, block);
}

uint8_t *map_block(const gpumem_block *block)
{
    void *pointer = NULL;
    OK(controller_of(block->kind)->map(device, block, &pointer));
    return pointer;
}

uint64_t page_unit(void)
{
    uint64_t unit = properties_of(GPUMEM_KIND_STORAGE).page_unit;
    if (unit == 0)
        cr_skip_test("this device cannot page");
    return unit;
}

gpumem_block new_range(uint64_t size)
{
    gpumem_block range = blank_block(GPUMEM_KIND_STORAGE, size);
    range.flags = GPUMEM_BLOCK_PAGED;
    OK(plugin->paging->reserve(device, &range));
    return range;
}

gpumem_page new_page(uint64_t size)
{
    gpumem_page page = {.size = size};
    OK(plugin->paging->create_page(device, GPUMEM_KIND_STORAGE, &page));
    return page;
}

void destroy_pages(const gpumem_page *pages, size_t count)
{
    for (size_t i = 0; i < count; i++)
        plugin->paging->destroy_page(device, GPUMEM_KIND_STORAGE, &pages[i]);
}

void *new_queue(void)
{
    void *queue = NULL;
    OK(queues->create(device, &queue));
    return queue;
}

uint64_t poll_queue(void *queue)
{
    uint64_t value = 0;
    OK(queues->poll(queue, &value));
    return value;
}

void signal_and_wait(void *queue, uint64_t value)
{
    OK(queues->signal(queue, value));
    OK(queues->wait(queue, value, GPUMEM_FOREVER));
}

static uint8_t *new_bytes(uint64_t size)
{
    uint8_t *bytes = malloc(size);
    if (!bytes)
        abort();
    return bytes;
}

uint8_t *new_pattern(uint64_t size, uint32_t seed)
{
    uint8_t *bytes = new_bytes(size);
    for (uint64_t i = 0; i < size; i++) {
        seed = seed * 1664525 + 1013904223;
        bytes[i] = (uint8_t)(seed >> 24);
    }
    return bytes;
}

void expect_bytes(void *queue, const gpumem_block *block, uint64_t offset, const void *expected,
                  uint64_t size)
{
    const uint8_t *wanted = expected;
    uint8_t *actual = new_bytes(size);
    OK(queues->read(queue, actual, block, offset, size));
    for (uint64_t i = 0; i < size; i++)
        if (actual[i] != wanted[i])
            cr_assert_fail("byte %" PRIu64 " is %d, not %d", offset + i, actual[i], wanted[i]);
    free(actual);
}

void expect_filled(void *queue, const gpumem_block *block, uint64_t offset, uint8_t byte,
                   uint64_t size)
{
    uint8_t *expected = memset(new_bytes(size), byte, size);
    expect_bytes(queue, block, offset, expected, size);
    free(expected);
}

void on_another_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, function, argument), 0);
    cr_assert_eq(pthread_join(thread, NULL), 0);
}
