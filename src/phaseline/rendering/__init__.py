"""HTML, SVG and text rendering that all pages share."""
