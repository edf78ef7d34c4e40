"""Infrastructure for all of `curate`: arrays, SIMD, executors, spill files, output files and validation."""
