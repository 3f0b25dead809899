"""Records: results kept as folders of plain files, and the journal that they form."""
