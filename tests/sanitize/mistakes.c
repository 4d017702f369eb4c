/* Has the library make a mistake of the kind that its argument names, for a sanitizer to report.
 * Without one the program ends well. */
#include <gpumem/gpumem.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *plan_into(void *total)
{
    gpumem_shape shape = {1, 4, GPUMEM_STRATEGY_CONTIGUOUS, {8}};
    (void)gpumem_layout_plan(GPUMEM_POLICY_CONTIGUOUS, 1, &shape, 1, NULL, total);
    return NULL;
}

static void *leak(void *unused)
{
    gpumem_runtime *runtime = NULL;
    (void)gpumem_runtime_create(NULL, &runtime);
    return unused;
}

int main(int count, char **words)
{
    static uint64_t totals[2];
    const char *mistake = count > 1 ? words[1] : "";
    pthread_t thread;
    if (strcmp(mistake, "freed") == 0) {
        void *volatile gone = malloc(sizeof *totals);
        free(gone);
        plan_into(gone); /* NOLINT(clang-analyzer-unix.Malloc) */
    } else if (strcmp(mistake, "misaligned") == 0) {
        plan_into((char *)totals + 1);
    } else if (strcmp(mistake, "leak") == 0) {
        /* On a stack that is gone by the time that leaks are looked for. */
        return pthread_create(&thread, NULL, leak, NULL) || pthread_join(thread, NULL);
    } else if (strcmp(mistake, "race") == 0) {
        if (pthread_create(&thread, NULL, plan_into, totals))
            return EXIT_FAILURE;
        usleep(50000); /* the sanitizer can miss two writes that come at the very same time */
        plan_into(totals);
        return pthread_join(thread, NULL);
    }
    return EXIT_SUCCESS;
}
