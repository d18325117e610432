cdef _distinct(write, index, tuple entries)
