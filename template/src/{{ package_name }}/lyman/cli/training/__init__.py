"""What `lyman export` and `lyman train` share: from traces and labelled files to training data."""
