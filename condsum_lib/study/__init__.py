"""The `condsum` command: studies, their reports, and summaries of the user's own files."""
