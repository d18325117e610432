cpdef mapping_of(list keys, list values)
cpdef dict existing(view, keys)
cpdef unexpired(layout, rows, now)
cdef tuple _settled(write, new, tuple maintainers)
