/* DLPack capsules, in both directions.
 *
 * A consumer may call a deleter on any thread, with any lock held, and after the interpreter has
 * ended. So deleters never touch Python. */
#include "core.h"

/* The ABI of DLPack 1. */
typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_index;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *self);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

enum {
    DL_IS_COPIED = 1 << 1,
    DL_ALIGNMENT = 256
};

static const char legacy_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

typedef struct loan {
    dl_legacy legacy;
    dl_versioned versioned;
    gpumem_buffer *buffer; /* or NULL, if the data is a host copy that the loan owns */
    int64_t shape[CORE_MAX_RANK], strides[CORE_MAX_RANK];
} loan;

static void end_loan(loan *ended)
{
    if (ended->buffer)
        gpumem_buffer_release(ended->buffer);
    else
        free(ended->legacy.tensor.data);
    free(ended);
}

static void delete_legacy(dl_legacy *self)
{
    end_loan(self->context);
}

static void delete_versioned(dl_versioned *self)
{
    end_loan(self->context);
}

/* A consumer that takes the tensor renames the capsule. */
static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, versioned_name))
        delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
    else if (PyCapsule_IsValid(capsule, legacy_name))
        delete_legacy(PyCapsule_GetPointer(capsule, legacy_name));
}

/* Returns NULL with an exception set. */
static void *download(gpumem_stream *stream, gpumem_buffer *buffer)
{
    size_t size = gpumem_buffer_size(buffer);
    void *data = aligned_alloc(DL_ALIGNMENT, (size / DL_ALIGNMENT + 1) * DL_ALIGNMENT);
    if (!data)
        return PyErr_NoMemory();
    gpumem_status status;
    WITHOUT_GIL(status = gpumem_read(stream, data, buffer, 0, size));
    if (!status)
        return data;
    free(data);
    return core_raise(status);
}

/* Fills in the tensor's data, and what keeps that alive. */
static int back_loan(loan *lent, gpumem_buffer *buffer, PyObject *download_on)
{
    if (download_on == Py_None) {
        lent->buffer = gpumem_buffer_retain(buffer);
        lent->legacy.tensor.data = (void *)(uintptr_t)gpumem_buffer_address(buffer);
        return 1;
    }
    gpumem_stream *stream;
    return core_to_stream(download_on, &stream) &&
           (lent->legacy.tensor.data = download(stream, buffer));
}

static PyObject *lend(PyObject *module, PyObject *arguments)
{
    (void)module;
    loan *lent = calloc(1, sizeof *lent);
    if (!lent)
        return PyErr_NoMemory();
    dl_tensor *tensor = &lent->legacy.tensor;
    *tensor = (dl_tensor){.lanes = 1, .shape = lent->shape, .strides = lent->strides};
    gpumem_buffer *buffer;
    PyObject *shape, *strides, *download_on;
    int is_versioned, is_copy;
    if (!PyArg_ParseTuple(arguments, "O&(ii)(bb)OOppO", core_to_buffer, &buffer,
                          &tensor->device_type, &tensor->device_index, &tensor->code, &tensor->bits,
                          &shape, &strides, &is_versioned, &is_copy, &download_on) ||
        (tensor->rank = core_read_axes(shape, lent->shape)) < 0 ||
        core_read_axes(strides, lent->strides) < 0 || !back_loan(lent, buffer, download_on)) {
        free(lent);
        return NULL;
    }
    lent->legacy.context = lent;
    lent->legacy.deleter = delete_legacy;
    lent->versioned = (dl_versioned){.major = 1,
                                     .context = lent,
                                     .deleter = delete_versioned,
                                     .flags = is_copy ? DL_IS_COPIED : 0,
                                     .tensor = *tensor};
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&lent->versioned, versioned_name, destroy_capsule)
                            : PyCapsule_New(&lent->legacy, legacy_name, destroy_capsule);
    if (!capsule)
        end_loan(lent);
    return capsule;
}

static PyObject *axes_tuple(const int64_t *axes, int32_t rank)
{
    if (!axes && rank)
        return Py_BuildValue("");
    PyObject *tuple = PyTuple_New(rank);
    for (int32_t axis = 0; tuple && axis < rank; axis++) {
        PyObject *number = PyLong_FromLongLong(axes[axis]);
        if (!number || PyTuple_SetItem(tuple, axis, number))
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *capsule;
    if (!PyArg_ParseTuple(arguments, "O", &capsule))
        return NULL;
    const dl_tensor *tensor;
    if (PyCapsule_IsValid(capsule, legacy_name)) {
        tensor = PyCapsule_GetPointer(capsule, legacy_name);
    } else if (PyCapsule_IsValid(capsule, versioned_name)) {
        const dl_versioned *versioned = PyCapsule_GetPointer(capsule, versioned_name);
        if (versioned->major != 1)
            return PyErr_Format(PyExc_BufferError, "__dlpack__ gave version %u, not 1",
                                versioned->major);
        tensor = &versioned->tensor;
    } else {
        return PyErr_Format(PyExc_TypeError, "__dlpack__ gave %R, not an unused tensor", capsule);
    }
    unsigned long long address = (uintptr_t)tensor->data;
    address += tensor->byte_offset;
    return Py_BuildValue("K(iii)NN", address, tensor->code, tensor->bits, tensor->lanes,
                         axes_tuple(tensor->shape, tensor->rank),
                         axes_tuple(tensor->strides, tensor->rank));
}

PyMethodDef core_dlpack_functions[] = {
    {"lend", lend, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {0},
};
