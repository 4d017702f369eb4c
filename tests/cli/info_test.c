/* gpumem info. */
#include "cli/shell.h"

#include <gpumem/plugin.h>
#include <string.h>

TestSuite(info, .init = shell_enter, .fini = shell_leave, .timeout = 300);

static json_t *plugin_named(json_t *document, const char *name)
{
    json_t *plugins = value_at(document, "plugins");
    for (size_t i = 0; i < json_array_size(plugins); i++)
        if (strcmp(string_at(json_array_get(plugins, i), "name"), name) == 0)
            return json_array_get(plugins, i);
    cr_assert_fail("no plugin is named %s", name);
    return NULL;
}

Test(info, describes_the_selected_device_and_its_plugin)
{
    outcome result = shell("gpumem info --json");
    expect_success(result);
    cr_expect_str_eq(string_at(result.json, "backend"), "host");
    cr_expect(json_is_null(value_at(result.json, "error")));
    cr_expect_eq(json_object_size(value_at(result.json, "pools")), 4);
    json_t *host = plugin_named(result.json, "host");
    cr_expect_eq(integer_at(host, "abi_version"), GPUMEM_PLUGIN_ABI_VERSION);
    cr_expect(json_is_null(value_at(host, "reason")));
    cr_expect(json_equal(value_at(host, "devices.0"), value_at(result.json, "device")));
    expect_contains(string_at(host, "path"), "gpumem-host.so");
}

Test(info, gives_each_setting_its_type_and_origin)
{
    write_file("my.ini", "[storage]\nbudget = 1.5 GiB\nborrow = off\nheap = chunked\n"
                         "[pinned]\nbudget = 50%\n[uniform]\nborrow = yes\n");
    outcome result = shell("gpumem info --json --config my.ini");
    expect_success(result);
    cr_expect_eq(integer_at(result.json, "config.storage.budget"), 3 << 29);
    cr_expect(json_is_false(value_at(result.json, "config.storage.borrow")));
    cr_expect(json_is_true(value_at(result.json, "config.uniform.borrow")));
    cr_expect_str_eq(string_at(result.json, "config.pinned.borrow"), "auto");
    cr_expect_str_eq(string_at(result.json, "config.storage.heap"), "chunked");
    cr_expect_str_eq(string_at(result.json, "config.storage.slack"), "2%");
    cr_expect_eq(integer_at(result.json, "config.pinned.budget"),
                 integer_at(result.json, "pools.pinned.capacity_bytes") / 2);
    cr_expect_eq(integer_at(result.json, "origins.storage.borrow.line"), 3);
    cr_expect_str_eq(string_at(result.json, "origins.pinned.borrow.source"), "default");

    result = shell("gpumem info --config my.ini");
    expect_contains(result.out, "heap = chunked");
    expect_contains(result.out, "my.ini:4");
}

Test(info, says_why_the_backend_was_selected)
{
    expect_contains(shell("gpumem info").out, "backend = host ($GPUMEM_BACKEND) names it");
    expect_contains(shell("env -u GPUMEM_BACKEND gpumem info").out, "backend = auto (default)");
    outcome result = shell("GPUMEM_BACKEND=absent gpumem info --json --backend 'absent, host'");
    cr_expect_eq(result.status, 0);
    expect_contains(string_at(result.json, "selection"), "(--backend) takes the first in the list");
    cr_expect_str_eq(string_at(result.json, "config.runtime.backend"), "absent, host");
}

Test(info, explains_everything_when_the_chosen_backend_cannot_run)
{
    expect_success(shell("echo text >gpumem-junk.so && chmod 644 gpumem-junk.so"));
    outcome result = shell("GPUMEM_PLUGIN_PATH=$PWD gpumem info --json --backend junk");
    expect_failure(result, 1, "junk");
    cr_expect(json_is_null(value_at(result.json, "backend")));
    json_t *junk = plugin_named(result.json, "junk");
    cr_expect(json_is_null(value_at(junk, "abi_version")));
    cr_expect_str_not_empty(string_at(junk, "reason"));
    expect_contains(string_at(result.json, "error"), string_at(junk, "reason"));
    cr_expect_eq(integer_at(plugin_named(result.json, "host"), "devices.0.index"), 0);
    cr_expect_str_eq(string_at(result.json, "config.storage.budget"), "100%");

    result = shell("GPUMEM_PLUGIN_PATH=$PWD gpumem info --backend junk");
    cr_expect_eq(result.status, 1);
    expect_contains(result.out, "cannot run: ");
    expect_contains(result.out, "host:0");
}

Test(info, reports_a_bad_file_and_an_unknown_key)
{
    write_file("bad.ini", "[storage]\nbudget = lots\n");
    outcome result = shell("gpumem info --json --config bad.ini");
    expect_failure(result, 1, "bad.ini:2");
    expect_contains(string_at(result.json, "error"), "lots");
    expect_failure(shell("gpumem info --config absent.ini"), 1, "absent.ini");

    write_file("typo.ini", "[storage]\nbudgit = 1G\n");
    result = shell("gpumem info --json --config typo.ini");
    expect_failure(result, 0, "gpumem: warning: ");
    cr_expect_str_eq(string_at(result.json, "backend"), "host");
}

Test(info, points_out_a_file_in_the_working_directory_only_if_it_was_not_read)
{
    const char *note = "./gpumem.ini was not read";
    cr_expect_null(strstr(shell("gpumem info").out, note));
    write_file("gpumem.ini", "; sets nothing\n");
    expect_contains(shell("gpumem info").out, note);
    expect_contains(shell("cp gpumem.ini other.ini; gpumem info --config other.ini").out, note);
    cr_expect_str_eq(string_at(shell("gpumem info --json").json, "unread_config"), "./gpumem.ini");

    static const char *const readers[] = {
        "gpumem info --json --config gpumem.ini",
        "GPUMEM_CONFIG=$PWD/gpumem.ini gpumem info --json",
        "mkdir gpumem && cp gpumem.ini gpumem && cd gpumem && gpumem info --json",
    };
    for (size_t i = 0; i < sizeof readers / sizeof *readers; i++) {
        outcome result = shell("%s", readers[i]);
        cr_expect(json_is_null(value_at(result.json, "unread_config")), "%s", readers[i]);
    }
}
