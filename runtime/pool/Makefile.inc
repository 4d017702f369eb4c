# The pool manager and its heaps.
