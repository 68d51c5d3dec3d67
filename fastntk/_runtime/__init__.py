"""What the mathematics runs on: the compiler and its cache, vectors, threads and the machine."""
