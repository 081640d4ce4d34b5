"""One module for each kind of change to C and C++."""
