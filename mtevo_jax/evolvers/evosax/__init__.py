"""Any strategy of the evosax library."""
