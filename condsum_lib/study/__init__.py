"""The `condsum` command: the study runner and the HTML report. Nothing here is for import."""
