"""What executes runs. A worker takes jobs from a desk and gives each to a runtime."""
