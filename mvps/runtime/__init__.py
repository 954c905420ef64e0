"""JIT compilation, threads, arrays on disk, errors and progress output."""
