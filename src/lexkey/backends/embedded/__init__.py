"""What the adapters of the engines that live in a directory have in common."""
