"""What the readers of tables share: from text to cells, from cells to figures, and from rows to series."""
