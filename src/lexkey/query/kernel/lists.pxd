from lexkey cimport compiled

cpdef list pair_up(list keys, list values)
cpdef list chosen(list items, bytes mask)
