"""Cells of text as people and spreadsheets write them: how a column is spelled, and its type."""
