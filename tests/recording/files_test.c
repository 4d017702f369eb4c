/* Where recordings go, and what becomes of them when things go wrong. */
#include "recording/subject.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(files, .init = shell_enter, .fini = shell_leave, .timeout = 300);

static void record_one(const char *pattern, uint64_t size)
{
    subject program = subject_open(pattern, NULL);
    churn(program.stream, size, 1);
    subject_close(program);
}

static const char *name_of(const char *format, pid_t process)
{
    static char name[100];
    (void)snprintf(name, sizeof name, format, (int)process);
    return name;
}

static int wait_for(pid_t child)
{
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    return status;
}

Test(files, a_killed_process_loses_nothing)
{
    pid_t child = fork();
    if (!child) {
        gpumem_stream *stream = subject_open("run.trace", NULL).stream;
        churn(stream, 1, 20000);
        take(stream, 777, "last");
        (void)raise(SIGKILL);
    }
    cr_assert(WIFSIGNALED(wait_for(child)));
    const trace *recording = read_back("run.trace", NULL);
    cr_assert_eq(recording->event_count, 40002);
    cr_expect_str_eq(trace_tag(recording, &recording->events[40000]), "last");
}

Test(files, a_kill_in_the_middle_of_a_line_leaves_a_trace_that_opens)
{
    char tag[201] = "";
    memset(tag, 't', 200);
    for (int round = 0; round < 20; round++) {
        int ready[2];
        cr_assert_eq(pipe(ready), 0);
        pid_t child = fork();
        if (!child) {
            gpumem_stream *stream = subject_open("run.trace", NULL).stream;
            for (int i = 0; i != 1 || close(ready[1]) == 0; i++)
                gpumem_buffer_release(take(stream, 123456, tag));
        }
        close(ready[1]);
        cr_assert_eq(read(ready[0], &(char){0}, 1), 0);
        close(ready[0]);
        usleep(500);
        kill(child, SIGKILL);
        wait_for(child);
        const trace *recording = read_back("run.trace", NULL);
        cr_assert_geq(recording->event_count, 2);
        cr_assert_str_eq(trace_tag(recording, &recording->events[recording->event_count - 2]), tag);
    }
}

Test(files, a_forked_child_writes_a_file_of_its_own)
{
    subject program = subject_open("run.trace", NULL);
    gpumem_buffer *buffer = take(program.stream, 1, NULL);
    pid_t child = fork();
    if (!child) {
        gpumem_buffer_release(buffer);
        subject_close(program);
        record_one("run.trace", 2);
        _exit(!strstr(heard, "has another writer"));
    }
    cr_expect_eq(wait_for(child), 0);
    churn(program.stream, 3, 1);
    gpumem_buffer_release(buffer);
    subject_close(program);
    expect_events("run.trace", "a1:0 a3:0 f3 f1");
    expect_events(name_of("run.%d-host0.trace", child), "a2:0 f2");
}

Test(files, a_second_run_leaves_a_live_trace_alone)
{
    subject program = subject_open("run.trace", NULL);
    churn(program.stream, 1, 20000);
    pid_t child = fork();
    if (!child) {
        record_one("run.trace", 2);
        _exit(0);
    }
    cr_expect_eq(wait_for(child), 0);
    churn(program.stream, 1, 20000);
    subject_close(program);
    cr_expect_eq(read_back("run.trace", NULL)->event_count, 80000);
}

Test(files, the_program_outlives_a_change_to_its_file_and_leaves_that_alone)
{
    static const char *const contents[] = {"", "gpumem-trace 1\na 1 99 0 another run\n"};
    for (size_t i = 0; i < sizeof contents / sizeof *contents; i++) {
        heard[0] = '\0';
        subject program = subject_open("run.trace", NULL);
        churn(program.stream, 1, 2000);
        cr_expect_eq(read_back("run.trace", NULL)->event_count, 4000);
        write_file("run.trace", contents[i]);
        churn(program.stream, 1, 20000);
        subject_close(program);
        expect_contains(heard, "run.trace: something else has changed the file");
        cr_expect_eq(strchr(heard, '\n'), strrchr(heard, '\n'), "told more than once: %s", heard);
        cr_expect_eq(strtoul(shell("wc -c < run.trace").out, NULL, 10), strlen(contents[i]));
        cr_expect_str_eq(shell("cat run.trace").out, contents[i]);
    }
}

