/* Splitting a line of format version 1 into its fields. */
#include "trace/syntax.h"

#include "trace/problem.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "gpumem-trace"

enum {
    FORMAT_VERSION = 1,
    LONGEST_QUOTE = 40
};

/* The arguments for a "%.*s". */
#define QUOTE(text) (length(text) < LONGEST_QUOTE ? (int)length(text) : LONGEST_QUOTE), (text).start

typedef struct line_form {
    char letter;
    const char *usage;
    bool has_id;
    bool has_size;
    bool has_stream;
} line_form;

static const line_form forms[] = {
    [TRACE_ALLOCATE] = {'a', "a ID BYTES STREAM [TAG]", true, true, true},
    [TRACE_RELEASE] = {'f', "f ID", true, false, false},
    [TRACE_USE] = {'u', "u ID STREAM", true, false, true},
    [TRACE_SYNC] = {'s', "s STREAM", false, false, true},
};

static size_t length(trace_text text)
{
    return (size_t)(text.end - text.start);
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static void skip_blanks(trace_text *text)
{
    while (text->start < text->end && is_blank(*text->start))
        text->start++;
}

/* Empty at the end of the line and at a comment. */
static trace_text take_field(trace_text *line)
{
    skip_blanks(line);
    const char *start = line->start;
    while (line->start < line->end && !is_blank(*line->start) && *line->start != '#')
        line->start++;
    return (trace_text){start, line->start};
}

/* Names such as "layer#3" are common, so inside a word of a tag '#' is text. */
static trace_text take_tag(trace_text line)
{
    skip_blanks(&line);
    trace_text tag = {line.start, line.start};
    for (const char *at = line.start; at < line.end; at++) {
        if (*at == '#' && (at == line.start || is_blank(at[-1])))
            break;
        if (!is_blank(*at))
            tag.end = at + 1;
    }
    return tag;
}

static trace_parse_result take_number(trace_text *line, const char *name, const char *usage,
                                      uint64_t *out, trace_problem *problem)
{
    trace_text field = take_field(line);
    if (!length(field)) {
        (void)REFUSE(problem, "%s is missing; the form is '%s'", name, usage);
        return line->start == line->end ? TRACE_UNFINISHED : TRACE_MALFORMED;
    }
    *out = 0;
    for (const char *at = field.start; at < field.end; at++) {
        if (*at < '0' || *at > '9') {
            (void)REFUSE(problem, "%s is '%.*s', but must be a whole number in digits alone", name,
                         QUOTE(field));
            return TRACE_MALFORMED;
        }
        if (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, *at - '0', out)) {
            (void)REFUSE(problem, "%s is '%.*s', which overflows 64 bits", name, QUOTE(field));
            return TRACE_MALFORMED;
        }
    }
    return TRACE_PARSED;
}

static bool expect_end(trace_text line, const char *usage, trace_problem *problem)
{
    trace_text extra = take_field(&line);
    if (length(extra))
        return REFUSE(problem, "unexpected '%.*s'; the form is '%s'", QUOTE(extra), usage);
    return true;
}

bool trace_line_is_empty(trace_text line)
{
    skip_blanks(&line);
    return line.start == line.end || *line.start == '#';
}

bool trace_line_starts_header(trace_text line)
{
    trace_text magic = take_field(&line);
    return length(magic) == strlen(MAGIC) && memcmp(magic.start, MAGIC, strlen(MAGIC)) == 0;
}

bool trace_parse_header(trace_text line, trace_problem *problem)
{
    trace_text magic = take_field(&line);
    if (!trace_line_starts_header(magic))
        return REFUSE(problem, "not a trace: it begins with '%.*s' in place of '" MAGIC " 1'",
                      QUOTE(magic));
    uint64_t version;
    if (take_number(&line, "the version", MAGIC " 1", &version, problem) != TRACE_PARSED)
        return false;
    if (version > FORMAT_VERSION)
        return REFUSE(problem,
                      "format version %" PRIu64 " is newer than version %d, which this gpumem "
                      "reads; upgrade gpumem",
                      version, FORMAT_VERSION);
    if (version == 0)
        return REFUSE(problem, "there is no format version 0; the first is 1");
    return expect_end(line, MAGIC " 1", problem);
}

static const line_form *find_form(trace_text word, trace_problem *problem)
{
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        if (length(word) == 1 && *word.start == forms[i].letter)
            return &forms[i];
    (void)REFUSE(problem, "unknown event '%.*s'; the events are a, f, u and s", QUOTE(word));
    return NULL;
}

trace_parse_result trace_parse_statement(trace_text line, trace_statement *out,
                                         trace_problem *problem)
{
    const line_form *form = find_form(take_field(&line), problem);
    if (!form)
        return TRACE_MALFORMED;
    *out = (trace_statement){.kind = (trace_kind)(form - forms)};

    trace_parse_result result = TRACE_PARSED;
    if (form->has_id)
        result = take_number(&line, "ID", form->usage, &out->id, problem);
    if (form->has_size && result == TRACE_PARSED)
        result = take_number(&line, "BYTES", form->usage, &out->size, problem);
    if (form->has_stream && result == TRACE_PARSED)
        result = take_number(&line, "STREAM", form->usage, &out->stream, problem);
    if (result != TRACE_PARSED)
        return result;

    if (out->kind != TRACE_ALLOCATE)
        return expect_end(line, form->usage, problem) ? TRACE_PARSED : TRACE_MALFORMED;
    trace_text tag = take_tag(line);
    out->tag = tag.start;
    out->tag_length = length(tag);
    return TRACE_PARSED;
}
