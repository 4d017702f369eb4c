/* The trace reader on text and gzip data held in memory. */
#include "trace/trace.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define HEADER "gpumem-trace 1\n"
#define SAMPLE HEADER "a 1 100 0 first layer\na 2 50 7\nu 1 7\nf 1\ns 7\n"
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static trace recording;
static trace_problem problem;

static void free_recording(void)
{
    trace_free(&recording);
}

TestSuite(reader, .fini = free_recording, .timeout = 120);

static bool read_bytes(const void *bytes, size_t size)
{
    trace_free(&recording);
    FILE *file = size ? fmemopen((void *)bytes, size, "r") : fopen("/dev/null", "r");
    cr_assert_not_null(file);
    bool read = trace_read(file, &recording, &problem);
    cr_assert_eq(fclose(file), 0);
    return read;
}

static bool read_text(const char *text)
{
    return read_bytes(text, strlen(text));
}

static void expect_problem(uint32_t line, const char *cause)
{
    cr_expect_not_null(strstr(problem.cause, cause), "'%s' is not in '%s'", cause, problem.cause);
    cr_expect_eq(problem.line, line, "'%s' is at line %u, not %u", cause, problem.line, line);
}

static void expect_sample(const char *variant)
{
    static const trace_event expected[] = {
        {100, 0, 0, TRACE_ALLOCATE, true}, {50, 1, 1, TRACE_ALLOCATE, false},
        {100, 0, 1, TRACE_USE, false},     {100, 0, 0, TRACE_RELEASE, false},
        {0, 0, 1, TRACE_SYNC, false},      {50, 1, 1, TRACE_RELEASE, false},
    };
    cr_assert_eq(recording.event_count, COUNT(expected), "%s: %s", variant, problem.cause);
    cr_expect_arr_eq(recording.events, expected, sizeof expected, "%s", variant);
    cr_expect_str_eq(trace_tag(&recording, &recording.events[0]), "first layer", "%s", variant);
    cr_expect_null(trace_tag(&recording, &recording.events[1]), "%s", variant);
    cr_expect_eq(recording.peak_live_bytes, 150);
    cr_expect_eq(recording.stream_count, 2);
}

Test(reader, gives_the_same_events_however_the_file_was_saved)
{
    static const char *const variants[] = {
        SAMPLE,
        "\xef\xbb\xbf" SAMPLE,
        "# a title\n\n" SAMPLE "\n\n   \n",
        "gpumem-trace 1\r\na 1 100 0 first layer\r\na 2 50 7\r\nu 1 7\r\nf 1\r\ns 7\r\n",
        "gpumem-trace 1\ra 1 100 0 first layer\ra 2 50 7\ru 1 7\rf 1\rs 7\r",
        "gpumem-trace\t1\n\ta\t1\t100\t0\tfirst layer\t\n  a  2  50  7  \nu 1 7\nf 1\ns 7",
        "gpumem-trace 1 # v\na 1 100 0 first layer # c\na 2 50 7#c\nu 1 7 # c\nf 1#\ns 7 # \xff\n",
        HEADER "a 18446744073709551615 100 4294967296 first layer\na 0 050 0\n"
               "u 18446744073709551615 0\nf 18446744073709551615\ns 0\n",
    };
    for (size_t i = 0; i < COUNT(variants); i++) {
        cr_expect(read_text(variants[i]));
        cr_expect_str_empty(problem.cause);
        expect_sample(variants[i]);
    }
}

Test(reader, keeps_tags_as_written_and_stores_each_once)
{
    cr_assert(read_text(HEADER "a 1 1 0 layer#3\na 2 1 0 caf\xe9  %s\x1b\na 3 1 0 layer#3\n"));
    const trace_event *events = recording.events;
    cr_expect_str_eq(trace_tag(&recording, &events[0]), "layer#3");
    cr_expect_str_eq(trace_tag(&recording, &events[1]), "caf\xe9  %s\x1b");
    cr_expect_eq(trace_tag(&recording, &events[2]), trace_tag(&recording, &events[0]));
}