Test(files, runtimes_and_devices_get_a_file_each)
{
    subject programs[] = {
        subject_open("run.trace", NULL),
        subject_open("run.trace", NULL),
        subject_open("run.trace", NULL),
        subject_open("%p-%d-%%", "[runtime]\nbackend = host:1\n[host]\ndevices = 2\n"),
    };
    for (unsigned i = 0; i < 4; i++)
        churn(programs[i].stream, i + 1, 1);
    for (unsigned i = 0; i < 4; i++)
        subject_close(programs[i]);
    expect_events("run.trace", "a1:0 f1");
    expect_events(name_of("run.%d-host0.trace", getpid()), "a2:0 f2");
    expect_events(name_of("run.%d-host0-2.trace", getpid()), "a3:0 f3");
    expect_events(name_of("%d-host1-%%", getpid()), "a4:0 f4");
}

Test(files, an_old_trace_is_moved_aside_and_a_device_opened_again_goes_on)
{
    write_file("run.trace", "gpumem-trace 1\na 1 99 0 a tag that makes this longer than the new\n");
    subject_close(subject_open("run.trace", NULL));
    expect_events("run.trace", "a99:0 f99");
    record_one("run.trace", 1);
    record_one("run.trace", 2);
    expect_events("run.trace", "a1:0 f1 a2:1 f2");
    expect_events("run.old-1.trace", "a99:0 f99");
    expect_contains(heard, "/run.old-1.trace");
    cr_expect_str_eq(shell("grep -c '^$' run.trace").out, "0\n");
    cr_assert_eq(unlink("run.trace"), 0);
    record_one("run.trace", 3);
    expect_events("run.trace", "a3:0 f3");
}

Test(files, every_earlier_trace_is_kept_and_a_link_stays_a_link)
{
    expect_success(shell("mkdir disk; touch disk/real; ln -s disk/real run.trace"));
    for (uint64_t size = 1; size <= 3; size++) {
        pid_t child = fork();
        if (!child) {
            record_one("run.trace", size);
            _exit(0);
        }
        cr_expect_eq(wait_for(child), 0);
    }
    expect_events("disk/real.old-1", "a1:0 f1");
    expect_events("disk/real.old-2", "a2:0 f2");
    expect_events("disk/real", "a3:0 f3");
    expect_success(shell("test -L run.trace"));
}

Test(files, the_key_works_and_a_change_of_directory_does_not_matter)
{
    expect_success(shell("mkdir elsewhere"));
    subject program = subject_open("", "[runtime]\nrecord = run.trace\n");
    cr_assert_eq(chdir("elsewhere"), 0);
    churn(program.stream, 1, 1);
    cr_assert_eq(chdir(".."), 0);
    subject_close(program);
    expect_events("run.trace", "a1:0 f1");
}

Test(files, the_command_leaves_the_trace_alone)
{
    write_file("run.trace", "gpumem-trace 1\na 1 99 0\n");
    setenv("GPUMEM_RECORD", "run.trace", 1);
    expect_success(shell("gpumem replay run.trace && gpumem check --case api.slices && "
                         "gpumem replay $TRACES/resnet-train.trace.gz --passes 1"));
    outcome info = shell("gpumem info");
    expect_success(info);
    expect_contains(info.out, "$GPUMEM_RECORD");
    cr_expect_str_eq(shell("ls; cat run.trace").out, "run.trace\ngpumem-trace 1\na 1 99 0\n");
}

Test(files, a_path_that_cannot_work_fails_the_opening)
{
    static const char *const cases[][2] = {
        {"missing/run.trace", "cannot record to missing/run.trace: No such file or directory"},
        {".", "Is a directory"},
        {"pipe", "not a regular file"},
        {"train.py", "exists and is not a recording"},
        {"run.trace.gz", "leave out .gz"},
        {"run-%r", "%p for the process"},
        {"run-%", "%p for the process"},
    };
    expect_success(shell("mkfifo pipe; echo precious > train.py"));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gpumem_device *device;
        cr_expect_eq(try_open(cases[i][0], NULL, &device), GPUMEM_ERROR_CONFIG, "%s", cases[i][0]);
        expect_contains(gpumem_last_error(), cases[i][1]);
    }
    cr_expect_str_eq(shell("ls; cat train.py").out, "pipe\ntrain.py\nprecious\n");
}

/* The limit on file sizes stands in for a full disk. */
Test(files, the_program_outlives_the_room_for_its_trace)
{
    struct rlimit before;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &before), 0);
    subject program = subject_open("run.trace", NULL);
    churn(program.stream, 1, 1);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){300000, before.rlim_max}), 0);
    churn(program.stream, 1, 100000);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &before), 0);
    subject_close(program);
    expect_contains(heard, "run.trace: it cannot be written: File too large");
    cr_expect_eq(strchr(heard, '\n'), strrchr(heard, '\n'), "told more than once: %s", heard);
    cr_expect_gt(read_back("run.trace", "File too large")->event_count, 20000);
}
