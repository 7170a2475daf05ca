"""The hardware checks. Each returns a summary and its errors, or raises CheckSkipped."""
