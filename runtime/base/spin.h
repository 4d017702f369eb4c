/* A lock for sections of a few dozen instructions: one atomic exchange when nobody contends. */
#ifndef GPUMEM_BASE_SPIN_H
#define GPUMEM_BASE_SPIN_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct spin_lock {
    atomic_bool held;
} spin_lock;

void spin_acquire_contended(spin_lock *lock);

static inline bool spin_try_acquire(spin_lock *lock)
{
    return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

static inline void spin_acquire(spin_lock *lock)
{
    if (__builtin_expect(!spin_try_acquire(lock), 0))
        spin_acquire_contended(lock);
}

static inline void spin_release(spin_lock *lock)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
}

/* Tells the processor that this thread is only waiting. */
static inline void spin_pause(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
