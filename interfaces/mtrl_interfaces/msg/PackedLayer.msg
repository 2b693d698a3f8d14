# One layer's statistics over past sessions. docs/reference/memory-file.md has the format of `planes`.

string name
uint8[] planes
