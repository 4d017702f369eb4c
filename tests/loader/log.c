/* Where messages go when the runtime has no hook. */
#include "loader/fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(log, .init = scratch_enter, .fini = fixture_leave, .timeout = 60);

/* What reaches standard error while a runtime without a hook starts and loads a plugin. */
static const char *printed(const char *settings)
{
    static char text[1024];
    install_mock("able");
    setenv("GPUMEM_PLUGIN_PATH", "~/plugins", 1);
    int usual = dup(STDERR_FILENO);
    int file = open("printed", O_RDWR | O_CREAT | O_TRUNC, 0600);
    cr_assert_eq(dup2(file, STDERR_FILENO), STDERR_FILENO);
    gpumem_runtime_release(runtime);
    CHECK_OK(gpumem_runtime_create(
        &(gpumem_runtime_options){.config_path = "/dev/null", .config_text = settings}, &runtime));
    backend_named("able");
    dup2(usual, STDERR_FILENO);
    memset(text, 0, sizeof text);
    cr_assert_geq(pread(file, text, sizeof text - 1, 0), 0);
    close(file);
    close(usual);
    return text;
}

Test(log, warnings_go_to_standard_error)
{
    cr_expect_str_empty(printed(""));
    cr_expect_str_eq(printed("[storage]\nbudjet = 1 GiB\n"),
                     "gpumem: config_text:2: unknown key 'budjet' in [storage] is ignored; the "
                     "nearest known key is 'budget'\n");
    CHECK_CONTAINS(printed("[able]\nmemroy = 1 GiB\n"), "unknown key 'memroy' in [able]");
    CHECK_CONTAINS(printed("[runtime]\nlog = info\n"), "gpumem: able: counting\n");
    cr_expect_str_empty(printed("[runtime]\nlog = off\n[storage]\nbudjet = 1 GiB\n"));
}

static void hear(int level, const char *message)
{
    scratch_log_hook(NULL, level, message);
}

Test(log, the_default_log_can_be_replaced_and_restored)
{
    gpumem_set_default_log(hear);
    cr_expect_str_empty(printed("[storage]\nbudjet = 1 GiB\n"));
    CHECK_CONTAINS(scratch_log(), "2 config_text:2: unknown key 'budjet'");
    gpumem_set_default_log(NULL);
    CHECK_CONTAINS(printed("[storage]\nbudjet = 1 GiB\n"), "budjet");
    cr_expect_eq(times_logged("budjet"), 1);
}
