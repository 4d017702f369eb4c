/* Cases: what bare streams need, which is the device queue and inspect. */
#include "check/tables/course.h"

/* The device queue. It is not among the probe's, which are signalled and retired as they go. */
static void *everything;
static uint64_t signalled;

static void open_device_queue(void)
{
    need_queues_table();
    if (!probe.queues.create_device_queue)
        case_skip("the plugin has no queues.create_device_queue");
    QUEUES(create_device_queue, probe.device, &everything);
}

static void close_all(void)
{
    if (signalled)
        QUEUES(wait, everything, signalled, GPUMEM_FOREVER);
    if (everything)
        DO("queues", probe.queues, destroy, everything);
    everything = NULL;
    signalled = 0;
    probe_close();
}

/* False if the plugin has no fence over the whole device. */
static bool try_signal(void)
{
    gpumem_status status = TRY("queues", probe.queues, signal, everything, signalled + 1);
    if (status != GPUMEM_ERROR_UNSUPPORTED) {
        expect_ok(status);
        signalled++;
        return true;
    }
    uint64_t reached = 0;
    QUEUES(poll, everything, &reached);
    if (reached > signalled)
        case_fail(NULL, "it gives %" PRIu64 " after that value's signal was UNSUPPORTED", reached);
    return false;
}

static uint64_t need_signal(void)
{
    if (!try_signal())
        case_skip("the device queue's signal is UNSUPPORTED, so the runtime calls finish instead");
    return signalled;
}

static void expect_mark(const course *own, uint8_t byte, const char *entries, const char *which)
{
    uint8_t seen = mark_of(own);
    if (seen != byte)
        case_fail(entries,
                  "the device queue was early: work on a queue that %s had not completed (the host "
                  "saw 0x%02x, not 0x%02x)",
                  which, seen, byte);
}

/* Only the retired queue is signalled, since a bare stream never is. With `is_fetched` the busy
 * queue fetches the mark, and otherwise `await` does. */
static void expect_coverage(void (*await)(const course *), bool is_fetched, const char *entries)
{
    enum {
        OLDER,
        NEWER,
        RETIRED
    };
    static const char *const stories[] = {
        [OLDER] = "was made before it", [NEWER] = "was made after it", [RETIRED] = "was retired"};
    course own = course_new();
    queue *older = own.busy;
    open_device_queue();
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t story = round % COUNT(stories);
        uint8_t byte = (uint8_t)(0x81 + round);
        own.busy = story == OLDER ? older : queue_new();
        keep_busy(&own, byte);
        if (is_fetched)
            fetch_mark(&own, own.busy);
        if (story == RETIRED)
            queue_retire(own.busy);
        await(&own);
        expect_mark(&own, byte, entries, stories[story]);
        if (story != OLDER)
            queue_free(own.busy);
    }
}

static void await_by_poll(const course *own)
{
    (void)own;
    queue_poll_until(everything, need_signal());
}

static void await_by_wait(const course *own)
{
    (void)own;
    uint64_t value = need_signal();
    QUEUES(wait, everything, value, GPUMEM_FOREVER);
}

static void await_on_a_queue(const course *own)
{
    queue *follower = queue_new();
    uint64_t value = need_signal();
    QUEUES(wait_queue, follower->plain, everything, value);
    fetch_mark(own, follower);
    queue_free(follower);
}

/* The runtime turns to finish after a signal was refused, so that must leave the queue usable. */
static void await_by_finish(const course *own)
{
    (void)own;
    if (!signalled)
        (void)try_signal();
    QUEUES(finish, everything);
}

static void poll_is_not_early(void)
{
    expect_coverage(await_by_poll, true, "queues.signal or queues.poll");
}

static void wait_is_not_early(void)
{
    expect_coverage(await_by_wait, true, "queues.signal or queues.wait");
}

static void a_queue_waits_for_all(void)
{
    expect_coverage(await_on_a_queue, false, "queues.wait_queue");
}

static void finish_is_not_early(void)
{
    expect_coverage(await_by_finish, true, "queues.finish");
}

static course courses[CASE_THREADS];

static void finish_own_course(size_t number)
{
    const course *own = &courses[number];
    for (uint8_t byte = 0x91; byte != 0x91 + ROUNDS; byte++) {
        keep_busy(own, byte);
        fetch_mark(own, own->busy);
        QUEUES(finish, everything);
        expect_mark(own, byte, "queues.finish", "one of several waiting threads had used");
    }
}

