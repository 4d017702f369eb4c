/* Worker threads that help a caller through the items of one job. */
#include "base/crew.h"

#include "base/arithmetic.h"
#include "base/cgroup.h"
#include "base/thread.h"

#include <sched.h>

enum {
    /* More threads than this gain nothing on copies that feed one bus. */
    MOST_BY_DEFAULT = 12,
    /* A pipeline's next piece comes within this time, and waking a sleeper takes a good part of a
     * piece's. */
    STAY_AWAKE_NS = 300000,
    PAUSES_A_LOOK = 32,
    LOOKS_BEFORE_YIELDING = 200
};

typedef struct job {
    struct job *next;
    void (*task)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t claimed;
    atomic_uint helpers; /* rises only under jobs_lock, while the job is listed */
} job;

/* Counts from 1 in the first process of a family. */
static unsigned generation = 1;

static void note_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

/* A crew belongs to the first process that asks. Its forked children have none of the threads, and
 * the locks as those had them. */
static bool is_ours(crew *crew)
{
    unsigned owner = atomic_load(&crew->generation);
    if (!owner && atomic_compare_exchange_strong(&crew->generation, &owner, generation))
        return true;
    return owner == generation;
}

static bool has_items(job *job)
{
    return atomic_load_explicit(&job->claimed, memory_order_relaxed) < job->count;
}

static void work_on(job *job)
{
    for (size_t index; (index = atomic_fetch_add(&job->claimed, 1)) < job->count;)
        job->task(job->context, index);
}

/* Each thread wakes a few, so that none pays for waking all. */
static void wake_some(crew *crew, unsigned count)
{
    if (!atomic_load(&crew->sleepers))
        return;
    pthread_mutex_lock(&crew->lock);
    pthread_mutex_unlock(&crew->lock);
    while (count--)
        pthread_cond_signal(&crew->wake);
}

static job *join_a_job(crew *crew)
{
    spin_acquire(&crew->jobs_lock);
    job *open = crew->jobs;
    while (open && !has_items(open))
        open = open->next;
    if (open)
        atomic_fetch_add(&open->helpers, 1);
    spin_release(&crew->jobs_lock);
    return open;
}

static void pause_briefly(unsigned looks)
{
    if (looks >= LOOKS_BEFORE_YIELDING)
        sched_yield();
    for (int i = 0; i < PAUSES_A_LOOK && looks < LOOKS_BEFORE_YIELDING; i++)
        spin_pause();
}

static void await_post(crew *crew, unsigned seen)
{
    uint64_t start = clock_ns();
    for (unsigned looks = 0; clock_ns() - start < STAY_AWAKE_NS; looks++) {
        if (atomic_load(&crew->posted) != seen)
            return;
        pause_briefly(looks);
    }
    pthread_mutex_lock(&crew->lock);
    atomic_fetch_add(&crew->sleepers, 1);
    while (atomic_load(&crew->posted) == seen)
        pthread_cond_wait(&crew->wake, &crew->lock);
    atomic_fetch_sub(&crew->sleepers, 1);
    pthread_mutex_unlock(&crew->lock);
}

static void *run_worker(void *argument)
{
    crew *crew = argument;
    for (;;) {
        unsigned seen = atomic_load(&crew->posted);
        if (atomic_load(&crew->stopping))
            return NULL;
        job *joined = join_a_job(crew);
        if (!joined) {
            await_post(crew, seen);
            continue;
        }
        wake_some(crew, 2);
        work_on(joined);
        atomic_fetch_sub(&joined->helpers, 1);
    }
}

unsigned crew_size(const crew *crew)
{
    if (crew->wanted)
        return crew->wanted;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return crew->most_unasked; /* there are more processors than the set has room for */
    return (unsigned)clamp((uint64_t)CPU_COUNT(&allowed), 1, crew->most_unasked);
}

/* They inherit the caller's affinity mask. */
static void start_workers(crew *crew, unsigned workers)
{
    if (atomic_load(&crew->started) >= workers)
        return;
    pthread_mutex_lock(&crew->lock);
    while (crew->started < workers &&
           thread_start(&crew->threads[crew->started], "gpumem-copy", run_worker, crew))
        crew->started++;
    pthread_mutex_unlock(&crew->lock);
}

void crew_run(crew *crew, void (*task)(void *context, size_t index), void *context, size_t count)
{
    job own = {.task = task, .context = context, .count = count};
    unsigned workers = count > 1 ? (unsigned)least(crew_size(crew), count) - 1 : 0;
    if (!workers || !is_ours(crew)) {
        work_on(&own);
        return;
    }
    spin_acquire(&crew->jobs_lock);
    job **link = &crew->jobs;
    while (*link)
        link = &(*link)->next;
    *link = &own;
    spin_release(&crew->jobs_lock);
    atomic_fetch_add(&crew->posted, 1);
    start_workers(crew, workers);
    wake_some(crew, 1);

    work_on(&own);

    spin_acquire(&crew->jobs_lock);
    for (link = &crew->jobs; *link != &own;)
        link = &(*link)->next;
    *link = own.next;
    spin_release(&crew->jobs_lock);
    for (unsigned looks = 0; atomic_load(&own.helpers); looks++) {
        if (looks < 2 * LOOKS_BEFORE_YIELDING)
            pause_briefly(looks);
        else
            nanosleep(&(struct timespec){.tv_nsec = STAY_AWAKE_NS / 8}, NULL); /* a slow disk */
    }
}

void crew_init(crew *crew)
{
    *crew = (struct crew){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    cgroup cpu;
    cgroup_find("cpu", &cpu);
    crew->most_unasked = (unsigned)clamp(cgroup_processors(&cpu), 1, MOST_BY_DEFAULT);
}

void crew_destroy(crew *crew)
{
    if (!is_ours(crew))
        return;
    pthread_mutex_lock(&crew->lock);
    atomic_store(&crew->stopping, true);
    atomic_fetch_add(&crew->posted, 1);
    pthread_cond_broadcast(&crew->wake);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < crew->started; i++)
        pthread_join(crew->threads[i], NULL);
    pthread_cond_destroy(&crew->wake);
    pthread_mutex_destroy(&crew->lock);
}
