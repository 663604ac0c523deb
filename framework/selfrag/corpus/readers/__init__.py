"""One reader for each kind of file. ``formats.Reader`` picks among them."""
