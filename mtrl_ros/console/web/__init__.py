"""The console's web server and JSON API."""
