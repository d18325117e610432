"""Changes rows together with their index entries, inside one transaction."""
