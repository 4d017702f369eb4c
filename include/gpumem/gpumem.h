/* gpumem: every backend-neutral part of the public API, for C99 and C++.
 *
 * These rules hold for every call:
 *  - Any thread may make it. It prints nothing but log messages that no hook takes, and outside
 *    the checking mode it never exits or aborts.
 *  - When it fails it leaks nothing, stores NULL in its out-handle and leaves a sentence for
 *    gpumem_last_error(). Retaining or releasing NULL does nothing.
 *  - Strings and file descriptors are borrowed for the call only.
 *  - A `release` callback runs once, or never if the call that took it failed. It runs on any
 *    thread, outside gpumem's locks, by the next sync or trim that covers its work unless
 *    another thread has taken it. No call waits for another thread's callback.
 *  - Objects keep alive what they depend on, so handles can be released in any order.
 *  - A struct that begins with struct_size grows only at its end. Set struct_size to its sizeof,
 *    for results too, and zero the rest: a zero field asks for the default.
 *  - Sizes and offsets count bytes. A size of 0 is always valid and reserves nothing.
 */
#ifndef GPUMEM_GPUMEM_H
#define GPUMEM_GPUMEM_H

#include <gpumem/accounting.h>
#include <gpumem/arena.h>
#include <gpumem/bare.h>
#include <gpumem/buffer.h>
#include <gpumem/device.h>
#include <gpumem/runtime.h>
#include <gpumem/status.h>
#include <gpumem/stream.h>
#include <gpumem/tensor.h>
#include <gpumem/transfer.h>
#include <gpumem/types.h>

#endif
