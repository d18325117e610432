"""Value types: their stored description, and their MessagePack codecs."""
