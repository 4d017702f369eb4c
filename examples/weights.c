/* Loads a safetensors file into one batch of tensors, then reads each back and checks it.
 *
 * Usage: weights [FILE]. With no file it writes a small one of its own. The format is the length of
 * a JSON header in 8 little-endian bytes, that header, and the tensors' dense bytes. */
#include <gpumem/gpumem.h>

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH_SIZE 8
#define LONGEST_HEADER 100000000 /* the format's own limit */

typedef struct entry {
    const char *name;
    uint64_t offset; /* in the file */
    uint64_t size;   /* without padding */
} entry;

typedef struct model {
    FILE *file;
    json_t *header; /* owns the names */
    size_t count;
    entry *entries;
    gpumem_shape *shapes;
    gpumem_layout *layouts;
    gpumem_buffer **buffers;
} model;

/* Names come from the file, so only printable ASCII reaches the terminal. */
__attribute__((format(printf, 1, 2))) static void complain(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fputs("weights: ", stderr);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(stderr, *at >= ' ' && *at <= '~' ? "%c" : "\\x%02x", *at);
    fputc('\n', stderr);
}

#define FAIL(...) (complain(__VA_ARGS__), false)
#define TRY(call) ((call) == GPUMEM_OK || FAIL("%s", gpumem_last_error()))

static bool read_at(FILE *file, void *destination, uint64_t size, uint64_t offset)
{
    if (fseeko(file, (off_t)offset, SEEK_SET) == 0 && fread(destination, 1, size, file) == size)
        return true;
    return FAIL("cannot read the file: %s", feof(file) ? "it is too short" : strerror(errno));
}

static uint32_t element_size(const char *type)
{
    static const char *const types[][5] = {{"BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2"},
                                           {"U16", "I16", "F16", "BF16"},
                                           {"U32", "I32", "F32"},
                                           {"U64", "I64", "F64", "C64"}};
    for (uint32_t power = 0; power < 4; power++)
        for (size_t i = 0; i < 5 && types[power][i]; i++)
            if (strcmp(type, types[power][i]) == 0)
                return 1U << power;
    return 0;
}

static bool parse_tensor(json_t *value, uint64_t data_start, uint64_t file_size, entry *tensor,
                         gpumem_shape *shape)
{
    const char *name = tensor->name, *type;
    json_t *dims;
    json_int_t begin, end;
    json_error_t error;
    if (json_unpack_ex(value, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &dims,
                       "data_offsets", &begin, &end))
        return FAIL("tensor '%s': %s", name, error.text);
    if (!json_is_array(dims) || json_array_size(dims) > GPUMEM_MAX_RANK)
        return FAIL("tensor '%s': its shape is not a list of up to %d", name, GPUMEM_MAX_RANK);
    shape->rank = (uint32_t)json_array_size(dims);
    shape->element_size = element_size(type);
    if (!shape->element_size)
        return FAIL("tensor '%s': unknown dtype '%s'", name, type);
    for (uint32_t i = 0; i < shape->rank; i++) {
        json_t *dim = json_array_get(dims, i);
        if (!json_is_integer(dim) || json_integer_value(dim) < 0)
            return FAIL("tensor '%s': dimension %" PRIu32 " is not a count", name, i);
        shape->dims[i] = (uint64_t)json_integer_value(dim);
    }
    shape->strategy = shape->rank > 1 ? GPUMEM_STRATEGY_OPTIMIZED : GPUMEM_STRATEGY_CONTIGUOUS;

    if (gpumem_layout_plan(GPUMEM_POLICY_CONTIGUOUS, 1, shape, 1, NULL, &tensor->size))
        return FAIL("tensor '%s': %s", name, gpumem_last_error());
    if (begin < 0 || end < begin || (uint64_t)(end - begin) != tensor->size)
        return FAIL("tensor '%s': its data_offsets do not span the %" PRIu64 " bytes of its shape",
                    name, tensor->size);
    if (data_start + (uint64_t)end > file_size)
        return FAIL("the file is too short for tensor '%s': %" PRIu64 " bytes", name, file_size);
    tensor->offset = data_start + (uint64_t)begin;
    return true;
}

static bool parse_header(model *weights)
{
    unsigned char prefix[LENGTH_SIZE];
    off_t file_size = fseeko(weights->file, 0, SEEK_END) == 0 ? ftello(weights->file) : 0;
    if (!read_at(weights->file, prefix, LENGTH_SIZE, 0))
        return false;
    uint64_t length = 0;
    for (int i = 0; i < LENGTH_SIZE; i++)
        length |= (uint64_t)prefix[i] << 8 * i;
    if (length > LONGEST_HEADER)
        return FAIL("not a safetensors file: its header would be %" PRIu64 " bytes", length);

    json_error_t error;
    char *text = malloc(length + 1);
    bool sound = text ? read_at(weights->file, text, length, LENGTH_SIZE) : FAIL("out of memory");
    if (sound && !(weights->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error)))
        sound = FAIL("the header is not JSON: %s", error.text);
    free(text);
    if (!sound || !(json_is_object(weights->header) || FAIL("the header is not a JSON object")))
        return false;

    json_object_del(weights->header, "__metadata__");
    size_t room = json_object_size(weights->header) + 1; /* calloc may refuse 0 */
    weights->entries = calloc(room, sizeof(entry));
    weights->shapes = calloc(room, sizeof(gpumem_shape));
    weights->layouts = calloc(room, sizeof(gpumem_layout));
    weights->buffers = calloc(room, sizeof(gpumem_buffer *));
    if (!weights->entries || !weights->shapes || !weights->layouts || !weights->buffers)
        return FAIL("out of memory");
    for (void *at = json_object_iter(weights->header); sound && at;
         at = json_object_iter_next(weights->header, at)) {
        size_t i = weights->count++;
        weights->entries[i].name = json_object_iter_key(at);
        sound = parse_tensor(json_object_iter_value(at), LENGTH_SIZE + length, (uint64_t)file_size,
                             &weights->entries[i], &weights->shapes[i]);
    }
    return sound;
}

