/* gpumem report: one page that shows where a trace's memory went. */
#include "command.h"

#include "output.h"
#include "replay/load.h"
#include "report/page.h"
#include "report/study.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool would_replace_trace(const command_line *line)
{
    struct stat input;
    struct stat output;
    int failed =
        strcmp(line->operand, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(line->operand, &input);
    return !failed && S_ISREG(input.st_mode) && stat(line->output, &output) == 0 &&
           input.st_dev == output.st_dev && input.st_ino == output.st_ino;
}

static bool is_sound(const command_line *line)
{
    if (!line->output)
        print_problem("report needs a file to write, as in -o report.html");
    else if (line->backend)
        print_problem("report does not take --backend: it runs on a model of a GPU");
    else if (would_replace_trace(line))
        print_problem("%s is the trace itself; give the page another name", line->output);
    else if (strcmp(line->output, "-") != 0 && trace_is_at(line->output))
        print_problem("%s is a trace; give the page another name", line->output);
    else
        return true;
    return false;
}

static int run_report(const command_line *line)
{
    if (!is_sound(line))
        return EXIT_USAGE;
    const char *name = name_of_trace(line->operand);
    trace recording;
    trace_problem warning;
    json_t *document = load_trace(line->operand, &recording, &warning)
                           ? study_trace(line, name, &recording)
                           : NULL;
    trace_free(&recording);
    if (!document)
        return EXIT_FAILURE;
    /* Pages get passed around, and the folder is nobody else's business. */
    json_object_set_new(document, "name", json_of_text(basename(name)));
    json_object_set_new(document, "warning", json_of_text(warning.cause));
    /* The study can take minutes, in which a recording may have begun under the page's name. */
    bool written = is_sound(line) && page_write(line->output, document);
    json_decref(document);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

const subcommand report_command = {
    .name = "report",
    .operand = "TRACE",
    .summary = "Draw where a trace's memory went, as one HTML page. Needs no GPU.",
    .options = OPTION_OUTPUT,
    .run = run_report,
};
