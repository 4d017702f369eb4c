/* Tests the frameworks' contract with seeded random programs, on the fake CUDA driver.
 *
 *     PROGRAM [SEEDS [FIRST]]
 */
#include "adapter.h"
#include "driver.h"
#include "program.h"
#include "sharing.h"
#include "successor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEFAULT_SEEDS = 72, /* a smaller run is not held to meeting every hazard */
    HANG_SECONDS = 120
};

static unsigned parse(const char *text)
{
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (end == text || *end || number > 1000000000)
        give_up(text, "not a number from 0 to 1000000000");
    return (unsigned)number;
}

/* Runs a seed's program in a child, or else a fixed check. */
static bool finishes(unsigned seed, struct tally *tally, void (*check)(void))
{
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        if (check)
            check();
        else
            program_run(seed, tally);
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        give_up("fork", "there is no child process");
    return status == 0;
}

int main(int count, char **arguments)
{
    unsigned seeds = count > 1 ? parse(arguments[1]) : DEFAULT_SEEDS;
    unsigned first = count > 2 ? parse(arguments[2]) : 0;
    struct tally *tally =
        mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tally == MAP_FAILED)
        give_up("mmap", "out of memory");

    unsigned corrupt = 0;
    unsigned unfinished = 0;
    for (unsigned seed = first; seed < first + seeds; seed++) {
        tally->wrong = 0;
        if (!finishes(seed, tally, NULL)) {
            printf("seed %u did not finish\n", seed);
            unfinished++;
        } else if (tally->wrong) {
            printf("seed %u: %u wrong readings\n", seed, tally->wrong);
            corrupt++;
        }
    }
    printf("%u seeds: %u with wrong data, %u unfinished\n"
           "%u allocations beside a queued reader of freed memory, %u of another owner's memory\n"
           "%u launches over a freed workspace, %u busy streams destroyed\n",
           seeds, corrupt, unfinished, tally->exposed, tally->passed, tally->stale_launches,
           tally->busy_destroyed);
    if (!adapter_keeps_the_contract) {
        puts("This is the control, which passes only if it finds wrong data.");
        return corrupt ? EXIT_SUCCESS : EXIT_FAILURE;
    }

    bool met_hazards = tally->exposed >= 20 * seeds && tally->passed >= seeds &&
                       tally->stale_launches >= seeds && tally->busy_destroyed >= seeds;
    if (seeds >= DEFAULT_SEEDS && !met_hazards)
        give_up("the programs were too tame", "one of the counts above is too low");
    bool checks_pass = finishes(0, NULL, sharing_check) && finishes(0, NULL, successor_check);
    return checks_pass && !corrupt && !unfinished ? EXIT_SUCCESS : EXIT_FAILURE;
}