/* A dense tensor goes straight from the file. A padded one has its rows spread on the way. */
static bool load_tensor(gpumem_stream *stream, const model *weights, size_t i)
{
    const entry *tensor = &weights->entries[i];
    if (weights->layouts[i].size == tensor->size)
        return TRY(gpumem_write_file(stream, weights->buffers[i], 0, fileno(weights->file),
                                     tensor->offset, tensor->size));
    void *dense = malloc(tensor->size);
    bool loaded =
        (dense || FAIL("out of memory")) &&
        read_at(weights->file, dense, tensor->size, tensor->offset) &&
        TRY(gpumem_tensor_write(stream, weights->buffers[i], &weights->layouts[i], dense));
    free(dense);
    return loaded;
}

static bool check_tensor(gpumem_stream *stream, const model *weights, size_t i)
{
    const entry *tensor = &weights->entries[i];
    char *expected = malloc(tensor->size + 1), *found = malloc(tensor->size + 1);
    bool same = ((expected && found) || FAIL("out of memory")) &&
                read_at(weights->file, expected, tensor->size, tensor->offset) &&
                TRY(gpumem_tensor_read(stream, found, weights->buffers[i], &weights->layouts[i])) &&
                (memcmp(expected, found, tensor->size) == 0 ||
                 FAIL("tensor '%s' differs from the file", tensor->name));
    free(expected);
    free(found);
    return same;
}

static bool load_and_check(model *weights)
{
    gpumem_device *device = NULL;
    gpumem_stream *stream = NULL;
    gpumem_device_info info = {.struct_size = sizeof info};
    gpumem_alloc_options options = {
        .struct_size = sizeof options, .flags = GPUMEM_ALLOC_PERSISTENT, .tag = "weights"};
    bool sound =
        TRY(gpumem_device_open(NULL, NULL, &device)) &&
        TRY(gpumem_device_get_info(device, &info)) && TRY(gpumem_stream_create(device, &stream)) &&
        TRY(gpumem_tensors_alloc(stream, GPUMEM_POLICY_AUTO, weights->shapes, weights->count,
                                 &options, weights->layouts, weights->buffers));
    uint64_t bytes = 0;
    size_t padded = 0;
    for (size_t i = 0; sound && i < weights->count; i++) {
        sound = load_tensor(stream, weights, i);
        bytes += weights->entries[i].size;
        padded += weights->layouts[i].size != weights->entries[i].size;
    }
    /* Only now, so that a write that spoils its neighbour shows. */
    for (size_t i = 0; sound && i < weights->count; i++)
        sound = check_tensor(stream, weights, i);
    if (sound)
        printf("%s: %zu tensors (%zu padded), %" PRIu64 " bytes, all equal to the file\n",
               info.backend, weights->count, padded, bytes);
    for (size_t i = 0; i < weights->count; i++)
        gpumem_buffer_release(weights->buffers[i]);
    gpumem_stream_release(stream);
    gpumem_device_release(device);
    return sound;
}

/* The rows of "head" are 100 bytes, which the pitched layout pads. */
static FILE *write_sample(void)
{
    static const char header[] =
        "{\"embedding\":{\"dtype\":\"F32\",\"shape\":[64,128],\"data_offsets\":[0,32768]},"
        "\"head\":{\"dtype\":\"F16\",\"shape\":[30,50],\"data_offsets\":[32768,35768]},"
        "\"step\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[35768,35776]}}";
    FILE *file = tmpfile();
    if (!file)
        return NULL;
    for (int i = 0; i < LENGTH_SIZE; i++)
        fputc((uint8_t)((uint64_t)strlen(header) >> 8 * i), file);
    fputs(header, file);
    for (int i = 0; i < 35776; i++)
        fputc(i % 251, file);
    if (fflush(file) == 0 && !ferror(file))
        return file;
    fclose(file);
    return NULL;
}

int main(int count, char **arguments)
{
    if (count > 2 || (count == 2 && arguments[1][0] == '-')) {
        fputs("Usage: weights [FILE.safetensors]\n", stderr);
        return 2;
    }
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : write_sample();
    if (!file) {
        complain("%s: %s", count == 2 ? arguments[1] : "the sample file", strerror(errno));
        return EXIT_FAILURE;
    }
    model weights = {.file = file};
    bool sound = parse_header(&weights) && load_and_check(&weights);
    json_decref(weights.header);
    free(weights.entries);
    free(weights.shapes);
    free(weights.layouts);
    free(weights.buffers);
    fclose(file);
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
