/* Opening devices, and what their pools hold. */
#include "core.h"

static const char device_name[] = "gpumem.device";

int core_to_device(PyObject *capsule, void *out)
{
    return (*(gpumem_device **)out = PyCapsule_GetPointer(capsule, device_name)) != NULL;
}

/* Never released, so that its budget and its cached memory last as long as the process. */
static PyObject *open_device(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *selector;
    if (!PyArg_ParseTuple(arguments, "z", &selector))
        return NULL;
    gpumem_device *device;
    gpumem_device_info info = {.struct_size = sizeof info};
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_device_open(NULL, selector, &device));
    if (!status)
        WITHOUT_GIL(status = gpumem_device_get_info(device, &info));
    if (status)
        return core_raise(status);
    return Py_BuildValue("NsI", PyCapsule_New(device, device_name, NULL), info.backend, info.index);
}

static void ignore_log(void *context, int level, const char *message)
{
    (void)context, (void)level, (void)message;
}

static PyObject *check_settings(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    gpumem_runtime_options options = {.struct_size = sizeof options, .log = ignore_log};
    gpumem_runtime *runtime;
    gpumem_status status = gpumem_runtime_create(&options, &runtime);
    if (!status)
        gpumem_runtime_release(runtime);
    return core_result(status);
}

static PyObject *stats(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    int kind;
    gpumem_pool *only = NULL;
    if (!PyArg_ParseTuple(arguments, "O&i|O&", core_to_device, &device, &kind, core_to_pool, &only))
        return NULL;
    gpumem_stats counts = {.struct_size = sizeof counts};
    gpumem_pool_info pool = {.struct_size = sizeof pool};
    gpumem_status status;
    WITHOUT_GIL(status = only ? gpumem_pool_stats(only, &counts)
                              : gpumem_device_stats(device, (gpumem_kind)kind, &counts));
    if (!status)
        WITHOUT_GIL(status = gpumem_device_pool_info(device, (gpumem_kind)kind, &pool));
    if (status)
        return core_raise(status);
    typedef unsigned long long wide;
    return Py_BuildValue("KKKKKKK", (wide)counts.live_count, (wide)counts.live_bytes,
                         (wide)counts.reserved_bytes, (wide)counts.peak_live_bytes,
                         (wide)counts.peak_reserved_bytes, (wide)pool.budget_bytes,
                         (wide)counts.asleep_bytes);
}

static PyObject *report(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    if (!PyArg_ParseTuple(arguments, "O&", core_to_device, &device))
        return NULL;
    char *text;
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_device_report(device, GPUMEM_REPORT_TEXT, &text));
    if (status)
        return core_raise(status);
    PyObject *result = PyUnicode_FromString(text);
    free(text);
    return result;
}

static PyObject *trim(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    if (!PyArg_ParseTuple(arguments, "O&", core_to_device, &device))
        return NULL;
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_device_trim(device));
    return core_result(status);
}

static PyObject *trim_for(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    unsigned long long client;
    if (!PyArg_ParseTuple(arguments, "O&K", core_to_device, &device, &client))
        return NULL;
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_device_trim_for(device, client));
    return core_result(status);
}

/* It runs in a finalizer, and a failure costs only time, so it raises nothing. */
static PyObject *end_stream(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    unsigned long long native;
    if (!PyArg_ParseTuple(arguments, "O&K", core_to_device, &device, &native))
        return NULL;
    WITHOUT_GIL((void)gpumem_device_end_stream(device, (void *)(uintptr_t)native));
    Py_RETURN_NONE;
}

static PyObject *trim_pinned(PyObject *module, PyObject *capsule)
{
    (void)module;
    gpumem_device *device;
    if (!core_to_device(capsule, &device))
        return NULL;
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_pool_trim(gpumem_device_pool(device, GPUMEM_KIND_PINNED)));
    return core_result(status);
}

typedef struct idle_ranges {
    gpumem_kind wanted, visited;
    size_t count;
} idle_ranges;

static void note_kind(void *context, const gpumem_pool_info *pool, const gpumem_stats *counts)
{
    (void)counts;
    ((idle_ranges *)context)->visited = pool->kind;
}

static void note_range(void *context, const gpumem_range_info *range)
{
    idle_ranges *idle = context;
    idle->count += idle->visited == idle->wanted && range->state != GPUMEM_RANGE_LIVE;
}

static PyObject *count_idle_ranges(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    int kind;
    if (!PyArg_ParseTuple(arguments, "O&i", core_to_device, &device, &kind))
        return NULL;
    idle_ranges idle = {.wanted = (gpumem_kind)kind};
    gpumem_visitor visitor = {
        .struct_size = sizeof visitor, .context = &idle, .pool = note_kind, .range = note_range};
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_device_visit(device, &visitor));
    return status ? core_raise(status) : PyLong_FromSize_t(idle.count);
}

static PyObject *sync_device(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    if (!PyArg_ParseTuple(arguments, "O&", core_to_device, &device))
        return NULL;
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_device_sync(device));
    return core_result(status);
}

static PyObject *set_budget(PyObject *module, PyObject *arguments)
{
    (void)module;
    gpumem_device *device;
    int kind;
    unsigned long long bytes;
    if (!PyArg_ParseTuple(arguments, "O&iK", core_to_device, &device, &kind, &bytes))
        return NULL;
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_device_set_budget(device, (gpumem_kind)kind, bytes));
    return core_result(status);
}

PyMethodDef core_device_functions[] = {
    {"open_device", open_device, METH_VARARGS, NULL},
    {"check_settings", check_settings, METH_NOARGS, NULL},
    {"stats", stats, METH_VARARGS, NULL},
    {"report", report, METH_VARARGS, NULL},
    {"trim", trim, METH_VARARGS, NULL},
    {"trim_for", trim_for, METH_VARARGS, NULL},
    {"end_stream", end_stream, METH_VARARGS, NULL},
    {"trim_pinned", trim_pinned, METH_O, NULL},
    {"count_idle_ranges", count_idle_ranges, METH_VARARGS, NULL},
    {"set_budget", set_budget, METH_VARARGS, NULL},
    {"sync_device", sync_device, METH_VARARGS, NULL},
    {0},
};