static void finish_on_threads(void)
{
    open_device_queue();
    need_room(GPUMEM_KIND_STORAGE, LOAD_SIZE, CASE_THREADS);
    need_room(GPUMEM_KIND_PINNED, MARK_SIZE, CASE_THREADS);
    for (size_t i = 0; i < CASE_THREADS; i++)
        courses[i] = course_new();
    case_on_threads(finish_own_course);
}

static void need_inspect(void)
{
    need_queues_table();
    if (!probe.queues.inspect || !probe.queues.native)
        case_skip("the plugin has no queues.%s", probe.queues.inspect ? "native" : "inspect");
}

static gpumem_stream_facts facts_of(void *native, bool is_alive)
{
    gpumem_stream_facts facts = {.struct_size = sizeof facts};
    QUEUES(inspect, probe.device, native, is_alive, &facts);
    return facts;
}

static void expect_slot(void *native, uint64_t slot, const char *when)
{
    uint64_t given = facts_of(native, false).slot;
    if (given != slot)
        case_fail(NULL, "the stream of slot %#" PRIx64 " has slot %#" PRIx64 " %s", slot, given,
                  when);
}

static void slots_differ_and_last(void)
{
    need_inspect();
    queue *queues[4];
    void *natives[COUNT(queues)];
    gpumem_stream_facts facts[COUNT(queues)];
    for (size_t i = 0; i < COUNT(queues); i++) {
        queues[i] = queue_new();
        natives[i] = queue_native(queues[i]);
        facts[i] = facts_of(natives[i], true);
        if (facts[i].capture)
            case_fail(NULL, "a new stream is in capture %" PRIu64, facts[i].capture);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (facts[earlier].slot == facts[i].slot)
                case_fail(NULL, "two live streams have slot %#" PRIx64, facts[i].slot);
    }
    for (size_t i = 0; i < COUNT(queues); i++) {
        expect_slot(natives[i], facts[i].slot, "without is_alive");
        queue_free(queues[i]);
        expect_slot(natives[i], facts[i].slot, "once it is destroyed");
    }
}

/* A serial matters while a dead stream's work may still run. `destroy` comes only after that work,
 * so these streams are retired and no more. */
static void serials_tell_successors_apart(void)
{
    need_inspect();
    course own = course_new();
    gpumem_stream_facts facts[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        void *native = queue_native(own.busy);
        gpumem_stream_facts now = facts[round] = facts_of(native, true);
        if (!now.serial)
            case_fail(NULL, "a stream that is not capturing has serial 0");
        for (size_t earlier = 0; earlier < round; earlier++)
            if (facts[earlier].slot == now.slot && facts[earlier].serial == now.serial)
                case_fail(NULL,
                          "a new stream has both the slot and the serial (%#" PRIx64 " and %" PRIu64
                          ") of one that was retired with work queued",
                          now.slot, now.serial);
        QUEUES(fill, own.busy->plain, &own.load->plain, round * MARK_SIZE, 1, MARK_SIZE);
        uint64_t later = facts_of(native, true).serial;
        if (later != now.serial)
            case_fail(NULL, "a live stream's serial changed from %" PRIu64 " to %" PRIu64,
                      now.serial, later);
        queue_retire(own.busy);
        own.busy = queue_new();
    }
}

const case_list bare_cases = {
    (const check_case[]){
        {"bare.poll_is_not_early",
         "The device queue reaches a value only when all earlier work of every queue is complete.",
         poll_is_not_early, 0},
        {"bare.wait_is_not_early",
         "A wait for the device queue blocks until all earlier work of every queue is complete.",
         wait_is_not_early, 0},
        {"bare.across_queues",
         "A queue that waits for the device queue runs behind all earlier work of every queue.",
         a_queue_waits_for_all, 0},
        {"bare.finish",
         "finish on the device queue waits for every queue, whether or not it can be signalled.",
         finish_is_not_early, 0},
        {"bare.finish_on_threads", "Several threads may be in the device queue's finish at once.",
         finish_on_threads, 0},
        {"bare.slots",
         "No two live streams share a slot, and a handle gives its slot even after its stream's "
         "end.",
         slots_differ_and_last, 0},
        {"bare.serials", "A stream keeps its serial, and a later one in its slot has another.",
         serials_tell_successors_apart, 0},
        {0},
    },
    probe_open, close_all};
