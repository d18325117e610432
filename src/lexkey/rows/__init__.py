"""The only writer of rows: `write.apply` stores a change, and tells the name's maintainers."""
