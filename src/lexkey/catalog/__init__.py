"""What a name means at one moment: its stored definition, its layout and its indexes."""
