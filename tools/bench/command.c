/* gpumem bench: runs the measurements and prints their figures. */
#include "command.h"

#include "bench/bench.h"
#include "output.h"

#include <inttypes.h>
#include <stdlib.h>

static void choose_sizes(bench_run *run, uint64_t largest)
{
    for (uint64_t size = BENCH_SMALLEST_SIZE; size < largest;) {
        run->sizes[run->size_count++] = size;
        size = size > largest / BENCH_SIZE_STEP ? largest : size * BENCH_SIZE_STEP;
    }
    run->sizes[run->size_count++] = largest;
}

static bool moved_anything(const bench_run *run)
{
    for (bench_figure figure = FIGURE_WRITE; figure < FIGURE_COUNT; figure++)
        if (run->figures[figure].seconds[0] > 0)
            return true;
    print_problem("there is no room for even the smallest transfer: %s",
                  run->figures[FIGURE_WRITE].skipped_reason);
    return false;
}

static bool open_and_measure(bench_run *run, const command_line *line, gpumem_device_info *device)
{
    gpumem_runtime *runtime = NULL;
    bool opened = command_create_runtime(line, &runtime) == GPUMEM_OK &&
                  gpumem_device_open(runtime, line->backend, &run->device) == GPUMEM_OK &&
                  gpumem_device_get_info(run->device, device) == GPUMEM_OK &&
                  gpumem_stream_create(run->device, &run->stream) == GPUMEM_OK;
    if (!opened)
        print_problem("%s", gpumem_last_error());
    bool measured = opened && bench_transfers(run) && moved_anything(run) && bench_allocations(run);
    gpumem_stream_release(run->stream);
    gpumem_device_release(run->device);
    gpumem_runtime_release(runtime);
    return measured;
}

static void set_time(json_t *object, const bench_run *run, bench_figure figure, size_t index)
{
    double time = run->figures[figure].seconds[index] * (figure < FIGURE_FRESH_PINNING ? 1e9 : 1);
    json_object_set_new(object, figure_names[figure].key, time > 0 ? json_real(time) : json_null());
}

static json_t *transfers_as_json(const bench_run *run)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < run->size_count; i++) {
        json_t *row = json_pack("{so}", "size_bytes", json_of_count(run->sizes[i]));
        for (bench_figure figure = FIGURE_WRITE; figure < FIGURE_COUNT; figure++)
            set_time(row, run, figure, i);
        json_array_append_new(rows, row);
    }
    return rows;
}

static json_t *skipped_as_json(const bench_run *run)
{
    json_t *skipped = json_object();
    for (bench_figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const figure_result *result = &run->figures[figure];
        if (result->skipped_size)
            json_object_set_new(skipped, figure_names[figure].key,
                                json_pack("{soso}", "size_bytes",
                                          json_of_count(result->skipped_size), "reason",
                                          json_of_text(result->skipped_reason)));
    }
    return skipped;
}

static void print_as_json(const bench_run *run, const gpumem_device_info *device)
{
    json_t *result =
        json_pack("{sos{sososo}}", "backend", json_of_text(device->backend), "device", "index",
                  json_of_count(device->index), "name", json_of_text(device->name), "total_bytes",
                  json_of_count(device->total_bytes));
    for (bench_figure figure = 0; figure < FIGURE_WRITE; figure++)
        set_time(result, run, figure, 0);
    json_object_set_new(result, "fresh_pinning_bytes",
                        run->pinning_size ? json_of_count(run->pinning_size) : json_null());
    json_object_set_new(result, "transfers", transfers_as_json(run));
    json_object_set_new(result, "skipped", skipped_as_json(run));
    print_json(result);
    json_decref(result);
}

static void print_allocations(const bench_run *run)
{
    for (bench_figure figure = 0; figure < FIGURE_WRITE; figure++) {
        const char *label = figure_names[figure].label;
        double seconds = run->figures[figure].seconds[0];
        if (!(seconds > 0))
            print_line("  %-33s%10s", label, "-");
        else if (figure == FIGURE_FRESH_PINNING)
            print_line("  %-33s%10.3f ms for %s", label, seconds * 1e3,
                       size_text(run->pinning_size).text);
        else
            print_line("  %-33s%10.1f ns", label, seconds * 1e9);
    }
}

static void print_row(const char *first, const short_text *cells)
{
    print_line("  %10s%9s%9s%13s%13s%13s%13s", first, cells[FIGURE_WRITE].text,
               cells[FIGURE_READ].text, cells[FIGURE_PINNED_WRITE].text,
               cells[FIGURE_PINNED_READ].text, cells[FIGURE_STAGED_READ].text,
               cells[FIGURE_DEVICE_COPY].text);
}

static void print_transfers(const bench_run *run)
{
    short_text cells[FIGURE_COUNT];
    for (bench_figure figure = FIGURE_WRITE; figure < FIGURE_COUNT; figure++)
        (void)snprintf(cells[figure].text, sizeof cells->text, "%s", figure_names[figure].label);
    print_row("GB/s", cells);
    for (size_t i = 0; i < run->size_count; i++) {
        for (bench_figure figure = FIGURE_WRITE; figure < FIGURE_COUNT; figure++) {
            double seconds = run->figures[figure].seconds[i];
            cells[figure] = (short_text){"-"};
            if (seconds > 0)
                (void)snprintf(cells[figure].text, sizeof cells->text, "%.2f",
                               (double)run->sizes[i] / seconds / 1e9);
        }
        print_row(size_text(run->sizes[i]).text, cells);
    }
}

static void print_as_text(const bench_run *run, const gpumem_device_info *device)
{
    print_line("%s:%" PRIu32 " (%s)", device->backend, device->index, device->name);
    print_blank_line();
    print_allocations(run);
    print_blank_line();
    print_transfers(run);
    print_blank_line();
    print_line("Each figure is a median. The bytes of each transfer figure were checked.");
    for (bench_figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const figure_result *result = &run->figures[figure];
        if (result->skipped_size)
            print_line("Skipped %s %s %s: %s", figure_names[figure].label,
                       figure < FIGURE_WRITE ? "at" : "from", size_text(result->skipped_size).text,
                       result->skipped_reason);
    }
}

static int run_bench(const command_line *line)
{
    bench_run run = {0};
    gpumem_device_info device = {.struct_size = sizeof device};
    choose_sizes(&run, line->max_size);
    bool measured = open_and_measure(&run, line, &device);
    if (measured && (line->given & OPTION_JSON))
        print_as_json(&run, &device);
    else if (measured)
        print_as_text(&run, &device);
    for (bench_figure figure = 0; figure < FIGURE_COUNT; figure++)
        free(run.figures[figure].skipped_reason);
    return measured ? EXIT_SUCCESS : EXIT_FAILURE;
}

const subcommand bench_command = {
    .name = "bench",
    .summary = "Measure allocations and transfers on the selected backend.",
    .options = OPTION_JSON | OPTION_MAX_SIZE,
    .run = run_bench,
};
