"""The interactive viewer. Only `widget` needs the notebook libraries."""
