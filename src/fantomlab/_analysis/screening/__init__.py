"""Checks that the traces are fit for the statistic that reads them."""
