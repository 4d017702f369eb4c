/* gpumem's warnings as Python's.
 *
 * A warning can arise on any thread and under any lock of gpumem, a driver or a framework, while
 * the GIL's holder waits for that lock. So the hook runs no Python code and never takes the GIL: it
 * leaves the text in a mailbox. The main thread's mailbox is emptied by a pending call, as soon as
 * that thread is back in Python code. The main thread may be blocked for good, so a short-lived
 * thread, the courier, empties that of the others. */
#include "route_warnings.h"
#include "core.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct letter {
    struct letter *next;
    char text[];
} letter;

typedef struct mailbox {
    letter *first;
    bool is_announced; /* something is on its way to empty it */
} mailbox;

/* Guards what follows. Its holder never waits for the GIL. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t courier_ended = PTHREAD_COND_INITIALIZER;
static mailbox from_main;
static mailbox from_others;
static unsigned courier_count;
static bool is_closed; /* the interpreter is ending */

/* The oldest letter, or NULL, after which the next one is announced anew. */
static letter *take(mailbox *box)
{
    pthread_mutex_lock(&lock);
    letter *oldest = box->first;
    if (oldest)
        box->first = oldest->next;
    else
        box->is_announced = false;
    pthread_mutex_unlock(&lock);
    return oldest;
}

/* Holds the GIL. Returns -1 if a filter made the warning an exception. */
static int warn(letter *taken)
{
    int result = PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "gpumem: %s", taken->text);
    free(taken);
    return result;
}

/* Holds the GIL, where no caller could take an exception. */
static void deliver_all(mailbox *box)
{
    for (letter *taken; (taken = take(box));)
        if (warn(taken))
            PyErr_WriteUnraisable(NULL);
}

/* The first exception is raised in the main thread, whose own call it came from. */
static int deliver_on_main(void *unused)
{
    (void)unused;
    for (letter *taken; (taken = take(&from_main));) {
        if (warn(taken)) {
            PyObject *type, *value, *traceback;
            PyErr_Fetch(&type, &value, &traceback);
            deliver_all(&from_main);
            PyErr_Restore(type, value, traceback);
            return -1;
        }
    }
    return 0;
}

static void *run_courier(void *unused)
{
    PyGILState_STATE state = PyGILState_Ensure();
    deliver_all(&from_others);
    PyGILState_Release(state);
    pthread_mutex_lock(&lock);
    courier_count--;
    pthread_cond_broadcast(&courier_ended);
    pthread_mutex_unlock(&lock);
    return unused;
}

/* These two hold the lock. */
static bool announce(const mailbox *box)
{
    if (box == &from_main)
        return Py_AddPendingCall(deliver_on_main, NULL) == 0;
    pthread_t courier;
    if (pthread_create(&courier, NULL, run_courier, NULL) != 0)
        return false;
    pthread_detach(courier);
    courier_count++;
    return true;
}

static bool post(const char *text)
{
    mailbox *box = syscall(SYS_gettid) == getpid() ? &from_main : &from_others;
    if (is_closed || !(box->is_announced = box->is_announced || announce(box)))
        return false;
    size_t size = strlen(text) + 1;
    letter *added = calloc(1, sizeof *added + size);
    if (!added)
        return false;
    memcpy(added->text, text, size);
    letter **end = &box->first;
    while (*end)
        end = &(*end)->next;
    *end = added;
    return true;
}

/* An error is printed at once, since the checking mode may abort right after it. */
static void hear(int level, const char *text)
{
    pthread_mutex_lock(&lock);
    bool posted = level == GPUMEM_LOG_WARNING && post(text);
    pthread_mutex_unlock(&lock);
    if (!posted)
        (void)fprintf(stderr, "gpumem: %s\n", text);
}

/* Runs from `atexit`, while a courier can still have the GIL. */
static PyObject *close_mailboxes(PyObject *self, PyObject *unused)
{
    (void)self;
    (void)unused;
    PyThreadState *paused = PyEval_SaveThread();
    pthread_mutex_lock(&lock);
    is_closed = true;
    while (courier_count)
        pthread_cond_wait(&courier_ended, &lock);
    pthread_mutex_unlock(&lock);
    PyEval_RestoreThread(paused);
    deliver_all(&from_main);
    return Py_BuildValue("");
}

/* The child has none of the other threads, and the letters are its parent's to deliver. */
static void start_afresh_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&courier_ended, NULL);
    from_main = from_others = (mailbox){0};
    courier_count = 0;
}

int core_route_warnings(void)
{
    static PyMethodDef definition = {"close_mailboxes", close_mailboxes, METH_NOARGS, NULL};
    PyObject *registry = PyImport_ImportModule("atexit");
    PyObject *registered = registry ? PyObject_CallMethod(registry, "register", "N",
                                                          PyCFunction_New(&definition, NULL))
                                    : NULL;
    Py_XDECREF(registry);
    if (!registered)
        return -1;
    Py_DECREF(registered);
    pthread_atfork(NULL, NULL, start_afresh_in_child);
    gpumem_set_default_log(hear);
    return 0;
}
