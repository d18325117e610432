"""Values of every storable type as JSON and as arguments, and back, without change."""
