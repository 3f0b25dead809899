"""The running sums behind the statistics, and their kernels."""
