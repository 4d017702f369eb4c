/* The runtime's own sections and keys. A new key also goes into etc/gpumem.ini and
 * docs/configuration.md. */
#include "config/keys.h"

#include "base/crew.h"
#include "base/error.h"
#include "config/size.h"

#include <stdlib.h>

static void store_backend(void *part, const config_value *value)
{
    ((config_values *)part)->backend = value->text;
}

static void store_plugin_path(void *part, const config_value *value)
{
    ((config_values *)part)->plugin_path = value->text;
}

static gpumem_status parse_log(const char *text, config_value *out)
{
    /* In the order of gpumem_log_level. */
    static const char *const levels[] = {"off", "error", "warning", "info", "debug", NULL};
    return value_choice(text, levels, out);
}

static void store_log(void *part, const config_value *value)
{
    ((config_values *)part)->log_level = (int)value->number;
}

/* A switch's spellings stand for the first two. */
static gpumem_status parse_check(const char *text, config_value *out)
{
    /* In the order of check_choice. */
    static const char *const modes[] = {"off", "on", "abort", NULL};
    config_value as_switch;
    gpumem_status status = value_switch(text, &as_switch);
    if (status)
        return status == GPUMEM_ERROR_CONFIG ? value_choice(text, modes, out) : status;
    free(as_switch.text);
    return value_choice(modes[as_switch.number], modes, out);
}

static void store_check(void *part, const config_value *value)
{
    ((config_values *)part)->devices.check = (check_choice)value->number;
}

static void store_record(void *part, const config_value *value)
{
    ((config_values *)part)->record = value->text;
}

static const key_rule runtime_keys[] = {
    {"backend", "auto", value_selector, store_backend},
    {"plugin_path", "", value_directories, store_plugin_path},
    {"log", "warning", parse_log, store_log},
    {"check", "off", parse_check, store_check},
    {"record", "", value_text, store_record},
    {0},
};

static gpumem_status parse_heap(const char *text, config_value *out)
{
    /* In the order of heap_choice. */
    static const char *const heaps[] = {"auto", "paged", "chunked", "exclusive", NULL};
    return value_choice(text, heaps, out);
}

static void store_heap(void *part, const config_value *value)
{
    ((pool_settings *)part)->heap = (heap_choice)value->number;
}

static void store_budget(void *part, const config_value *value)
{
    pool_settings *pool = part;
    pool->budget_is_share = value->type == GPUMEM_SETTING_PERCENT;
    pool->budget = value->number;
}

static void store_slack(void *part, const config_value *value)
{
    ((pool_settings *)part)->slack = value->number;
}

static gpumem_status parse_borrow(const char *text, config_value *out)
{
    static const char *const choices[] = {"auto", "on", "off", NULL};
    gpumem_status status = value_switch(text, out);
    return status == GPUMEM_ERROR_CONFIG ? value_choice(text, choices, out) : status;
}

static void store_borrow(void *part, const config_value *value)
{
    pool_settings *pool = part;
    if (value->type == GPUMEM_SETTING_SWITCH)
        pool->borrow = value->number ? BORROW_ON : BORROW_OFF;
    else
        pool->borrow = BORROW_AUTO;
}

static gpumem_status parse_layout(const char *text, config_value *out)
{
    /* In the order of gpumem_policy. */
    static const char *const policies[] = {"auto", "contiguous", "pitched", NULL};
    return value_choice(text, policies, out);
}

static void store_layout(void *part, const config_value *value)
{
    ((pool_settings *)part)->layout = (gpumem_policy)value->number;
}

static const key_rule pool_keys[] = {
    {"heap", "auto", parse_heap, store_heap},
    {"budget", "100%", value_size_or_percent, store_budget},
    {"slack", "2%", value_percent, store_slack},
    {"borrow", "auto", parse_borrow, store_borrow},
    {"layout", "auto", parse_layout, store_layout},
    {0},
};

static gpumem_status parse_threads(const char *text, config_value *out)
{
    static const char *const automatic[] = {"auto", NULL};
    gpumem_status status = value_choice(text, automatic, out);
    if (status != GPUMEM_ERROR_CONFIG)
        return status;
    uint64_t count = 0;
    if (count_parse(text, &count) || count < 1 || count > CREW_LIMIT)
        return FAIL(GPUMEM_ERROR_CONFIG, "expected auto or a number from 1 to %d", CREW_LIMIT);
    return value_count(text, out);
}

static void store_threads(void *part, const config_value *value)
{
    ((config_values *)part)->transfer_threads = (unsigned)value->number;
}

static const key_rule transfer_keys[] = {
    {"threads", "auto", parse_threads, store_threads},
    {0},
};

const section_rule section_rules[] = {
    {"runtime", runtime_keys, 0},
    {"storage", pool_keys, offsetof(config_values, devices.pools[GPUMEM_KIND_STORAGE])},
    {"staging", pool_keys, offsetof(config_values, devices.pools[GPUMEM_KIND_STAGING])},
    {"uniform", pool_keys, offsetof(config_values, devices.pools[GPUMEM_KIND_UNIFORM])},
    {"pinned", pool_keys, offsetof(config_values, devices.pools[GPUMEM_KIND_PINNED])},
    {"transfer", transfer_keys, 0},
    {0},
};
