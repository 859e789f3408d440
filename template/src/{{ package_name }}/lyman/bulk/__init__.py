"""What `lyman eval` and the batch shell share: reading rows, and working through them."""
