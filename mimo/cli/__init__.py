"""The command line: parses, calls one study, prints."""
