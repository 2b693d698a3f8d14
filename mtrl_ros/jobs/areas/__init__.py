"""Jobs over named areas: area selection, prioritisation and per-area metrics."""
