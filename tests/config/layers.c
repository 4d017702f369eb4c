/* Which files are read, which layer wins, and the values that result. */
#include "config/listing.h"

#include <stdlib.h>

TestSuite(layers, .init = scratch_enter, .fini = scratch_leave, .timeout = 60);

static listing result;

static const char *choose(const char *file, const char *backend)
{
    return scratch_write_text(file, scratch_format("[runtime]\nbackend = %s\n", backend));
}

static void check_backend(const config_sources *sources, const char *backend, const char *origin,
                          unsigned line)
{
    CHECK_OK(list_config(sources, &result));
    CHECK_CONTAINS(result.values, scratch_format("[runtime] backend = %s\n", backend));
    CHECK_CONTAINS(result.origins, scratch_format("runtime.backend %s:%u\n", origin, line));
}

Test(layers, each_overrides_the_one_before)
{
    config_sources sources = {.system_path = scratch_path("system.ini")};
    check_backend(&sources, "auto", "default", 0);
    scratch_write_text("system.ini", "[runtime]\nbackend = system\n[pinned]\nbudget = 1G\n");
    check_backend(&sources, "system", sources.system_path, 2);
    check_backend(&sources, "home", choose(".config/gpumem/gpumem.ini", "home"), 2);
    setenv("XDG_CONFIG_HOME", scratch_path("xdg"), 1);
    check_backend(&sources, "xdg", choose("xdg/gpumem/gpumem.ini", "xdg"), 2);
    setenv("GPUMEM_CONFIG", choose("named.ini", "named"), 1);
    check_backend(&sources, "named", scratch_path("named.ini"), 2);
    setenv("GPUMEM_BACKEND", "Variable:2", 1);
    check_backend(&sources, "variable:2", "$GPUMEM_BACKEND", 0);
    sources.text = "\n[runtime]\nbackend = text";
    check_backend(&sources, "text", "config_text", 3);
    CHECK_CONTAINS(result.origins, scratch_format("pinned.budget %s:4\n", sources.system_path));
    cr_assert_str_empty(scratch_log());
}

Test(layers, a_callers_file_replaces_the_other_files)
{
    setenv("GPUMEM_CONFIG", choose("named.ini", "named"), 1);
    choose(".config/gpumem/gpumem.ini", "home");
    config_sources sources = {.system_path = choose("system.ini", "system"),
                              .only_path = scratch_write_text("empty.ini", "")};
    check_backend(&sources, "auto", "default", 0);
    setenv("GPUMEM_BACKEND", "host", 1);
    check_backend(&sources, "host", "$GPUMEM_BACKEND", 0);
}

Test(layers, the_working_directory_is_never_searched)
{
    choose("gpumem.ini", "here");
    choose("gpumem/gpumem.ini", "here");
    choose(".config/gpumem/gpumem.ini", "here");
    setenv("HOME", ".", 1);
    setenv("XDG_CONFIG_HOME", ".", 1);
    setenv("GPUMEM_CONFIG", "", 1);
    setenv("GPUMEM_BACKEND", "", 1);
    check_backend(&(config_sources){0}, "auto", "default", 0);
}

Test(layers, a_named_file_must_be_readable)
{
    CHECK_FAILURE(list_config(&(config_sources){.only_path = "."}, &result), GPUMEM_ERROR_CONFIG,
                  "Is a directory");
    setenv("GPUMEM_CONFIG", "absent.ini", 1);
    CHECK_FAILURE(list_config(&(config_sources){0}, &result), GPUMEM_ERROR_CONFIG,
                  "absent.ini: cannot open this configuration file: No such file or directory "
                  "(from $GPUMEM_CONFIG)");
}

Test(layers, a_bad_variable_is_named)
{
    setenv("GPUMEM_BACKEND", "cuda 1", 1);
    CHECK_FAILURE(list_config(&(config_sources){0}, &result), GPUMEM_ERROR_CONFIG,
                  "$GPUMEM_BACKEND: [runtime] backend cannot be 'cuda 1'");
}

Test(layers, the_sample_file_has_every_key_at_its_default)
{
    CHECK_OK(list_config(&(config_sources){0}, &result));
    const char *defaults = scratch_format("%s", result.values);
    CHECK_OK(list_config(&(config_sources){.only_path = SOURCE_DIR "/etc/gpumem.ini"}, &result));
    cr_assert_str_eq(result.values, defaults);
    cr_assert_null(strstr(result.origins, " default:0"), "a key is missing:\n%s", result.origins);
    cr_assert_str_empty(scratch_log());
}

Test(layers, each_pool_gets_its_own_values)
{
    config loaded;
    CHECK_OK(
        config_load(&(config_sources){.text = "[staging]\nheap = exclusive\nbudget = 80%\n"
                                              "[uniform]\nheap = chunked\nslack = 0.5%\n"
                                              "[pinned]\nheap = paged\nbudget = 5G\nborrow = no"},
                    &loaded));
    const pool_settings expected[KIND_COUNT] = {
        [GPUMEM_KIND_STORAGE] = {HEAP_AUTO, true, MILLION, 20000, BORROW_AUTO},
        [GPUMEM_KIND_STAGING] = {HEAP_EXCLUSIVE, true, 800000, 20000, BORROW_AUTO},
        [GPUMEM_KIND_UNIFORM] = {HEAP_CHUNKED, true, MILLION, 5000, BORROW_AUTO},
        [GPUMEM_KIND_PINNED] = {HEAP_PAGED, false, UINT64_C(5) << 30, 20000, BORROW_OFF},
    };
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        const pool_settings *pool = &loaded.values.devices.pools[kind];
        cr_expect_eq(pool->heap, expected[kind].heap);
        cr_expect_eq(pool->budget_is_share, expected[kind].budget_is_share);
        cr_expect_eq(pool->budget, expected[kind].budget);
        cr_expect_eq(pool->slack, expected[kind].slack);
        cr_expect_eq(pool->borrow, expected[kind].borrow);
    }
    cr_expect_eq(loaded.values.log_level, GPUMEM_LOG_WARNING);
    config_destroy(&loaded);
}

Test(layers, borrow_takes_auto_and_every_spelling_of_a_switch)
{
    static const struct {
        const char *text;
        borrow_choice choice;
    } spellings[] = {
        {"auto", BORROW_AUTO}, {"AUTO#on", BORROW_AUTO}, {"On", BORROW_ON},   {"true", BORROW_ON},
        {"YES", BORROW_ON},    {"1", BORROW_ON},         {"off", BORROW_OFF}, {"False", BORROW_OFF},
        {"no", BORROW_OFF},    {"0;auto", BORROW_OFF},
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        const char *text = scratch_format("[storage]\nborrow = %s\n", spellings[i].text);
        config loaded;
        CHECK_OK(config_load(&(config_sources){.text = text}, &loaded));
        cr_expect_eq(loaded.values.devices.pools[GPUMEM_KIND_STORAGE].borrow, spellings[i].choice,
                     "%s", text);
        config_destroy(&loaded);
    }
}