Test(reader, reuses_slots_and_releases_what_is_left_in_order_of_allocation)
{
    cr_assert(read_text(HEADER "a 5 10 0\na 6 20 0\nf 5\na 5 0 0\nf 5\na 9 30 0\n"));
    cr_assert_eq(recording.event_count, 8);
    cr_expect_eq(recording.slot_count, 2);
    cr_expect_eq(recording.peak_live_bytes, 50);
    cr_expect_eq(recording.events[6].size, 20);
    cr_expect_eq(recording.events[7].size, 30);
    cr_expect_eq(recording.sources[5].line, 7);
}

Test(reader, names_the_line_and_the_cause)
{
    static const struct {
        const char *text;
        uint32_t line;
        const char *cause;
    } cases[] = {
        {"", 0, "it is empty"},
        {"a 1 2 0\n", 1, "not a trace: it begins with 'a'"},
        {"gpumem-trace 2\n", 1, "version 2 is newer"},
        {"gpumem-trace 0\n", 1, "no format version 0"},
        {"gpumem-trace\n", 1, "the version is missing"},
        {"gpumem-trace 1 2\n", 1, "unexpected '2'"},
        {HEADER "a 1 8 0\nf 1\n\nf 1\n", 5, "double release of ID 1, which line 3 released"},
        {HEADER "a 1 8 0\r\n\r\nf 2\r\n", 4, "release of unknown ID 2"},
        {HEADER "a 1 8 0\nf 2", 3, "release of unknown ID 2"},
        {HEADER "u 3 0\n", 2, "use of unknown ID 3"},
        {HEADER "a 1 8 0\nf 1\nu 1 1\n", 4, "use after release of ID 1"},
        {HEADER "a 1 8 0\na 1 8 0\n", 3, "ID 1 is already live; line 2"},
        {HEADER "a 1 18446744073709551616 0\n", 2, "BYTES is '18446744073709551616', which over"},
        {HEADER "a 1 18446744073709551615 0\na 2 1 0\n", 3, "live buffers overflow"},
        {HEADER "a 1 -8 0\n", 2, "BYTES is '-8'"},
        {HEADER "a 1 1,024 0\n", 2, "BYTES is '1,024'"},
        {HEADER "a 0x1 8 0", 2, "ID is '0x1'"},
        {HEADER "a 1 8\n", 2, "STREAM is missing"},
        {HEADER "a 1 8 # no stream", 2, "STREAM is missing"},
        {HEADER "a 1 8 0\nf 1 0\n", 3, "unexpected '0'; the form is 'f ID'"},
        {HEADER "free 1\n", 2, "unknown event 'free'"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cr_expect_not(read_text(cases[i].text), "accepted %s", cases[i].text);
        expect_problem(cases[i].line, cases[i].cause);
        cr_expect_null(recording.events);
    }
}

Test(reader, refuses_zero_bytes)
{
    cr_expect_not(read_bytes("\xff\xfeg\0p\0", 6));
    expect_problem(1, "UTF-16");
    cr_expect_not(read_bytes(HEADER "s 1\0\n", sizeof HEADER + 4));
    expect_problem(2, "a zero byte");
}

Test(reader, opens_a_recording_that_was_killed_at_any_byte)
{
    const char text[] = HEADER "a 1 4096 10 tag\nf 1\na 123 8 10\nu 123 11\ns 11\nf 123\n";
    for (size_t size = strlen(HEADER); size < sizeof text; size++)
        cr_expect(read_bytes(text, size), "cut at %zu: %s", size, problem.cause);
    cr_assert(read_text(HEADER "a 1 8 0\na 2 40"));
    expect_problem(3, "cut off");
    cr_expect_eq(recording.peak_live_bytes, 8);
}

Test(reader, takes_a_line_up_to_the_limit)
{
    char text[2 * TRACE_MAX_LINE] = HEADER "a 1 8 0 ";
    memset(text + strlen(text), 'x', TRACE_MAX_LINE);
    cr_expect(read_bytes(text, strlen(HEADER) + TRACE_MAX_LINE));
    cr_expect_not(read_bytes(text, strlen(HEADER) + TRACE_MAX_LINE + 1));
    expect_problem(2, "limit of 4096 bytes");
}

Test(reader, takes_streams_up_to_the_limit)
{
    char text[16 * TRACE_MAX_STREAMS] = HEADER;
    size_t size = strlen(text);
    for (int i = 0; i < TRACE_MAX_STREAMS; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "s %d\n", 1000 * i);
    cr_expect(read_text(text));
    cr_expect_eq(recording.stream_count, TRACE_MAX_STREAMS);
    (void)snprintf(text + size, sizeof text - size, "s 1\n");
    cr_expect_not(read_text(text));
    expect_problem(TRACE_MAX_STREAMS + 2, "limit of 1024 streams");
}

/* Stored, not compressed, so that a test can find the text and damage it. */
static size_t pack(const char *text, int flush, unsigned char *out, size_t room)
{
    z_stream stream = {.next_in = (Bytef *)text, .avail_in = (uInt)strlen(text)};
    stream.next_out = out;
    stream.avail_out = (uInt)room;
    cr_assert_eq(deflateInit2(&stream, 0, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
    cr_assert_geq(deflate(&stream, flush), Z_OK);
    deflateEnd(&stream);
    return room - stream.avail_out;
}

Test(reader, joins_gzip_members)
{
    unsigned char packed[512];
    size_t size = pack(HEADER "a 1 100 0 first", Z_FINISH, packed, 128);
    size += pack("", Z_FINISH, packed + size, 128);
    size += pack(" layer\na 2 50 7\nu 1 7\nf 1\ns 7\n", Z_FINISH, packed + size, 128);
    cr_expect(read_bytes(packed, size));
    cr_expect_str_empty(problem.cause);
    expect_sample("three members");
}

Test(reader, warns_of_gzip_data_that_was_flushed_but_never_finished)
{
    unsigned char packed[256];
    cr_expect(read_bytes(packed, pack(SAMPLE, Z_SYNC_FLUSH, packed, sizeof packed)));
    expect_problem(6, "cut off");
    expect_sample("flushed");
}

Test(reader, refuses_gzip_data_truncated_at_any_byte)
{
    unsigned char packed[256];
    size_t whole = pack(SAMPLE, Z_FINISH, packed, sizeof packed);
    for (size_t size = 2; size < whole; size++) {
        cr_expect_not(read_bytes(packed, size), "accepted %zu of %zu bytes", size, whole);
        cr_expect_not_null(strstr(problem.cause, "truncated"), "%zu: %s", size, problem.cause);
    }
}

Test(reader, refuses_corrupt_gzip_data)
{
    unsigned char packed[256] = {0};
    size_t size = pack(SAMPLE, Z_FINISH, packed, sizeof packed);
    cr_expect_not(read_bytes(packed, size + 8));
    expect_problem(7, "corrupt");
    *(unsigned char *)memmem(packed, size, "100", 3) = '2';
    cr_expect_not(read_bytes(packed, size));
    expect_problem(1, "corrupt: incorrect data check");
}

Test(reader, blames_gzip_damage_for_the_nonsense_that_it_causes)
{
    static char text[256 << 10] = SAMPLE;
    static unsigned char packed[sizeof text + 1024];
    memset(text + strlen(SAMPLE), '\n', sizeof text - sizeof SAMPLE);
    size_t size = pack(text, Z_FINISH, packed, sizeof packed);
    *(unsigned char *)memmem(packed, size, "u 1", 3) = '?';
    cr_expect_not(read_bytes(packed, size));
    expect_problem(4, "corrupt");

    *strstr(text, "u 1") = '?';
    cr_expect_not(read_bytes(packed, pack(text, Z_FINISH, packed, sizeof packed)));
    expect_problem(4, "unknown event");
}
