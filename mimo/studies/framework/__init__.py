"""What makes a function a study: arguments, records, study files and progress."""
