"""What `load` reads: files of each format as rows, and the commits that store them."""
