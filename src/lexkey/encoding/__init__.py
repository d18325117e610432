"""The LexKey wire format, byte for byte as the Rust, TypeScript and .NET libraries write it.

For compatibility it keeps three traps, which `KeySchema` and `Keyspace` do not have:

1. The partition range of `acme` also holds every row of `acme2`.
2. The upper bound `bob` also holds `bobby`, and misses a raw suffix that starts with `ff`.
3. `00` is not escaped, so two different lists of parts can make one key.
"""
