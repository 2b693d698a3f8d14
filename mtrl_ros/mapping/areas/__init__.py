"""Named areas: segmentation of a map, editing, file storage and alignment with a new map."""
